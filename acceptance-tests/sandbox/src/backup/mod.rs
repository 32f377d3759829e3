//! Backups. An archive is a record in memory, not a file, so that a checkpoint holds it.

mod calendar;
mod dump;
mod retention;

use crate::{
    Sandbox,
    cluster::Cluster,
    error::{Error, Result, die},
    firewall::{Firewall, Scope},
    guest::{Guest, Kind, checks::refuse_if, files::System},
    property::Properties,
    router::{Call, Routes},
    storage::Volume,
};
use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use serde_json::Value;
use std::collections::BTreeMap;

/// A backup of one guest.
#[derive(Clone)]
pub struct Archive {
    /// As its storage lists it.
    pub volume: Volume,
    pub config: BTreeMap<String, String>,
    /// The disks that it includes, as they were, by option.
    pub disks: BTreeMap<String, Volume>,
    pub notes: String,
    pub protected: bool,
    pub(crate) kind: Kind,
    system: System,
    firewall: Option<Firewall>,
}

#[derive(Clone, Default)]
pub struct Backups {
    /// Oldest first.
    pub archives: Vec<Archive>,
    /// The time in the name of each guest's latest archive.
    latest: BTreeMap<u32, u64>,
    next_time: Option<u64>,
}

pub fn routes(routes: &mut Routes) {
    routes.post("/nodes/{node}/vzdump", dump::dump);
    routes.get("/nodes/{node}/vzdump/extractconfig", extract_config);
}

impl Archive {
    /// Where the file would be.
    pub(crate) fn path(&self) -> String {
        self.volume
            .path
            .clone()
            .unwrap_or_default()
            .display()
            .to_string()
    }

    /// Gives a restored guest the files and the firewall that it had.
    pub(crate) fn unpack(&self, cluster: &mut Cluster, guest: &mut Guest) {
        guest.system = self.system.clone();
        let firewall = self.firewall.clone();
        cluster
            .firewalls
            .extend(firewall.map(|it| (Scope::Guest(guest.vmid), it)));
    }
}

impl Cluster {
    pub fn archive(&self, node: &str, volid: &str) -> Option<&Archive> {
        self.backups
            .archives
            .iter()
            .find(|it| it.volume.is_at(node, volid))
    }

    pub fn archives_on(&self, node: &str, id: &str) -> impl Iterator<Item = &Archive> {
        let archives = self.backups.archives.iter();
        archives.filter(move |it| it.volume.storage() == id && it.volume.is_visible_on(node))
    }

    /// A real file with an archive's name is listed, but nothing can be read from it.
    pub fn open_archive(&self, node: &str, volid: &str) -> Result<Archive> {
        self.volume(node, volid)?;
        let unknown = || {
            Error::new(format!(
                "the sandbox did not make '{volid}', and cannot read it"
            ))
        };
        self.archive(node, volid).cloned().ok_or_else(unknown)
    }

    /// `vmid` is the guest to be restored, whose own archives need no privilege.
    pub fn check_archive_access(&self, call: &Call, vmid: Option<u32>, volid: &str) -> Result<()> {
        refuse_if(
            self.content_of(volid)? != "backup",
            format!("unable to use volume {volid} - content type needs to be 'backup'"),
        )?;
        match vmid {
            Some(vmid) => self.check_volume_access_for(call, vmid, volid),
            None => self.check_volume_access(call, volid),
        }
    }

    /// What deleting a volume does if it is an archive.
    pub fn remove_archive(&mut self, node: &str, volid: &str) -> Result<()> {
        if let Some((id, name)) = volid.split_once(':')
            && self.archive(node, volid).is_some_and(|it| it.protected)
        {
            return die(format!("cannot remove protected volume '{name}' on '{id}'"));
        }
        self.backups
            .archives
            .retain(|it| !it.volume.is_at(node, volid));
        Ok(())
    }
}

/// The text of the configuration file, whose comments are the description.
fn print_config(config: &Properties) -> String {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b':').add(b'%');
    let lines = |key| config.get(key).into_iter().flat_map(|text| text.lines());
    let comments =
        lines("description").map(|line| format!("#{}", utf8_percent_encode(line, ESCAPED)));
    let options = config
        .iter()
        .filter(|(key, _)| !matches!(key.as_str(), "description" | "lxc"))
        .map(|(key, value)| format!("{key}: {value}"));
    let all = comments
        .chain(options)
        .chain(lines("lxc").map(str::to_owned));
    all.map(|line| line + "\n").collect()
}

fn extract_config(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    let volid = call.required("volume")?;
    cluster.check_archive_access(call, None, volid)?;
    if let Some(vmid) = cluster.owner_of(volid) {
        cluster.check_guest(call, vmid, None, &["VM.Backup"])?;
    }
    let archive = cluster.open_archive(call.node(), volid)?;
    let mut text = print_config(&archive.config);
    for (key, disk) in archive.disks.iter().filter(|_| archive.kind == Kind::Qemu) {
        let suffix = if key == "tpmstate0" { "-backup" } else { "" };
        let (storage, format) = (disk.storage(), &disk.format);
        text += &format!("#qmdump#map:{key}:drive-{key}{suffix}:{storage}:{format}:\n");
    }
    Ok(text.into())
}

impl Sandbox {
    /// Every archive on every node, in the order in which they were made.
    pub fn archives(&self) -> Vec<Archive> {
        self.shared.cluster().backups.archives.clone()
    }

    /// Dates the next archive, in seconds since the epoch.
    pub fn set_next_backup_time(&self, time: u64) {
        self.shared.cluster().backups.next_time = Some(time);
    }
}
