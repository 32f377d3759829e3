//! Making a VM from nothing.

use pve::api::{Options, Request};
use pve::guest::Guest;
use tfplugin::{Apply, Diagnostic, Value};

use super::blocks::ATTRIBUTES;
use super::intent::size_new_disks;
use super::steps::decide;
use super::{Job, password};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::settings::{Change, Record, observe};
use crate::proxmox::guest::work::{Situation, StepId, Work};
use crate::proxmox::guest::{Claim, Remains, timeout};

/// Beside the attributes of a configuration: the new VM gets no default written out.
pub const SPARSE: &str = "sparse";

/// As configured, or else bpg's: the CD-ROM, the first disk of each bus, the first network device.
fn boot_order(planned: &Value) -> Value {
    if planned["boot_order"].strings().next().is_some() {
        return planned["boot_order"].clone();
    }
    let disks = ["ide0", "sata0", "scsi0", "virtio0"]
        .into_iter()
        .filter(|slot| !super::volumes::disk_at(planned, slot).is_null());
    let network = planned
        .at("network_device.0.enabled")
        .is_true()
        .then_some("net0");
    Value::list(
        planned
            .at("cdrom.0.interface")
            .filled()
            .into_iter()
            .chain(disks)
            .chain(network),
    )
}

/// What making the planned VM from nothing takes. Its `Configure` step is the create request.
pub fn foresee(planned: &Value, config: &Value, vmid: u32) -> Result<Work, Diagnostic> {
    let mut wanted = password::with_secret(planned, &Value::Null, config)
        .with("boot_order", boot_order(planned));
    // bpg sends these blocks' defaults even when they are omitted, and some differ from Proxmox's.
    let blocks = ["agent", "cpu", "memory", "operating_system"];
    let omitted = Value::object(blocks.map(|name| (name, vec![Value::Null].into())));
    let defaults = observe(&ATTRIBUTES, &Options::default(), &omitted, false);
    for name in blocks.into_iter().filter(|name| planned[*name].is_empty()) {
        wanted.set(name, &defaults[name]);
    }
    let (nothing, mut record) = (Options::default(), Record::default());
    record.declare(&ATTRIBUTES, config);
    let situation = Situation {
        creating: !config.get(SPARSE).is_true(),
        declared: &record.declared,
        ..Situation::foreseen(&nothing, vmid)
    };
    let mut work = decide(&situation, &Value::Null, &wanted)?;
    // A create checks no privilege for the drives themselves.
    for change in work
        .changes
        .iter_mut()
        .filter(|change| is_of_a_drive(change))
    {
        change.privileges = &[];
    }
    Ok(work)
}

fn is_of_a_drive(change: &Change) -> bool {
    change.name == "initialization.0"
        || ["disk", "cdrom", "extra_cdrom", "efi_disk", "tpm_state"].contains(&change.attribute())
}

pub async fn make(
    pve: &Proxmox,
    apply: &Apply,
    work: &Work,
    claim: Claim<'_>,
) -> Result<Guest, Remains> {
    let planned = &apply.planned;
    let (pool, marker) = (planned["pool_id"].filled(), claim.marker);
    // These follow. Rights on the pool do not yet count for tags while the VM is being made, and
    // only an update hashes the password.
    let is_late = |key: &str| key == "cipassword" || (key == "tags" && pool.is_some());
    let late = Options::from_iter(work.written().iter().filter(|it| is_late(it.0)));
    let request = |vmid| {
        // Some options hold the id, so they are decided for each one that is tried.
        let mut options = foresee(planned, &apply.config, vmid)?.written();
        late.iter().for_each(|(key, _)| drop(options.remove(key)));
        let uuid = marker.map(|marker| marker.0.as_str());
        options.edit("smbios1", |smbios| smbios.set("uuid", uuid))?;
        Ok(
            Request::post(["nodes", planned["node_name"].text(), "qemu"])
                .param("vmid", vmid)
                .params(options.iter())
                .maybe("pool", pool),
        )
    };
    let guest = pve.claim(claim, request).await?;
    if late != Options::default() {
        let request = Request::put(guest.path(&["config"])).params(late.iter());
        let limit = timeout(planned, "timeout_create", 1800);
        if let Err(error) = pve.api.run(request.repeatable(), limit).await {
            return Err(Remains {
                error: error.into(),
                guest: Some(guest),
            });
        }
    }
    Ok(guest)
}

/// The create request has written the options. What is left is to import, grow and reorder.
pub fn take_over(job: &mut Job<'_>) {
    job.done.insert(StepId::Configure);
    job.wanted.set("boot_order", boot_order(&job.wanted));
    size_new_disks(&mut job.wanted, &Options::default());
}
