//! Recognising the VM that a state means, and describing it.

use anyhow::Result;
use pve::guest::{Found, Kind};
use tfplugin::{Refresh, Value};

use super::blocks::ATTRIBUTES;
use super::{Vm, addresses, drive, machine, password};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::find;
use crate::proxmox::guest::settings::{Record, observe};
use crate::proxmox::object::binding::Binding;

pub fn evidence_of_stranger(uuid: &str, found: &Found, record: Option<&Record>) -> Option<String> {
    // A clone gets a new generation id too, so an equal one means that only the UUID was edited.
    let generation = record
        .and_then(|record| record.options.get("vmgenid"))
        .filter(|id| id.len() > 1);
    let is_same = uuid.is_empty()
        || uuid == found.smbios_uuid()
        || (generation.is_some() && generation == found.options.get("vmgenid"));
    (!is_same).then(|| {
        format!(
            "The state is of a VM with SMBIOS UUID {uuid}, but {} (named {:?}) has the UUID {:?}.",
            found.guest,
            found.options.get("name").unwrap_or_default(),
            found.smbios_uuid()
        )
    })
}

/// `prior` as the VM's options have it now.
pub fn describe(found: &Found, prior: &Value, everything: bool) -> Value {
    // A configuration that spells out these blocks' defaults matches the import too.
    let usual = ["agent", "cpu", "memory", "operating_system", "vga"]
        .into_iter()
        .filter(|_| everything);
    let listed = usual.fold(prior.clone(), |listed, block| {
        listed.with(block, vec![Value::Null])
    });
    let mut state = observe(&ATTRIBUTES, &found.options, &listed, everything)
        .with("id", found.guest.vmid.to_string())
        .with("vm_id", found.guest.vmid)
        .with("node_name", &found.guest.node)
        .with("smbios_uuid", found.smbios_uuid())
        .with(
            "volumes",
            drive::owned_volumes(&found.options, found.guest.vmid),
        );
    if everything {
        state.set("extra_cdrom", Vec::<Value>::new());
    }
    password::keep_stored(&mut state, prior);
    // bpg takes a TPM that names no version for v2.0, and correcting that would cost its keys.
    if let (Some(version), Some(stored)) = (
        state.at_mut("tpm_state.0.version"),
        prior.at("tpm_state.0.version").filled(),
    ) && found
        .options
        .properties("tpmstate0")
        .get("version")
        .is_none()
    {
        *version = stored.into();
    }
    // A drive that names no size, as one written by hand may, keeps the configured one.
    for index in 0..state["disk"].items().len() {
        let slot = state["disk"][index]["interface"].text().to_owned();
        if let Some(size) = state
            .at_mut(&format!("disk.{index}.size"))
            .filter(|_| found.options.properties(&slot).get("size").is_none())
        {
            *size = super::volumes::disk_at(prior, &slot)["size"].clone();
        }
    }
    machine::keep_stored(&mut state, prior, &found.options);
    state
}

/// The record for a state that bpg wrote, in which the stored values stand.
pub fn adopt(state: &Value, found: &Found) -> Record {
    let mut record = Record::of_peer(&ATTRIBUTES, state);
    record.options = found.options.clone();
    record.running = state["started"].is_true();
    let is_clone = !state["clone"].is_empty();
    // bpg hides the version that Proxmox pins for Windows from a configuration without `machine`.
    // Its attempt to remove that version leaves a space.
    let machine = state["machine"].text().trim();
    if machine.is_empty() || machine.starts_with("pc-") {
        record.declared.remove("machine");
    }
    // bpg stores these as it finds them, configured or not.
    record.declared.retain(|path| {
        !(path.starts_with("vga.")
            || path.ends_with(".password")
            || is_clone && path.starts_with("watchdog."))
    });
    // bpg neither sends nor reads a clone's options while they are at their default.
    let fresh = describe(found, state, false);
    for attribute in ATTRIBUTES.iter().filter(|attribute| !attribute.computed) {
        let Some(key) = attribute
            .extension::<Binding>()
            .and_then(|binding| binding.key)
        else {
            continue;
        };
        let stored = &state[attribute.name];
        let skipped = (is_clone && attribute.same(stored, &Value::Null, true) && key != "onboot")
            || (key == "scsihw" && found.options.get(key).is_none());
        if skipped && !attribute.same(stored, &fresh[attribute.name], true) {
            record.unread.insert(attribute.name.to_owned());
        }
    }
    record
}

pub async fn refresh(pve: &Proxmox, refresh: &mut Refresh) -> Result<Option<Value>> {
    let prior = &refresh.prior;
    let record = Record::load(&refresh.private);
    let finding = find::<Vm>(pve, prior, record.as_ref());
    let Some(found) = pve.with_lists_ahead(Kind::Qemu, prior, finding).await? else {
        return Ok(None);
    };
    let mut state = describe(&found, prior, refresh.imported);
    let record = match record {
        _ if refresh.imported => Record::of_import(&ATTRIBUTES, &state),
        Some(record) => record,
        None => adopt(prior, &found),
    };
    record.keep_unread(&mut state, prior);
    super::reimage::recall(&mut state, &mut refresh.private);

    let moment = pve
        .note_sighting(&found, &mut state, record, refresh)
        .await?;
    addresses::read(pve, &found, moment, &mut state, &mut refresh.diagnostics).await;
    Ok(Some(state))
}
