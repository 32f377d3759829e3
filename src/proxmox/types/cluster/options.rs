//! `proxmox_cluster_options`: the settings in datacenter.cfg.

use pve::ids::KEYBOARDS;
use tfplugin::{Attr, Diagnostic, Diagnostics, Nesting, Value};

use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::secret::OpenSecret;
use crate::proxmox::object::text::{email_address, not_zero};
use crate::proxmox::object::{Destroy, Names, Object, Release};

const LANGUAGES: &[&str] = &[
    "ar", "ca", "da", "de", "en", "es", "eu", "fa", "fr", "he", "hr", "it", "ja", "ka", "kr", "nb",
    "nl", "nn", "pl", "pt_BR", "ru", "sl", "sv", "tr", "ukr", "zh_CN", "zh_TW",
];

fn next_id_fields() -> Vec<Attr> {
    vec![
        Attr::int("lower", "The first id.")
            .between(100, 999_999_999)
            .property("lower"),
        Attr::int("upper", "The id after the last.")
            .between(100, 1_000_000_000)
            .property("upper"),
    ]
}

fn notify_fields() -> Vec<Attr> {
    let when = |name, property, doc| Attr::string(name, doc).property(property);
    let target = |name, property, doc| {
        when(name, property, doc)
            .matching(r"[^\s,]([^,\r\n]*[^\s,])?", "a target's name")
            .unencoded()
    };
    vec![
        when("ha_fencing_mode", "fencing", "Whether fencing is reported.")
            .one_of(&["always", "never"]),
        target(
            "ha_fencing_target",
            "target-fencing",
            "Where fencing is reported.",
        ),
        when(
            "package_updates",
            "package-updates",
            "Whether new packages are reported; `auto` with a subscription.",
        )
        .one_of(&["auto", "always", "never"]),
        target(
            "package_updates_target",
            "target-package-updates",
            "Where new packages are reported.",
        ),
        when(
            "replication",
            "replication",
            "Whether failed replication is reported.",
        )
        .one_of(&["always", "never"]),
        target(
            "replication_target",
            "target-replication",
            "Where failed replication is reported.",
        ),
    ]
}

fn general() -> Vec<Attr> {
    let text = |name, doc| Attr::string(name, doc).key(name);
    vec![
        Attr::string("id", "Always `cluster`.").read_only(),
        text("description", "The notes on the datacenter's page.")
            .validate(not_zero)
            .normalized(trimmed_text),
        text("email_from", "The sender of notifications.")
            .validate(email_address)
            .normalized(trimmed_text),
        text("http_proxy", "The proxy for downloads.")
            .matching(r"(http://\S*)?", "a URL that begins with http://")
            .unencoded()
            .extend(OpenSecret(|url| url.text().contains('@'))),
        text("keyboard", "The default keyboard layout of VNC consoles.").one_of(KEYBOARDS),
        text("language", "The default language of the web interface.").one_of(LANGUAGES),
        text(
            "console",
            "The default console viewer; `applet` means `html5`.",
        )
        .one_of(&["applet", "vv", "html5", "xtermjs"])
        .normalized(|viewer| viewer.text().replace("applet", "html5").into()),
        text("mac_prefix", "The start of generated MAC addresses.")
            .computed()
            .matching(
                r"(?i)[0-9a-f][02468ace](:[0-9a-f]{2}){0,2}:?",
                "one to three bytes of a unicast address, such as `BC:24:11`",
            )
            .normalized(|prefix| prefix.text().to_uppercase().into()),
        Attr::int(
            "max_workers",
            "How many guests a node works on at once in bulk actions.",
        )
        .at_least(1)
        .key("max_workers"),
        Attr::string(
            "ha_shutdown_policy",
            "What happens to HA guests when their node shuts down.",
        )
        .one_of(&["freeze", "failover", "migrate", "conditional"])
        .key("ha")
        .property("shutdown_policy"),
        Attr::nested(
            "next_id",
            Nesting::Single,
            "The range of automatic guest ids.",
            next_id_fields(),
        )
        .key("next-id")
        .in_parts(),
        Attr::nested(
            "notify",
            Nesting::Single,
            "Which events are reported, and where.",
            notify_fields(),
        )
        .key("notify")
        .in_parts(),
    ]
}

/// The network comes second, since Proxmox refuses one without a type.
fn migration() -> Vec<Attr> {
    vec![
        Attr::string("migration_type", "Whether migrations are encrypted.")
            .one_of(&["secure", "insecure"])
            .key("migration")
            .head("type"),
        Attr::string("migration_cidr", "The network that migrations use.")
            .validate(|network| match network.text().parse::<ipnet::IpNet>() {
                Ok(_) => Ok(()),
                _ => Err("must be a network such as 10.0.0.0/24".into()),
            })
            .key("migration")
            .custom(
                |options, key| options.properties(key).get("network").into(),
                |options, key, network| {
                    options.edit(key, |parts| {
                        if network.filled().is_some() && parts.head("type").is_none() {
                            parts.set_head("type", Some("secure"))?;
                        }
                        parts.set("network", network.filled())
                    })
                },
            ),
    ]
}

fn bandwidth() -> Vec<Attr> {
    let limit = |name, property, doc| {
        Attr::int(name, doc)
            .at_least(0)
            .key("bwlimit")
            .property(property)
    };
    vec![
        limit(
            "bandwidth_limit_default",
            "default",
            "The limit for all other transfers, in KiB/s.",
        ),
        limit(
            "bandwidth_limit_clone",
            "clone",
            "The limit for cloning, in KiB/s.",
        ),
        limit(
            "bandwidth_limit_migration",
            "migration",
            "The limit for migrating, in KiB/s.",
        ),
        limit(
            "bandwidth_limit_move",
            "move",
            "The limit for moving disks, in KiB/s.",
        ),
        limit(
            "bandwidth_limit_restore",
            "restore",
            "The limit for restoring backups, in KiB/s.",
        ),
    ]
}

fn scheduling() -> Vec<Attr> {
    let parts = [
        (
            "ha",
            Attr::string("crs_ha", "How the HA manager weighs nodes.")
                .computed()
                .one_of(&["basic", "static", "dynamic"]),
        ),
        (
            "ha-rebalance-on-start",
            Attr::bool(
                "crs_ha_rebalance_on_start",
                "Whether a starting HA guest goes to the best node.",
            ),
        ),
        (
            "ha-auto-rebalance",
            Attr::bool(
                "crs_ha_auto_rebalance",
                "Whether HA guests move to even out the load.",
            ),
        ),
        (
            "ha-auto-rebalance-hold-duration",
            Attr::int(
                "crs_ha_auto_rebalance_hold_duration",
                "For how many HA rounds an imbalance must last.",
            )
            .at_least(0),
        ),
        (
            "ha-auto-rebalance-margin",
            Attr::int(
                "crs_ha_auto_rebalance_margin",
                "The least improvement that is worth a move, in percent.",
            )
            .between(0, 100),
        ),
        (
            "ha-auto-rebalance-method",
            Attr::string("crs_ha_auto_rebalance_method", "How moves are scored.")
                .one_of(&["bruteforce", "topsis"]),
        ),
        (
            "ha-auto-rebalance-threshold",
            Attr::int(
                "crs_ha_auto_rebalance_threshold",
                "The imbalance that starts moves, in percent.",
            )
            .between(0, 100),
        ),
    ];
    parts
        .map(|(property, attribute)| attribute.key("crs").property(property))
        .into()
}

fn validate(options: &Value, diagnostics: &mut Diagnostics) {
    let bound = |name: &str, default: i64| options["next_id"][name].or(&default.into()).as_int();
    if let (Some(lower), Some(upper)) = (bound("lower", 100), bound("upper", 1_000_000))
        && lower > upper
    {
        diagnostics.error(
            "next_id",
            "Invalid next_id",
            format!("`lower` is above `upper`, which is {upper}."),
        );
    }
}

fn unavailable(options: &Value, (major, _): Release) -> Option<Diagnostic> {
    let (name, _) = options.entries().find(|(name, value)| {
        let rebalances =
            name.starts_with("crs_ha_auto_rebalance") && !value.is_null() && value.is_known();
        major < 9 && (rebalances || (*name == "crs_ha" && value.text() == "dynamic"))
    })?;
    Some(
        Diagnostic::error(
            "Dynamic scheduling needs Proxmox VE 9.2",
            format!("Remove `{name}`, or upgrade the cluster."),
        )
        .at(name),
    )
}

pub fn cluster_options() -> Object {
    let doc = "The datacenter's options. Those that it does not set are left alone; destroying it resets the others.";
    let attributes = || [general(), migration(), bandwidth(), scheduling()].concat();
    Object {
        id: Some("cluster"),
        destroy: Destroy::Reset,
        partial: true,
        read_with: Some(("/", "Sys.Audit")),
        is_silently_cut: true,
        write_with: Some(("/", "Sys.Modify")),
        validate,
        unavailable: Some(unavailable),
        ..Object::new(
            Names::Both("cluster_options"),
            "cluster/options",
            doc,
            attributes,
        )
    }
}
