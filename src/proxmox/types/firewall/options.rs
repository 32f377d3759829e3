//! The firewall options of the cluster, a node and a guest.
//!
//! As in bpg, every option is written out, default or not. One that is missing reads as what
//! Proxmox then does, which is not always the attribute's default.

use anyhow::{Result, ensure};
use async_trait::async_trait;
use pve::api::{self, Options, Request};
use tfplugin::{Apply, Attr, Diagnostics, Plan, Refresh, Resource, Schema, Value};

use super::scope::{self, Scope};
use super::{LOG_LEVELS, POLICIES, lockout};
use crate::proxmox::Proxmox;
use crate::proxmox::object::binding::{self, Bind};
use crate::proxmox::object::{Destroy, Names, Object};

fn switch(name: &'static str, default: bool, doc: &'static str) -> Attr {
    Attr::bool(name, doc).default(default).key(name).explicit()
}

fn log_level(name: &'static str, doc: &'static str) -> Attr {
    Attr::string(name, doc)
        .default("nolog")
        .one_of(LOG_LEVELS)
        .key(name)
}

fn policies() -> [Attr; 2] {
    [
        Attr::string(
            "input_policy",
            "What happens to incoming traffic that no rule matches.",
        )
        .default("DROP")
        .one_of(POLICIES)
        .key("policy_in"),
        Attr::string(
            "output_policy",
            "What happens to outgoing traffic that no rule matches.",
        )
        .default("ACCEPT")
        .one_of(POLICIES)
        .key("policy_out"),
    ]
}

fn rate_limit_fields() -> Vec<Attr> {
    vec![
        Attr::bool("enabled", "Whether the limit applies.")
            .default(true)
            .property("enable")
            .explicit(),
        Attr::int(
            "burst",
            "How many packets are logged before the limit applies.",
        )
        .default(5)
        .at_least(0)
        .property("burst"),
        Attr::string("rate", "How fast the burst is refilled.")
            .default("1/second")
            .matching(
                "[1-9][0-9]*/(second|minute|hour|day)",
                "a rate such as `1/second`, by the second, minute, hour or day",
            )
            .property("rate"),
    ]
}

fn read_rate_limit(options: &Options, key: &str) -> Value {
    Value::list(options.get(key).map(|_| {
        let fields = rate_limit_fields();
        let block = Value::object(
            fields
                .iter()
                .map(|field| (field.name, binding::read(field, options, key).into())),
        );
        // The switch is the default key, so a file edited by hand may have it bare.
        block.with(
            "enabled",
            options.properties(key).head("enable") != Some("0"),
        )
    }))
}

fn write_rate_limit(options: &mut Options, key: &str, blocks: &Value) -> api::Result<()> {
    options.remove(key);
    for block in blocks.items() {
        for field in rate_limit_fields() {
            binding::write(&field, options, key, &block[field.name])?;
        }
    }
    Ok(())
}

fn cluster_attributes() -> Vec<Attr> {
    let mut attributes = vec![
        Attr::legacy_id("Always `cluster-firewall`."),
        // Proxmox may store the time of enabling here.
        switch(
            "enabled",
            false,
            "Whether the firewall is on. Without it, no node's or guest's is.",
        )
        .key("enable")
        .codec(
            |text| (text != "0").into(),
            |on| u8::from(on.is_true()).to_string(),
        ),
        switch(
            "ebtables",
            false,
            "Whether layer 2 is filtered too, which the MAC filter of guests uses.",
        )
        .absent(true),
        Attr::string(
            "forward_policy",
            "What happens to forwarded traffic that no rule matches.",
        )
        .default("ACCEPT")
        .one_of(&["ACCEPT", "DROP"])
        .key("policy_forward"),
        Attr::block(
            "log_ratelimit",
            "Limits how much is logged.",
            rate_limit_fields(),
        )
        .key("log_ratelimit")
        .custom(read_rate_limit, write_rate_limit),
    ];
    attributes.extend(policies());
    attributes
}

pub fn cluster() -> Object {
    let doc = "The cluster's firewall options. Destroying this leaves them as they are.";
    Object {
        legacy: true,
        id: Some("cluster-firewall"),
        destroy: Destroy::Keep,
        warn_at_destroy: lockout::warn_of_kept_policy,
        takes_digest: true,
        read_with: Some(("/", "Sys.Audit")),
        write_with: Some(("/", "Sys.Modify")),
        ..Object::new(
            Names::Long("cluster_firewall"),
            "cluster/firewall/options",
            doc,
            cluster_attributes,
        )
    }
}

fn node_attributes() -> Vec<Attr> {
    let options = [
        switch("enabled", true, "Whether the node's firewall is on.").key("enable"),
        switch("ndp", true, "Whether IPv6 neighbour discovery is allowed."),
        switch(
            "nftables",
            false,
            "Whether to use the firewall that is built on nftables.",
        ),
        switch(
            "nosmurfs",
            true,
            "Whether packets from broadcast addresses are filtered.",
        ),
        log_level("log_level_in", "The log level for incoming traffic."),
        log_level("log_level_out", "The log level for outgoing traffic."),
        log_level("log_level_forward", "The log level for forwarded traffic."),
        log_level("smurf_log_level", "The log level of the `nosmurfs` filter."),
        log_level(
            "tcp_flags_log_level",
            "The log level for packets with illegal TCP flags.",
        ),
        Attr::int(
            "nf_conntrack_max",
            "How many connections are tracked at most.",
        )
        .default(262_144)
        .at_least(32_768)
        .key("nf_conntrack_max"),
        Attr::int(
            "nf_conntrack_tcp_timeout_established",
            "For how many seconds an idle TCP connection is tracked.",
        )
        .default(432_000)
        .at_least(7875)
        .key("nf_conntrack_tcp_timeout_established"),
    ];
    let mut attributes = vec![
        Attr::string("id", "The node's name.").read_only(),
        Attr::string("node_name", "The node.").required().replaces(),
    ];
    attributes.extend(options.map(Attr::computed));
    attributes
}

pub fn node() -> Object {
    let doc = "A node's firewall options. Destroying this returns them to Proxmox's defaults.";
    Object {
        destroy: Destroy::Reset,
        takes_digest: true,
        read_with: Some(("/nodes/{node_name}", "Sys.Audit")),
        write_with: Some(("/nodes/{node_name}", "Sys.Modify")),
        ..Object::new(
            Names::Both("node_firewall"),
            "nodes/{node_name=node}/firewall/options",
            doc,
            node_attributes,
        )
    }
}

pub struct GuestOptions;

fn guest_attributes() -> Vec<Attr> {
    let mut attributes = vec![
        Attr::legacy_id("An opaque id."),
        scope::node_attribute().required(),
        switch(
            "enabled",
            false,
            "Whether the guest's firewall is on, for the interfaces that have `firewall` set.",
        )
        .key("enable"),
        switch("dhcp", false, "Whether DHCP is allowed.").absent(true),
        switch(
            "ipfilter",
            false,
            "Whether the guest may send only from the addresses in its `ipfilter-netN` sets.",
        ),
        switch(
            "macfilter",
            true,
            "Whether the guest may send only from its own MAC addresses.",
        ),
        switch("ndp", false, "Whether IPv6 neighbour discovery is allowed.").absent(true),
        switch(
            "radv",
            true,
            "Whether the guest may send router advertisements.",
        )
        .absent(false),
        log_level("log_level_in", "The log level for incoming traffic."),
        log_level("log_level_out", "The log level for outgoing traffic."),
    ];
    attributes.extend(policies());
    attributes.extend(scope::guest_attributes());
    attributes
}

#[async_trait]
impl Resource<Proxmox> for GuestOptions {
    fn schema(&self) -> Schema {
        Schema::new(
            "A guest's firewall options. Destroying this leaves them as they are.",
            guest_attributes(),
        )
        .legacy()
        .import_id("`vm/<node_name>/<vm_id>` or `container/<node_name>/<container_id>`")
        .with_identity(scope::identity(&[]))
        .needs("`VM.Audit` and `VM.Config.Network` on `/vms/<vm_id>`")
    }

    fn validate(&self, config: &Value, diagnostics: &mut Diagnostics) {
        if config["vm_id"].is_null() && config["container_id"].is_null() {
            diagnostics.error(
                "",
                "Missing vm_id or container_id",
                "Set one of `vm_id` and `container_id`.",
            );
        }
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        scope::plan(pve, plan).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        self.update(pve, apply).await?;
        apply.state = apply.planned.clone().with(
            "id",
            Scope::of(&apply.planned).hashed_id("options", "options"),
        );
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let reply = Scope::of(&refresh.prior).read(pve, &["options"]).await?;
        Ok(reply.map(|reply| {
            binding::read_all(
                &guest_attributes(),
                &Options::from_reply(&reply),
                &refresh.prior,
            )
        }))
    }

    async fn update(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let scope = Scope::of(&apply.planned);
        scope.ensure_exists(pve).await?;
        let options = binding::write_all(&guest_attributes(), &apply.planned)?;
        scope
            .send(pve, &["options"], |path| {
                Request::put(path).params(options.iter()).repeatable()
            })
            .await?;
        Ok(())
    }

    async fn delete(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn import_by_identity(&self, pve: &Proxmox, identity: &Value) -> Result<Value> {
        self.import(pve, &scope::import_id(pve, identity).await?)
            .await
    }

    async fn import(&self, _: &Proxmox, id: &str) -> Result<Value> {
        let scope = Scope::parse(id)?;
        ensure!(
            matches!(scope, Scope::Guest { .. }),
            "{id:?} is not a guest"
        );
        Ok(scope
            .attributes()
            .with("id", scope.hashed_id("options", "options")))
    }
}
