//! `POST /nodes/{node}/vzdump`.

use super::{Archive, calendar::stamp, retention::Retention};
use crate::{
    cluster::{Cluster, now},
    error::{Error, Result, die},
    firewall::Scope,
    guest::{
        Address, Guest, Kind,
        checks::refuse_if,
        disks::volumes_in,
        features::is_disk,
        types::{family, has_word},
    },
    jobs::verify_backup,
    property::{self, parse_boolean},
    router::Call,
    storage::Volume,
    tasks::{Log, Task},
};
use serde_json::Value;
use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
};

/// Nothing is measured, so every archive has this size.
const SIZE: u64 = 1 << 20;

/// Each guest of a job: locked, or with the reason why it cannot be backed up.
type Claims = Vec<(u32, Result<Address>)>;

fn target(call: &Call) -> &str {
    call.get("storage").unwrap_or("local")
}

pub fn dump(cluster: &mut Cluster, call: &Call) -> Result<Value> {
    check_parameters(cluster, call)?;
    let mut job = call.except(&[]);
    verify_backup(&mut job)?;
    let all = job.get("all").is_some_and(|all| all == "1");
    let mut vmids = chosen(cluster, call, all)?;
    if vmids.is_empty() && !all {
        return Ok("OK".into());
    }
    cluster.check_may_allocate(call, target(call))?;
    let id = match vmids[..] {
        [vmid] => vmid.to_string(),
        _ => String::new(),
    };
    vmids.retain(|vmid| {
        !all || cluster
            .check_guest(call, *vmid, None, &["VM.Backup"])
            .is_ok()
    });
    let claims = Arc::new(Mutex::new(Claims::new()));
    let (at_end, on_failure) = (claims.clone(), claims.clone());
    let (starter, caller) = (call.for_task(), call.for_task());
    Task::new(call.node(), "vzdump", id)
        .in_turn(vmids.clone())
        .on_start(move |cluster, _| {
            *claims.lock().unwrap() = begin(cluster, &starter, &vmids)?;
            Ok(())
        })
        .on_end(move |cluster, log| finish(cluster, &caller, release(&at_end), log))
        .on_failure(move |cluster| {
            for at in release(&on_failure)
                .into_iter()
                .flat_map(|(_, claim)| claim)
            {
                cluster.clear_lock(at.vmid);
            }
        })
        .spawn(cluster, call)
}

/// Whichever step comes first takes the claims, so that no lock is cleared twice.
fn release(claims: &Mutex<Claims>) -> Claims {
    std::mem::take(&mut claims.lock().unwrap())
}

fn check_parameters(cluster: &Cluster, call: &Call) -> Result<()> {
    let first_of = |keys: &'static str| keys.split(' ').find(|key| call.has(key));
    if let Some(key) = first_of("tmpdir dumpdir script job-id").filter(|_| !call.is_root()) {
        return Err(Error::param(key, "Only root may set this option."));
    }
    refuse_if(
        call.has("dumpdir") || call.flag("stdout") || call.flag("stop"),
        "the sandbox supports none of 'dumpdir', 'stdout' and 'stop'",
    )?;
    if first_of("bwlimit ionice performance").is_some() {
        cluster.check(call, "/", &["Sys.Modify"])?;
    }
    let fleecing = property::parse(call.get("fleecing").unwrap_or_default(), Some("enabled"))?;
    if let Some(storage) = fleecing.get("storage") {
        cluster.check_may_allocate(call, storage)?;
    }
    if call.has("prune-backups") {
        cluster.check(
            call,
            &format!("/storage/{}", target(call)),
            &["Datastore.Allocate"],
        )?;
    }
    Ok(())
}

/// A guest of another node is silently left out. One that does not exist stays in, to fail in the task.
fn chosen(cluster: &Cluster, call: &Call, all: bool) -> Result<Vec<u32>> {
    let listed = |key| -> Result<BTreeSet<u32>> {
        let parse = |id: &str| {
            id.parse()
                .or_else(|_| die(format!("ERROR: strange VM ID '{id}'")))
        };
        call.list(key).into_iter().map(parse).collect()
    };
    let mut vmids = match call.get("pool") {
        Some(pool) => cluster
            .pools
            .get(pool)
            .map(|it| it.guests.clone())
            .unwrap_or_default(),
        None if all => {
            &cluster.guests.keys().copied().collect::<BTreeSet<_>>() - &listed("exclude")?
        }
        None => listed("vmid")?,
    };
    vmids.retain(|vmid| {
        cluster
            .guests
            .get(vmid)
            .is_none_or(|it| it.node == call.node())
    });
    Ok(vmids.into_iter().collect())
}

/// Proxmox locks each guest when its turn comes. Here all are locked for the whole task.
fn begin(cluster: &mut Cluster, call: &Call, vmids: &[u32]) -> Result<Claims> {
    let id = target(call);
    let storage = cluster
        .storage_on(call.node(), id)
        .map_err(|error| error.context(&format!("could not activate storage '{id}'")))?;
    refuse_if(
        !storage.holds("backup"),
        format!(
            "could not get storage information for '{id}': can't use storage '{id}' for backups - wrong content type"
        ),
    )?;
    refuse_if(
        !storage.is_file_based(),
        "the sandbox makes backups only on storages of files",
    )?;
    for vmid in vmids
        .iter()
        .filter(|vmid| cluster.guests.contains_key(vmid))
    {
        cluster.check_guest(call, *vmid, None, &["VM.Backup"])?;
    }
    Ok(vmids
        .iter()
        .map(|vmid| (*vmid, claim(cluster, call, *vmid)))
        .collect())
}

fn claim(cluster: &mut Cluster, call: &Call, vmid: u32) -> Result<Address> {
    let Some(guest) = cluster.guests.get(&vmid) else {
        return die(format!("unable to find VM '{vmid}'"));
    };
    refuse_if(
        call.get("mode") == Some("stop") && cluster.ha_state(vmid) == Some("started"),
        "Cannot execute a backup with stop mode on a HA managed and enabled Service. Use snapshot mode or disable the Service.",
    )?;
    check_room(cluster, call, guest)?;
    let at = Address {
        kind: guest.kind,
        node: call.node().to_owned(),
        vmid,
    };
    cluster.edit(&at, |_, guest| {
        guest.check_unlocked().map(|()| guest.set("lock", "backup"))
    })?;
    Ok(at)
}

fn retention(cluster: &Cluster, call: &Call) -> Result<Retention> {
    let of_storage = cluster.storage(target(call))?.setting("prune-backups");
    Retention::parse(call.get("prune-backups").unwrap_or(of_storage))
}

/// The guest's archives on the job's storage that are protected, or those that are not.
fn group(cluster: &Cluster, call: &Call, guest: &Guest, protected: bool) -> Vec<Volume> {
    let archives = cluster.archives_on(call.node(), target(call));
    archives
        .filter(|it| {
            (it.kind, it.volume.owner, it.protected) == (guest.kind, Some(guest.vmid), protected)
        })
        .map(|it| it.volume.clone())
        .collect()
}

/// A protected backup counts against its own limit only.
fn check_room(cluster: &Cluster, call: &Call, guest: &Guest) -> Result<()> {
    let (id, protected) = (target(call), call.flag("protected"));
    let count = group(cluster, call, guest, protected).len();
    if protected {
        let unlimited = cluster.may(call, &format!("/storage/{id}"), &["Datastore.Allocate"]);
        let most = cluster
            .storage(id)?
            .setting("max-protected-backups")
            .parse();
        let most: i64 = most.unwrap_or(if unlimited { -1 } else { 5 });
        return refuse_if(
            usize::try_from(most).is_ok_and(|most| count >= most),
            format!(
                "The number of protected backups per guest is limited to {most} on storage '{id}'"
            ),
        );
    }
    match retention(cluster, call)?.limit() {
        Some(limit) if count >= limit && !call.flag_or("remove", true) => die(format!(
            "There is a max backup limit of {limit} enforced by the target storage or the vzdump parameters. \
             Either increase the limit or delete old backups."
        )),
        _ => Ok(()),
    }
}

fn finish(cluster: &mut Cluster, call: &Call, claims: Claims, log: &mut Log) -> Result<()> {
    let mut failed = false;
    for (vmid, claim) in claims {
        let outcome = claim
            .and_then(|at| cluster.edit(&at, |cluster, guest| back_up(cluster, call, guest, log)));
        failed |= outcome.is_err();
        log.line(match outcome {
            Ok(()) => format!("INFO: Finished Backup of VM {vmid} (00:00:00)"),
            Err(error) => format!("ERROR: Backup of VM {vmid} failed - {error}"),
        });
    }
    let how = if failed {
        "with errors"
    } else {
        "successfully"
    };
    log.line(format!("INFO: Backup job finished {how}"));
    refuse_if(failed, "job errors")
}

fn back_up(cluster: &mut Cluster, call: &Call, guest: &mut Guest, log: &mut Log) -> Result<()> {
    guest.config.remove("lock");
    log.line(format!(
        "INFO: Starting Backup of VM {} ({})",
        guest.vmid,
        guest.kind.as_str()
    ));
    let mut included = guest.config.clone();
    included.retain(|key, value| is_included(guest, key, value));
    let mode = match call.get("mode").unwrap_or("snapshot") {
        _ if !guest.running => "stop",
        "snapshot"
            if guest.kind == Kind::Lxc
                && !cluster.has_feature(Kind::Lxc, &included, "snapshot", false)? =>
        {
            log.line("INFO: mode failure - some volumes do not support snapshots");
            "suspend"
        }
        mode => mode,
    };
    log.line(format!("INFO: backup mode: {mode}"));
    let mut disks = BTreeMap::new();
    for (key, volid) in volumes_in(&included) {
        disks.insert(key, cluster.volume(&guest.node, &volid)?);
    }
    let restarts = mode == "stop" && guest.running;
    if restarts {
        cluster.halt(guest);
    }
    let archive = assemble(cluster, call, guest, disks)?;
    log.line(format!(
        "INFO: creating vzdump archive '{}'",
        archive.path()
    ));
    cluster.backups.archives.push(archive);
    // The archive is good whether or not the guest comes back.
    if restarts && let Err(error) = cluster.boot(guest, log) {
        log.line(error.to_string());
    }
    prune(cluster, call, guest, log)
}

/// Whose volume it is does not matter.
fn is_included(guest: &Guest, key: &str, value: &str) -> bool {
    let settings = property::parse(value, Some("volume")).unwrap_or_default();
    let asked = settings.get("backup").and_then(|it| parse_boolean(it));
    is_disk(key, value)
        && match family(key) {
            "mp" => asked == Some(true),
            "efidisk" => guest.get("bios") == Some("ovmf"),
            _ => asked != Some(false),
        }
}

fn assemble(
    cluster: &mut Cluster,
    call: &Call,
    guest: &Guest,
    disks: BTreeMap<String, Volume>,
) -> Result<Archive> {
    let (kind, vmid, backups) = (guest.kind, guest.vmid, &mut cluster.backups);
    // A real backup takes long enough for the next to get another name.
    let latest = backups.latest.entry(vmid).or_default();
    let time = backups.next_time.take().unwrap_or(now().max(*latest + 1));
    *latest = time;
    let compression = match call.get("compress") {
        Some("1" | "lzo") => ".lzo",
        Some("gzip") => ".gz",
        Some("zstd") => ".zst",
        _ => "",
    };
    let format = format!("{}{compression}", kind.pick("vma", "tar"));
    let name = format!(
        "backup/vzdump-{}-{vmid}-{}.{format}",
        kind.as_str(),
        stamp(time)
    );
    let storage = cluster.storage(target(call))?;
    let mut config = guest.config.clone();
    config.retain(|key, _| !has_word(kind.pick("parent unused", "parent"), family(key)));
    Ok(Archive {
        volume: Volume {
            volid: format!("{}:{name}", storage.id),
            node: (!storage.is_shared()).then(|| guest.node.clone()),
            content: "backup",
            format,
            size: SIZE,
            owner: Some(vmid),
            parent: None,
            created: time,
            data: 0,
            origin: None,
            path: storage.file_path(&name),
        },
        config,
        disks,
        notes: notes(
            cluster,
            guest,
            call.get("notes-template").unwrap_or_default(),
        ),
        protected: call.flag("protected"),
        kind,
        system: guest.system.clone(),
        firewall: cluster.firewalls.get(&Scope::Guest(vmid)).cloned(),
    })
}

fn notes(cluster: &Cluster, guest: &Guest, template: &str) -> String {
    let parts = template.split(r"\\").map(|part| part.replace(r"\n", "\n"));
    let cluster_name = if cluster.is_standalone() {
        "standalone node"
    } else {
        "sandbox"
    };
    parts
        .collect::<Vec<_>>()
        .join(r"\")
        .replace("{{cluster}}", cluster_name)
        .replace(
            "{{guestname}}",
            guest.sample()["name"].as_str().unwrap_or_default(),
        )
        .replace("{{node}}", &guest.node)
        .replace("{{vmid}}", &guest.vmid.to_string())
}

fn prune(cluster: &mut Cluster, call: &Call, guest: &Guest, log: &mut Log) -> Result<()> {
    let retention = retention(cluster, call)?;
    if retention.limit().is_none() || !call.flag_or("remove", true) {
        return Ok(());
    }
    log.line(format!(
        "INFO: prune older backups with retention: {}",
        retention.describe()
    ));
    let archives = group(cluster, call, guest, false);
    let kept = retention.kept(archives.iter().map(|it| it.created).collect());
    for old in archives.iter().filter(|it| !kept.contains(&it.created)) {
        log.line(format!("INFO: removing backup '{}'", old.volid));
        cluster.remove_archive(&guest.node, &old.volid)?;
    }
    Ok(())
}
