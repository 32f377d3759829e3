//! The volumes that a guest's options refer to.

use super::{
    Guest, Kind,
    checks::refuse_if,
    types::{family, has_word, matches},
};
use crate::{
    cluster::Cluster,
    error::{Error, Result},
    property::{self, Properties, parse_size, print_size},
    router::Call,
    storage::{NewVolume, Volume, split_volid},
};

/// The volume of a storage that an option refers to. Paths of the host, `none` and `cdrom` are not volumes.
pub fn volume_in(key: &str, value: &str) -> Option<String> {
    if !has_word(
        "ide sata scsi virtio efidisk tpmstate rootfs mp unused vmstate",
        family(key),
    ) {
        return None;
    }
    let mut properties = property::parse(value, Some("volume")).ok()?;
    let volid = properties
        .remove("volume")
        .or_else(|| properties.remove("file"))?;
    split_volid(&volid).is_ok().then_some(volid)
}

/// The options of a section that refer to a volume, with that volume.
pub fn volumes_in(section: &Properties) -> Vec<(String, String)> {
    section
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), volume_in(key, value)?)))
        .collect()
}

/// The storage and the size in bytes of `local-lvm:8`, which asks for a new volume.
pub fn new_volume(volid: &str) -> Option<(&str, u64)> {
    let (storage, gibibytes) = split_volid(volid).ok()?;
    matches(r"\d+(\.\d+)?", gibibytes)
        .then(|| Some((storage, parse_size(&format!("{gibibytes}G"))?)))?
}

pub fn storage_of(volid: &str) -> &str {
    volid.split_once(':').map_or(volid, |(storage, _)| storage)
}

/// The size that a resize call asks for, given the present one.
pub fn requested_size(call: &Call, present: u64) -> Result<u64> {
    let text = call.required("size")?;
    let (base, size) = text
        .strip_prefix('+')
        .map_or((0, text), |growth| (present, growth));
    let size = parse_size(size)
        .ok_or_else(|| Error::param("size", "value does not match the regex pattern"))?;
    Ok(base.saturating_add(size))
}

impl Guest {
    /// Points an option at another volume, keeping its other properties.
    pub fn repoint(&mut self, key: &str, volid: &str, size: Option<u64>) {
        let value = self.get(key).unwrap_or_default();
        let format = self
            .kind
            .pick(&crate::qemu::drive::SCSI, &crate::lxc::MOUNT_POINT);
        let mut properties = format.read(value);
        properties.remove("format");
        properties.insert(
            self.kind.pick("file", "volume").to_owned(),
            volid.to_owned(),
        );
        if let Some(size) = size.filter(|_| family(key) != "unused") {
            properties.insert("size".to_owned(), print_size(size));
        }
        self.set(key, format.print(&properties));
    }

    /// Lists a volume under the lowest free `unusedN`.
    pub fn keep_unused(&mut self, volid: &str) {
        let listed = self
            .config
            .iter()
            .any(|(key, value)| family(key) == "unused" && value == volid);
        let free = (0..256)
            .map(|index| format!("unused{index}"))
            .find(|key| !self.config.contains_key(key));
        if let Some(key) = free.filter(|_| !listed) {
            self.set(&key, volid);
        }
    }

    pub fn is_in_snapshot(&self, volid: &str) -> bool {
        self.snapshots
            .values()
            .flat_map(volumes_in)
            .any(|(_, kept)| kept == volid)
    }

    /// Whether a snapshot, or an attached option other than `except`, needs the volume.
    pub fn needs(&self, volid: &str, except: &str) -> bool {
        let attached = |(key, used): &(String, String)| {
            used == volid && key != except && family(key) != "unused"
        };
        self.is_in_snapshot(volid) || volumes_in(&self.config).iter().any(attached)
    }
}

impl Cluster {
    /// The content type that a volume's name implies.
    pub fn content_of(&self, volid: &str) -> Result<&'static str> {
        let (id, name) = split_volid(volid)?;
        Ok(self.storage(id)?.parse_name(name)?.0)
    }

    /// The guest that a volume's name says it belongs to.
    pub fn owner_of(&self, volid: &str) -> Option<u32> {
        let (id, name) = split_volid(volid).ok()?;
        self.storage(id).ok()?.parse_name(name).ok()?.1
    }

    pub fn is_shared(&self, volid: &str) -> bool {
        self.storage(storage_of(volid))
            .is_ok_and(|storage| storage.is_shared())
    }

    /// A guest may use its own disks without any privilege on their storage.
    pub fn check_volume_access_for(&self, call: &Call, vmid: u32, volid: &str) -> Result<()> {
        if self.owner_of(volid) == Some(vmid) {
            Ok(())
        } else {
            self.check_volume_access(call, volid)
        }
    }

    /// Copies a volume for `guest`. A format that the storage lacks becomes the storage's own.
    pub fn copy_volume(
        &mut self,
        guest: &Guest,
        source: &Volume,
        storage: &str,
        format: Option<&str>,
    ) -> Result<Volume> {
        let target = self.storage_on(&guest.node, storage)?;
        let for_container = guest.kind == Kind::Lxc;
        let cloud_init = source
            .volid
            .contains("-cloudinit")
            .then(|| format!("vm-{}-cloudinit", guest.vmid));
        let new = NewVolume {
            owner: guest.vmid,
            size: source.virtual_size(),
            format: Some(format.unwrap_or(&source.format))
                .filter(|format| !for_container && target.supports_format(format)),
            name: cloud_init.as_deref(),
            for_container,
            data: None,
        };
        let volid = self.allocate(&guest.node, storage, new)?.volid;
        let copy = self.volume_mut(&guest.node, &volid)?;
        copy.origin = Some(source.volid.clone());
        Ok(copy.clone())
    }

    /// Like [`Self::copy_volume`], but the copy takes over the source's identity. If the source is kept, both have it.
    pub fn transfer_volume(
        &mut self,
        guest: &Guest,
        source: &Volume,
        storage: &str,
        format: Option<&str>,
    ) -> Result<Volume> {
        let volid = self.copy_volume(guest, source, storage, format)?.volid;
        let copy = self.volume_mut(&guest.node, &volid)?;
        (copy.data, copy.origin) = (source.data, source.origin.clone());
        Ok(copy.clone())
    }

    pub fn can_link(&self, volid: &str) -> bool {
        let name = volid.rsplit([':', '/']).next().unwrap_or_default();
        name.starts_with("base")
            && self
                .storage(storage_of(volid))
                .is_ok_and(|storage| storage.supports_linked_clones())
    }

    /// Gives `guest` its own copy of the volume that its option `key` refers to.
    pub fn clone_volume(
        &mut self,
        guest: &mut Guest,
        key: &str,
        volid: &str,
        full: bool,
        call: &Call,
    ) -> Result<()> {
        let copy = if full {
            // A cloud-init drive is made afresh, so it need not exist: a snapshot can name one that is gone.
            let source = match self.volume(&guest.node, volid) {
                Err(_) if volid.contains("-cloudinit") => Volume::blank_cloud_init(volid),
                found => found?,
            };
            self.copy_volume(
                guest,
                &source,
                call.get("storage").unwrap_or(storage_of(volid)),
                call.get("format"),
            )?
        } else {
            let link = self.link_clone(&guest.node, volid, guest.vmid)?;
            self.volume_mut(&guest.node, &link.volid)?.origin = Some(volid.to_owned());
            link
        };
        guest.repoint(key, &copy.volid, Some(copy.size));
        Ok(())
    }

    /// Moves the volume of an option to another storage.
    pub fn move_volume(
        &mut self,
        guest: &mut Guest,
        key: &str,
        volid: &str,
        call: &Call,
    ) -> Result<()> {
        let source = self.volume(&guest.node, volid)?;
        let copy = self.transfer_volume(
            guest,
            &source,
            call.required("storage")?,
            call.get("format"),
        )?;
        let moved = if guest.is_on("template") {
            self.make_base(&guest.node, &copy.volid)?
        } else {
            copy.volid
        };
        guest.repoint(key, &moved, Some(copy.size));
        if !call.flag("delete") {
            guest.keep_unused(volid);
        } else if self.free_volume(&guest.node, volid).is_err() && guest.kind == Kind::Lxc {
            // A VM only warns, and loses track of the volume.
            guest.keep_unused(volid);
        }
        Ok(())
    }

    /// The option gets the size asked for, and the volume what its storage rounds that to.
    pub fn grow_volume(
        &mut self,
        guest: &mut Guest,
        key: &str,
        volid: &str,
        size: u64,
    ) -> Result<()> {
        refuse_if(
            size > 64 << 40,
            format!("error resizing volume '{volid}': no space left"),
        )?;
        let rounded = self.storage(storage_of(volid))?.round_size(size);
        self.volume_mut(&guest.node, volid)?.size = rounded;
        guest.repoint(key, volid, Some(size));
        Ok(())
    }
}
