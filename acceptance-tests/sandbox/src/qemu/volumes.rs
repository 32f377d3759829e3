//! Checks the volumes that drive options name, and creates those that they ask for.

use super::drive::{Drive, is_drive};
use crate::{
    cluster::Cluster,
    error::{Error, Result, die},
    guest::{
        Guest,
        checks::refuse_if,
        disks::{new_volume, volume_in},
        types::family,
    },
    property::Properties,
    router::Call,
    storage::{CLOUD_INIT_SIZE, NewVolume, Volume, split_volid},
};

const TPM_SIZE: u64 = 4 << 20;

/// The checks made before a reply, and before any change.
pub fn check_drives(cluster: &Cluster, call: &Call, vmid: u32, options: &Properties) -> Result<()> {
    for (key, value) in options {
        if is_drive(key) {
            let drive = Drive::read(key, value);
            check_syntax(key, &drive)?;
            check_target(cluster, call, vmid, key, &drive)?;
            drive
                .get("import-from")
                .map_or(Ok(()), |source| check_source(cluster, call, key, source))?;
        } else if let Some(volid) = volume_in(key, value).filter(|_| family(key) == "unused") {
            cluster.check_volume_access_for(call, vmid, &volid)?;
        }
    }
    Ok(())
}

fn check_syntax(key: &str, drive: &Drive) -> Result<()> {
    if !drive.is_coherent(key) {
        return Err(Error::param(key, "unable to parse drive options"));
    }
    if drive.get("import-from").is_none() {
        return Ok(());
    }
    if new_volume(drive.file()).is_none_or(|(_, size)| size != 0) {
        return Err(Error::param(
            key,
            "'import-from' requires special syntax - use <storage ID>:0,import-from=<source>",
        ));
    }
    let needed: &[&str] = match key {
        "efidisk0" => &["efitype", "pre-enrolled-keys"],
        "tpmstate0" => &["version"],
        _ => &[],
    };
    match needed.iter().find(|name| drive.get(name).is_none()) {
        Some(name) => Err(Error::param(
            key,
            format!("need to specify '{name}' when using 'import-from'"),
        )),
        None => Ok(()),
    }
}

fn check_target(cluster: &Cluster, call: &Call, vmid: u32, key: &str, drive: &Drive) -> Result<()> {
    let file = drive.file();
    if file == "none" || file.ends_with(":cloudinit") {
        return Ok(());
    }
    if file == "cdrom" && drive.is_cdrom() {
        return cluster.check(call, "/", &["Sys.Console"]);
    }
    if let Some((storage, _)) = new_volume(file).filter(|_| !drive.is_cdrom()) {
        cluster.check_may_allocate(call, storage)?;
        return cluster.check_holds_images(storage);
    }
    cluster.check_volume_access_for(call, vmid, file)?;
    if split_volid(file).is_err() {
        return Ok(());
    }
    match cluster.content_of(file)? {
        "iso" if !drive.is_cdrom() => Err(Error::param(
            key,
            "explicit 'media=cdrom' is required for iso images",
        )),
        "iso" | "images" => Ok(()),
        _ => Err(Error::param(
            key,
            "content type needs to be 'images' or 'iso'",
        )),
    }
}

fn check_source(cluster: &Cluster, call: &Call, key: &str, source: &str) -> Result<()> {
    if split_volid(source).is_ok() {
        let content = cluster.content_of(source)?;
        if content != "images" && content != "import" {
            return Err(Error::param(
                key,
                format!("{source} has wrong type '{content}' - needs to be 'images' or 'import'"),
            ));
        }
    }
    match cluster.owner_of(source) {
        Some(owner) => cluster.check_guest(call, owner, None, &["VM.Clone"]),
        None => cluster.check_volume_access(call, source),
    }
}

/// Turns a requested drive into the value that is stored.
pub fn realize(cluster: &mut Cluster, guest: &Guest, key: &str, value: &str) -> Result<String> {
    let mut drive = Drive::read(key, value);
    let file = drive.file().to_owned();
    if drive.is_cloud_init() {
        let mut others = guest
            .config
            .iter()
            .chain(&guest.pending)
            .filter(|(other, _)| *other != key && is_drive(other));
        if let Some((other, _)) =
            others.find(|(other, value)| Drive::read(other, value).is_cloud_init())
        {
            return die(format!(
                "{key} - cloud-init drive is already attached at '{other}'"
            ));
        }
    }
    if file == "none" || file == "cdrom" {
        drive.0.remove("size");
    } else if let Some(storage) = file.strip_suffix(":cloudinit") {
        let default = if cluster.storage(storage)?.is_file_based() {
            "qcow2"
        } else {
            "raw"
        };
        let (format, name) = (
            drive.0.remove("format"),
            format!("vm-{}-cloudinit", guest.vmid),
        );
        let new = NewVolume {
            owner: guest.vmid,
            size: CLOUD_INIT_SIZE,
            format: Some(format.as_deref().unwrap_or(default)),
            name: Some(&name),
            ..NewVolume::default()
        };
        drive.set("file", cluster.allocate(&guest.node, storage, new)?.volid);
        drive.set("media", "cdrom");
    } else if let Some((storage, size)) = new_volume(&file) {
        let (volume, size) = allocate(cluster, guest, key, &mut drive, storage, size)?;
        let volid = if guest.is_on("template") {
            cluster.make_base(&guest.node, &volume.volid)?
        } else {
            volume.volid
        };
        drive.set("file", volid);
        drive.set("size", size);
    } else if !file.starts_with('/') {
        let volume = cluster.volume(&guest.node, &file)?;
        if let Some(format) = drive
            .get("format")
            .filter(|format| *format != volume.format)
        {
            return die(format!(
                "drive '{key}' - volume '{file}' - 'format={format}' option different from storage format '{}'",
                volume.format
            ));
        }
        drive.set("size", volume.size);
    }
    Ok(drive.print())
}

/// Returns the volume and the size that the option shows, which is not always the volume's.
fn allocate(
    cluster: &mut Cluster,
    guest: &Guest,
    key: &str,
    drive: &mut Drive,
    storage: &str,
    size: u64,
) -> Result<(Volume, u64)> {
    let format = drive.0.remove("format");
    if let Some(source) = drive.0.remove("import-from") {
        let failed = |error| Error::new(format!("cannot import from '{source}' - {error}"));
        let image = cluster
            .import_source(&guest.node, &source)
            .map_err(|error| {
                let file = split_volid(&source)
                    .ok()
                    .and_then(|(id, name)| cluster.storage(id).ok()?.file_path(name));
                file.map_or_else(
                    || failed(error),
                    |file| Error::new(format!("failed to stat '{}'", file.display())),
                )
            })?;
        let volume = cluster
            .copy_volume(guest, &image, storage, format.as_deref())
            .map_err(failed)?;
        let size = volume.size;
        return Ok((volume, size));
    }
    let size = match key {
        "efidisk0" if drive.get("efitype") == Some("4m") => 528 << 10,
        "efidisk0" => 128 << 10,
        "tpmstate0" => TPM_SIZE,
        _ => size,
    };
    refuse_if(
        size == 0,
        "unable to create image: size must be greater than zero",
    )?;
    let new = NewVolume {
        owner: guest.vmid,
        size,
        format: format.as_deref(),
        ..NewVolume::default()
    };
    let volume = cluster.allocate(&guest.node, storage, new)?;
    if key != "efidisk0" {
        return Ok((volume, size));
    }
    if drive.get("pre-enrolled-keys") == Some("1")
        && drive.get("efitype") == Some("4m")
        && !cluster.is_pve8()
    {
        drive.set("ms-cert", "2023k");
    }
    let size = volume.size;
    Ok((volume, size))
}

impl Cluster {
    /// A volume by its id, or by the path of its file, which only root may give.
    fn import_source(&self, node: &str, source: &str) -> Result<Volume> {
        let by_path = self.storages.values().find_map(|storage| {
            let file = source
                .strip_prefix(storage.config.get("path")?)?
                .rsplit('/')
                .next()?;
            let name = ["iso", "import"]
                .map(|content| format!("{content}/{file}"))
                .into_iter();
            name.filter(|name| {
                storage
                    .file_path(name)
                    .is_some_and(|path| path.as_os_str() == source)
            })
            .map(|name| format!("{}:{name}", storage.id))
            .next()
        });
        self.volume(node, by_path.as_deref().unwrap_or(source))
    }
}

/// What becomes of the volume of a drive that is taken away.
pub fn detach(cluster: &mut Cluster, guest: &mut Guest, drive: &Drive) -> Result<()> {
    if drive.is_cloud_init() {
        guest.cloud_init = None;
        return cluster.free_volume(&guest.node, drive.file());
    }
    if !drive.is_cdrom() && cluster.owner_of(drive.file()) == Some(guest.vmid) {
        guest.keep_unused(drive.file());
    }
    Ok(())
}

/// Destroys the volume of option `key`, if it is the VM's own.
pub fn deallocate(cluster: &mut Cluster, guest: &Guest, key: &str, drive: &Drive) -> Result<()> {
    let volid = drive.file();
    if drive.is_removable() || cluster.owner_of(volid) != Some(guest.vmid) {
        return Ok(());
    }
    refuse_if(
        guest.needs(volid, key),
        format!("unable to delete '{volid}' - volume is still in use (snapshot?)"),
    )?;
    cluster.free_volume(&guest.node, volid)
}
