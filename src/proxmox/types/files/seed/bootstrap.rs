//! `proxmox_cloudinit_bootstrap`: a VM's first boot from a seed that is removed afterwards.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use async_trait::async_trait;
use pve::api::{self, Fields, Request};
use pve::guest::{Found, Guest, Kind, Lookup, Reference};
use serde_json::Value as Json;
use tfplugin::{Apply, Attr, Diagnostic, Plan, Refresh, Resource, Schema, Type, Value};

use super::{DOCUMENTS, document, image, upload};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::guest::common::vm_id;
use crate::proxmox::guest::timeout;
use crate::proxmox::storage::Volume;

const NEEDS: &str = "`Datastore.AllocateTemplate` and `Datastore.Allocate` on `/storage/<datastore_id>`, and `VM.Config.CDROM`, `VM.PowerMgmt` and `VM.GuestAgent.FileRead` on `/vms/<vm_id>`";

const RESULT: &str = "/run/cloud-init/result.json";
const STEP_PATIENCE: Duration = Duration::from_secs(300);
const ADDRESS_PATIENCE: Duration = Duration::from_secs(120);
const EMPTY_DRIVE: &str = "none,media=cdrom";

pub struct Bootstrap;

/// `None` on proof that there is no such VM.
async fn find(pve: &Proxmox, bootstrap: &Value) -> Result<Option<Found>> {
    let guest = Guest::parse(Kind::Qemu, &bootstrap["vm_id"].to_string())?;
    Ok(match pve.cluster.find_guest(&guest).await? {
        Lookup::Here(found) => Some(found),
        _ => None,
    })
}

fn seed_of(guest: &Guest, bootstrap: &Value) -> Volume {
    Volume {
        node: guest.node.clone(),
        storage: bootstrap["datastore_id"].to_string(),
        content: "iso".into(),
        name: format!("cloudinit-bootstrap-{}.iso", guest.vmid),
    }
}

fn rival(vm: &Found) -> Option<Diagnostic> {
    let drive = Reference::all_in(&vm.options)
        .into_iter()
        .find(|it| it.id().is_cloud_init())?;
    let detail = format!(
        "Cloud-init reads only one seed, and might take that at {}. Give the VM no `initialization` block, and its template no such drive.",
        drive.slot
    );
    Some(Diagnostic::error(format!("{} has a cloud-init drive", vm.guest), detail).at("vm_id"))
}

async fn put_in_drive(pve: &Proxmox, vm: &Found, slot: &str, drive: &str) -> api::Result<()> {
    let request = Request::put(vm.guest.path(&["config"])).param(slot, drive);
    pve.api.run(request.repeatable(), STEP_PATIENCE).await
}

async fn remove_seed(pve: &Proxmox, bootstrap: &Value) -> Result<()> {
    let Some(vm) = find(pve, bootstrap).await? else {
        return Ok(());
    };
    let seed = seed_of(&vm.guest, bootstrap);
    for (slot, _) in vm.options.iter() {
        if vm.options.properties(slot).head("file") == Some(&seed.to_string()) {
            put_in_drive(pve, &vm, slot, EMPTY_DRIVE).await?;
        }
    }
    if seed.look_up(pve).await?.is_some() {
        seed.remove(pve).await?;
    }
    Ok(())
}

/// Through reboots, and through the time before the guest has an agent.
async fn await_cloud_init(pve: &Proxmox, guest: &Guest, patience: Duration) -> Result<()> {
    let look = |_| async {
        let request = Request::get(guest.path(&["agent", "file-read"])).param("file", RESULT);
        let content = pve.api.send(request.once()).await?.text("content");
        serde_json::from_str::<Json>(&content)
            .map_err(|error| api::Error::Unusable(error.to_string()))
    };
    let is_over = |seen: &api::Result<Json>| {
        seen.as_ref()
            .map_or_else(api::Error::is_forbidden, |_| true)
    };
    let result = pve
        .api
        .wait_until(patience, look, is_over)
        .await
        .unless_interrupted()?;
    let result = result.with_context(|| {
        format!("the agent of {guest} gave no {RESULT} within `timeout`; the guest must run qemu-guest-agent")
    })?;
    // The errors themselves may quote the user data.
    let errors = result["v1"]["errors"].rows().len();
    ensure!(
        errors == 0,
        "cloud-init reports {errors} error(s) in {guest}. Read {RESULT} there, then replace the VM; its seed stays attached until then"
    );
    Ok(())
}

/// By the guest's name for each of the VM's network devices; `None` while one has no address.
async fn addresses(pve: &Proxmox, vm: &Found) -> Option<Value> {
    let request = Request::get(vm.guest.path(&["agent", "network-get-interfaces"]));
    let reply = pve
        .api
        .send(request.once().timeout(Duration::from_secs(5)))
        .await
        .ok()?;
    let of_device = |(_, device): (&str, &str)| {
        let mut interfaces = reply["result"].rows().iter();
        interfaces.find_map(|interface| {
            let mac = interface.text("hardware-address").to_uppercase();
            let all = interface["ip-addresses"].rows().iter();
            let own = Value::list(
                all.filter(|it| it.text("ip-address-type") == "ipv4")
                    .map(|it| it.text("ip-address")),
            );
            let is_its = !mac.is_empty() && device.to_uppercase().contains(&mac);
            (is_its && !own.is_empty()).then(|| (interface.text("name"), own))
        })
    };
    let devices = vm.options.iter().filter(|(key, _)| key.starts_with("net"));
    devices
        .map(of_device)
        .collect::<Option<Vec<_>>>()
        .map(Value::object)
}

#[async_trait]
impl Resource<Proxmox> for Bootstrap {
    fn schema(&self) -> Schema {
        let secret = |name, doc| document(name, doc).sensitive();
        let attributes = vec![
            Attr::string("id", "The VM's id.").read_only(),
            vm_id("The VM, which must be stopped and never have booted.")
                .required()
                .replaces(),
            Attr::string("datastore_id", "A storage for ISO images on the VM's node.")
                .required()
                .matching("[A-Za-z][A-Za-z0-9._-]*", "the id of a storage"),
            Attr::string("interface", "The VM's empty CD-ROM drive.")
                .computed()
                .default("ide0")
                .matching(
                    r"ide[0-3]|sata[0-5]|scsi([0-9]|[12][0-9]|30)",
                    "ide0-3, sata0-5 or scsi0-30",
                ),
            secret(
                "user_data",
                "The user data, such as a `#cloud-config` document.",
            )
            .required(),
            secret(
                "meta_data",
                "The meta data; else the VM's name as instance id and host name.",
            ),
            secret(
                "network_config",
                "The network configuration, in version 1 or 2.",
            ),
            secret("vendor_data", "The vendor data."),
            Attr::int("timeout", "How many seconds cloud-init may take.")
                .computed()
                .default(1800)
                .at_least(1),
            Attr::typed(
                "ipv4_addresses",
                Type::String.list().map(),
                "The addresses of each network device, by the guest's name for it, as last seen.",
            )
            .read_only(),
        ];
        let doc = "Starts a new VM with a cloud-init seed, waits for cloud-init through the guest agent, and removes the seed. Give the VM `started = false` and `ignore_changes = [started]`.";
        Schema::new(doc, attributes).needs(NEEDS)
    }

    async fn plan(&self, pve: Option<&Proxmox>, plan: &mut Plan) -> Result<()> {
        let changes = |name: &str| plan.planned[name] != plan.prior[name];
        if !plan.destroys() && !changes("vm_id") && DOCUMENTS.iter().any(|(name, _)| changes(name))
        {
            let summary = format!("VM {} is not bootstrapped again", plan.prior["vm_id"]);
            plan.diagnostics.warn(
                "",
                summary,
                "The seed is for the first boot alone. To use the new one, replace the VM.",
            );
        }
        if plan.creates() {
            super::warn_of_flaws(&plan.config, &mut plan.diagnostics);
        }
        let Some(pve) = pve.filter(|pve| plan.creates() && pve.checks_enabled()) else {
            return Ok(());
        };
        let mut needs = Needs::default();
        if let Some(storage) = plan.planned["datastore_id"].filled() {
            for privilege in ["Datastore.AllocateTemplate", "Datastore.Allocate"] {
                needs.privilege("datastore_id", format!("/storage/{storage}"), privilege);
            }
            if let Ok(Some(vm)) = find(pve, &plan.planned).await {
                plan.diagnostics
                    .extend(rival(&vm).map(Diagnostic::softened));
                needs.storage("datastore_id", &vm.guest.node, storage, "iso");
                let paths = vec![format!("/vms/{}", vm.guest.vmid)];
                let to_read = vec![
                    "VM.GuestAgent.FileRead",
                    "VM.GuestAgent.Unrestricted",
                    "VM.Monitor",
                ];
                for any_of in [vec!["VM.Config.CDROM"], vec!["VM.PowerMgmt"], to_read] {
                    needs.add(
                        "vm_id",
                        Need::Privilege {
                            paths: paths.clone(),
                            any_of,
                        },
                    );
                }
            }
        }
        pve.check(needs, &mut plan.diagnostics).await;
        Ok(())
    }

    async fn create(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        let mut wanted = apply.planned.clone();
        let vm = find(pve, &wanted)
            .await?
            .context("there is no VM with this `vm_id`")?;
        let (guest, seed, slot) = (
            &vm.guest,
            seed_of(&vm.guest, &wanted),
            apply.planned["interface"].text(),
        );
        if pve.cluster.is_running(guest).await? {
            remove_seed(pve, &wanted).await?;
            bail!(
                "{guest} runs, and cloud-init sets a machine up only at its first boot. Give the VM `started = false`, and replace it"
            );
        }
        rival(&vm).map_or(Ok(()), Err)?;
        let held = vm.options.properties(slot);
        ensure!(
            held.head("file")
                .is_some_and(|it| it == "none" || it == seed.to_string()),
            "{slot} of {guest} is not an empty CD-ROM drive. Give the VM `cdrom {{ interface = \"{slot}\", file_id = \"none\" }}`"
        );
        if let Some(name) = vm
            .options
            .get("name")
            .filter(|_| wanted["meta_data"].is_null())
        {
            let name = Json::from(name);
            wanted.set(
                "meta_data",
                format!("instance-id: {name}\nlocal-hostname: {name}\n"),
            );
        }
        apply.state = apply.planned.clone().with("id", guest.vmid.to_string());
        upload(
            pve,
            &seed,
            image(&wanted).unwrap_or_default(),
            &mut apply.diagnostics,
        )
        .await?;
        put_in_drive(pve, &vm, slot, &format!("{seed},media=cdrom")).await?;
        let guest = pve.cluster.start(guest, STEP_PATIENCE).await?;
        await_cloud_init(pve, &guest, timeout(&wanted, "timeout", 1800)).await?;
        remove_seed(pve, &wanted).await?;
        let seen = pve
            .api
            .wait_until(ADDRESS_PATIENCE, |_| addresses(pve, &vm), Option::is_some)
            .await
            .last;
        if seen.is_none() {
            let summary = format!("A network device of {guest} has no IPv4 address");
            apply.diagnostics.warn(
                "",
                summary,
                "`ipv4_addresses` stays empty until each has one.",
            );
        }
        apply
            .state
            .set("ipv4_addresses", seen.unwrap_or(Value::object::<&str>([])));
        Ok(())
    }

    async fn read(&self, pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
        let Some(vm) = find(pve, &refresh.prior).await? else {
            return Ok(None);
        };
        let mut state = refresh.prior.clone();
        if let Some(seen) = addresses(pve, &vm).await {
            state.set("ipv4_addresses", seen);
        }
        Ok(Some(state))
    }

    async fn update(&self, _: &Proxmox, _: &mut Apply) -> Result<()> {
        Ok(())
    }

    async fn delete(&self, pve: &Proxmox, apply: &mut Apply) -> Result<()> {
        remove_seed(pve, &apply.prior).await
    }
}
