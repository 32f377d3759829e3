//! Changing a VM's options. Each change goes to the pending section, and from there takes effect if it can.

use super::{
    boot,
    drive::{Drive, is_drive},
    nic,
    options::{BOOT, IPCONFIG, is_windows},
    pending,
    privileges::Rights,
    volumes,
};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        Address, Guest, Kind,
        checks::{check_ssh_keys, refuse_if, root_only},
        config::{Changes, options_of},
        disks::storage_of,
        status::mebibytes,
        types::{family, matches},
    },
    params::split_list,
    property::{self, Properties},
    router::Call,
    tasks::{Log, Task},
};
use percent_encoding::percent_decode_str;
use serde_json::Value;
use std::time::Duration;

const NOT_OPTIONS: &[&str] = &[
    "background_delay",
    "delete",
    "digest",
    "force",
    "idlist",
    "import-working-storage",
    "revert",
    "skiplock",
];

/// The options of a create or an update, with aliases resolved and MAC addresses drawn.
pub fn requested_options(call: &Call, others: &[&str]) -> Result<Properties> {
    let mut options = options_of(call, Kind::Qemu, others)?;
    if let Some(cdrom) = options.remove("cdrom") {
        let media = if cdrom.contains("media=") {
            ""
        } else {
            ",media=cdrom"
        };
        options.insert("ide2".to_owned(), format!("{cdrom}{media}"));
    }
    for (key, value) in &mut options {
        match family(key) {
            "net" => *value = nic::print(nic::read(value)),
            "vmgenid" if value == "1" => *value = uuid::Uuid::new_v4().to_string(),
            "sshkeys" => check_ssh_keys(&percent_decode_str(value).decode_utf8_lossy())?,
            "ipconfig" => check_gateways(key, value)?,
            _ if is_drive(key) => {
                let mut drive = Drive::read(key, value);
                if matches!(drive.file(), "cdrom" | "none") && drive.get("media").is_none() {
                    drive.set("media", "cdrom");
                    *value = drive.print();
                }
            }
            _ => {}
        }
    }
    Ok(options)
}

fn check_gateways(key: &str, value: &str) -> Result<()> {
    let settings = IPCONFIG.read(value);
    for (gateway, address) in [("gw", "ip"), ("gw6", "ip6")] {
        if settings.contains_key(gateway) && !settings.contains_key(address) {
            let problem =
                format!("{key}.{address}: missing property required by '{key}.{gateway}'");
            return Err(Error::param(
                key,
                format!("invalid format - format error\n{problem}"),
            ));
        }
    }
    Ok(())
}

pub fn at_once(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    apply_at_once(cluster, call, "delete")
}

pub fn unlink(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    apply_at_once(cluster, call, "idlist")
}

fn apply_at_once(cluster: &mut Cluster, call: &Call, delete: &str) -> Result<Value> {
    let (at, changes) = check_request(cluster, call, delete)?;
    cluster.lock_guest(call, Kind::Qemu, at.vmid)?;
    cluster.edit(&at, |cluster, guest| {
        apply(cluster, call, guest, changes, &mut Log::default())
    })?;
    Ok(Value::Null)
}

pub fn in_task(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let (at, changes) = check_request(cluster, call, "delete")?;
    let patience = Duration::from_secs(call.number::<u32>("background_delay")?.unwrap_or(0).into());
    let duration = cluster
        .tasks
        .durations
        .get("qmconfig")
        .unwrap_or(&cluster.options.task_duration);
    if *duration < patience && !cluster.tasks.holds_lock(at.vmid) {
        let failed = format!("failed to update VM {}", at.vmid);
        return at_once(cluster, call).map_err(|error| error.context(&failed));
    }
    let caller = call.for_task();
    Task::new(&at.node, "qmconfig", at.vmid)
        .locking(Kind::Qemu, at.vmid)
        .on_end(move |cluster, log| {
            cluster.edit(&at, |cluster, guest| {
                apply(cluster, &caller, guest, changes, log)
            })
        })
        .spawn(cluster, call)
}

fn check_request(cluster: &Cluster, call: &Call, delete: &str) -> Result<(Address, Changes)> {
    let at = call.address(Kind::Qemu)?;
    let set = requested_options(call, NOT_OPTIONS)?;
    root_only(call, &["skiplock"])?;
    let delete: Vec<&str> = call
        .list(delete)
        .into_iter()
        .map(|key| if key == "cdrom" { "ide2" } else { key })
        .collect();
    let changes = Changes::new(Kind::Qemu, set, &delete, &call.list("revert"))?;
    if let Some(script) = changes.set.get("hookscript") {
        cluster
            .check_hookscript(&at.node, script)
            .map_err(|error| Error::param("hookscript", error.message))?;
    }
    let rights = Rights {
        cluster,
        call,
        vmid: at.vmid,
    };
    changes
        .delete
        .iter()
        .chain(changes.set.keys())
        .try_for_each(|key| rights.check_key(key))?;
    volumes::check_drives(cluster, call, at.vmid, &changes.set)?;
    for (key, value) in changes.set.iter().filter(|(key, _)| family(key) == "net") {
        rights.check_mapping(key, value)?;
    }
    check_config(call, cluster.guest(&at)?, &changes.set)?;
    Ok((at, changes))
}

pub fn check_digest(call: &Call, guest: &Guest) -> Result<()> {
    property::check_digest(call.get("digest"), &guest.digest())
        .or_else(|_| die("checksum mismatch (file change by other user?)"))
}

fn check_config(call: &Call, guest: &Guest, set: &Properties) -> Result<()> {
    check_digest(call, guest)?;
    guest.check_unlocked_for(call)?;
    let latest = |key| {
        [set, &guest.pending, &guest.config]
            .iter()
            .find_map(|section| mebibytes(section.get(key)?))
    };
    let touched = set.contains_key("memory") || set.contains_key("balloon");
    refuse_if(
        touched && latest("balloon").unwrap_or(0) > latest("memory").unwrap_or(512),
        "balloon value too large (must be smaller than assigned memory)",
    )
}

pub fn apply(
    cluster: &mut Cluster,
    call: &Call,
    guest: &mut Guest,
    mut changes: Changes,
    log: &mut Log,
) -> Result<()> {
    check_config(call, guest, &changes.set)?;
    for key in std::mem::take(&mut changes.revert) {
        match guest.config.get(&key) {
            Some(value) => drop(changes.set.insert(key, value.clone())),
            None if guest.pending.contains_key(&key) => changes.delete.push(key),
            None => {}
        }
    }
    let mut update = Update {
        call,
        changes: &changes,
        order: boot::boot_order(guest),
        touched: Vec::new(),
    };
    for key in &changes.delete {
        update.delete(cluster, guest, key, log)?;
    }
    // Proxmox takes the options in the order of a hash, so two new disks may be numbered either way round.
    for (key, value) in changes.set.iter().rev() {
        update.set(cluster, guest, key, value)?;
    }
    guest.drop_idle_changes();
    let errors = if guest.running {
        pending::hotplug(cluster, guest, &update.touched)
    } else {
        pending::apply_pending(cluster, guest)
    };
    if errors.is_empty() {
        Ok(())
    } else {
        Err(Error::params(errors))
    }
}

struct Update<'a> {
    call: &'a Call,
    changes: &'a Changes,
    /// The boot order in effect before the update, as the update has changed it so far.
    order: Vec<String>,
    touched: Vec<String>,
}

impl Update<'_> {
    fn delete(
        &mut self,
        cluster: &mut Cluster,
        guest: &mut Guest,
        key: &str,
        log: &mut Log,
    ) -> Result<()> {
        let Some(value) = guest.config.get(key).or(guest.pending.get(key)).cloned() else {
            log.line(format!(
                "cannot delete '{key}' - not set in current configuration!"
            ));
            return Ok(());
        };
        let (rights, drive) = (
            Rights {
                cluster,
                call: self.call,
                vmid: guest.vmid,
            },
            Drive::read(key, &value),
        );
        let destroys = family(key) == "unused"
            || (is_drive(key) && self.call.flag("force") && !drive.is_removable());
        if family(key) == "unused" {
            guest.check_unprotected(&format!("can't remove unused disk '{}'", drive.file()))?;
            rights.need(&["VM.Config.Disk"])?;
        } else if is_drive(key) {
            guest.check_unprotected(&format!("can't remove drive '{key}'"))?;
            rights.check_drive(&drive)?;
        } else if key == "tags" {
            rights.check_tags()?;
        } else {
            rights.check_device_to("delete", key, &value)?;
        }
        if destroys && cluster.owner_of(drive.file()) == Some(guest.vmid) {
            cluster.check_may_allocate(self.call, storage_of(drive.file()))?;
        }
        if family(key) == "unused" {
            volumes::deallocate(cluster, guest, key, &drive)?;
            guest.config.remove(key);
            return Ok(());
        }
        if guest.pending.remove(key).is_some() && is_drive(key) {
            volumes::detach(cluster, guest, &drive)?;
        }
        if self.order.iter().any(|device| device == key) {
            self.order.retain(|device| device != key);
            guest.stage("boot", boot::print_order(&self.order));
        }
        guest
            .deleting
            .insert(key.to_owned(), self.call.flag("force"));
        self.touched.push(key.to_owned());
        Ok(())
    }

    fn set(
        &mut self,
        cluster: &mut Cluster,
        guest: &mut Guest,
        key: &str,
        value: &str,
    ) -> Result<()> {
        self.touched.push(key.to_owned());
        if guest
            .pending
            .get(key)
            .is_some_and(|pending| pending == value)
        {
            return Ok(());
        }
        if is_drive(key) {
            return self.set_drive(cluster, guest, key, value);
        }
        let rights = Rights {
            cluster,
            call: self.call,
            vmid: guest.vmid,
        };
        guest
            .get(key)
            .into_iter()
            .chain([value])
            .try_for_each(|value| rights.check_device_to("modify", key, value))?;
        let stored = match key {
            "tags" => rights.check_tags().map(|()| cluster.unique_tags(value))?,
            "boot" => self.checked_order(guest, value)?,
            "cipassword" if !is_windows(guest.get("ostype")) => hash_password(value),
            "machine" => {
                boot::pinned_machine(cluster, Some(value), None).map(|_| value.to_owned())?
            }
            _ => value.to_owned(),
        };
        let machine_changes = self.changes.set.contains_key("machine")
            || guest.changing().iter().any(|key| key == "machine");
        if key == "ostype"
            && !machine_changes
            && let Ok(Some(machine)) =
                boot::pinned_machine(cluster, guest.get("machine"), Some(value))
        {
            guest.stage("machine", machine);
        }
        guest.stage(key, stored);
        Ok(())
    }

    fn set_drive(
        &mut self,
        cluster: &mut Cluster,
        guest: &mut Guest,
        key: &str,
        value: &str,
    ) -> Result<()> {
        let (rights, new) = (
            Rights {
                cluster,
                call: self.call,
                vmid: guest.vmid,
            },
            Drive::read(key, value),
        );
        if let Some(old) = guest.get(key).map(|old| Drive::read(key, old)) {
            rights.check_drive(&old)?;
            let version = |drive: &Drive| drive.get("version").unwrap_or("v1.2").to_owned();
            refuse_if(
                old.file() == new.file() && version(&old) != version(&new),
                "cannot change TPM state version after creation",
            )?;
        }
        rights.check_drive(&new)?;
        if let Some(superseded) = guest
            .pending
            .get(key)
            .map(|pending| Drive::read(key, pending))
        {
            volumes::detach(cluster, guest, &superseded)?;
        }
        let stored = volumes::realize(cluster, guest, key, value)?;
        guest.stage(key, stored);
        if new.is_removable()
            && !self.order.is_empty()
            && !self.order.iter().any(|device| device == key)
        {
            self.order.push(key.to_owned());
            guest.stage("boot", boot::print_order(&self.order));
        }
        Ok(())
    }

    fn checked_order(&self, guest: &Guest, value: &str) -> Result<String> {
        let Some(order) = BOOT.read(value).remove("order") else {
            return Ok(value.to_owned());
        };
        let devices: Vec<String> = split_list(&order).into_iter().map(str::to_owned).collect();
        for device in &devices {
            let exists = [&guest.config, &guest.pending, &self.changes.set]
                .iter()
                .any(|section| section.contains_key(device));
            refuse_if(
                !exists || self.changes.delete.contains(device),
                format!("invalid bootorder: device '{device}' does not exist'"),
            )?;
        }
        Ok(boot::print_order(&devices))
    }
}

/// Has the shape of a salted `crypt` hash, and like one differs every time.
fn hash_password(password: &str) -> String {
    if matches(r"\$([156]|2[ay])(\$.+){2}", password) {
        return password.to_owned();
    }
    let salt = format!("{:08x}", rand::random::<u32>());
    format!("$5${salt}${}", property::digest(&(&salt, password)))
}
