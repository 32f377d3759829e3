//! Making a VM, from nothing or as a clone. From the moment it may exist, it is in the state.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use pve::api::{Options, Request};
use pve::guest::{Guest, Kind};
use tfplugin::{Apply, Diagnostic, Value};

use super::blocks::ATTRIBUTES;
use super::job::Job;
use super::steps::{Situation, decide};
use super::volumes::DEFAULT_GIBIBYTES;
use super::work::{Step, Work};
use super::{clone, migration, password};
use crate::proxmox::Proxmox;
use crate::proxmox::guest::cloning::Source;
use crate::proxmox::guest::settings::{Origin, Record, merge, observe};
use crate::proxmox::guest::{Claim, Marker, Moment, Remains, own, timeout};

pub async fn create(pve: &Proxmox, apply: &mut Apply) -> Result<()> {
    let mut record = Record::default();
    record.declare(&ATTRIBUTES, &apply.config);
    record.declared.insert("started".into());
    record.store(&mut apply.private);

    let source = pve.clone_source(Kind::Qemu, &apply.planned).await?;
    let marker = match (&source, apply.planned.at("smbios.0.uuid").filled()) {
        // The marker would take the place of a description that cannot be read back.
        (Some(source), _) if source.options.is_none() && apply.config["description"].is_null() => {
            None
        }
        (None, Some(uuid)) => Some(Marker(uuid.to_owned())),
        _ => Some(Marker::random()),
    };
    let late_tags = source
        .is_none()
        .then(|| late_tags(&apply.planned))
        .flatten();
    let made = match (&source, &marker) {
        (None, Some(marker)) => from_nothing(pve, apply, marker, late_tags.is_some()).await,
        (Some(source), _) => clone::make(pve, apply, source, marker.as_ref()).await,
        (None, None) => Err(anyhow!("a new VM has no marker").into()),
    };
    let guest = own(made, apply, "smbios_uuid", marker.as_ref())?;

    if let Some(tags) = late_tags {
        let request = Request::put(guest.path(&["config"])).param("tags", tags);
        pve.api
            .run(
                request.repeatable(),
                timeout(&apply.planned, "timeout_create", 1800),
            )
            .await?;
    }
    let found = pve.cluster.read_guest(&guest).await?;
    let mut job = Job::new(pve, found, record, Value::Null, apply.planned.clone());
    let mut base = apply.planned.clone();
    let outcome = async {
        match &source {
            Some(source) => base = take_over_clone(&mut job, source, apply).await?,
            None => {
                job.done.insert(
                    Step::Configure {
                        set: Options::default(),
                        delete: Vec::new(),
                    }
                    .name(),
                );
                job.wanted.set("boot_order", boot_order(&apply.planned));
                size_new_disks(&mut job.wanted, &Options::default());
            }
        }
        complete(&mut job).await
    };
    match outcome.await {
        Ok(moment) => {
            job.finish(apply, &base, moment).await;
            Ok(())
        }
        Err(error) => {
            job.store_failure(apply, &base.without_unknowns());
            Err(error)
        }
    }
}

/// Brings a new clone to its node, and resolves what the plan left to the template.
async fn take_over_clone(job: &mut Job<'_>, source: &Source, apply: &mut Apply) -> Result<Value> {
    if apply.planned["node_name"].text() != job.found.guest.node {
        migration::migrate(
            job,
            false,
            apply.planned.at("clone.0.datastore_id").filled(),
        )
        .await?;
    }
    let config = &apply.config;
    job.record.options = clone::inheritance(source, &job.found.options);
    clone::warn_of_unused_images(config, &job.found.options, &mut apply.diagnostics);
    let resolved = merge(
        &ATTRIBUTES,
        config,
        &Value::Null,
        &job.record,
        Origin::Guest,
    );
    job.wanted = password::with_secret(&resolved, &Value::Null, config);
    size_new_disks(&mut job.wanted, &job.found.options);
    // Inherited, these follow the VM: a move changes name and format, and a new drive may join the order.
    let drives = super::volumes::wanted(&Value::Null, &resolved);
    let paths = drives.iter().flat_map(|drive| {
        ["path_in_datastore", "file_format"].map(|field| format!("{}.{field}", drive.path))
    });
    for path in paths
        .chain(["boot_order".into()])
        .filter(|path| config.at(path).is_empty())
    {
        if let Some(inherited) = job.wanted.at_mut(&path) {
            *inherited = Value::Unknown;
        }
    }
    Ok(resolved)
}

async fn complete(job: &mut Job<'_>) -> Result<Moment> {
    job.begin()?;
    job.run_while(|_| true).await?;
    if !job.wanted["started"].is_true() || job.wanted["template"].is_true() {
        return Ok(Moment::Stopped);
    }
    job.start().await?;
    if job.wanted["reboot"].is_true() {
        job.shut_down("timeout_reboot").await?;
        job.start().await?;
    }
    Ok(Moment::JustStarted)
}

/// An image that is imported without a `size` grows to the default one, if it is smaller.
pub fn size_new_disks(wanted: &mut Value, options: &Options) {
    let sized = wanted["disk"].items().iter().map(|disk| {
        let is_new = options.get(disk["interface"].text()).is_none()
            && disk["path_in_datastore"].filled().is_none();
        if is_new && disk["size"].is_unknown() {
            disk.clone().with("size", DEFAULT_GIBIBYTES)
        } else {
            disk.clone()
        }
    });
    if !wanted["disk"].is_unknown() {
        wanted.set("disk", sized.collect::<Vec<_>>());
    }
}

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
pub fn first_work(
    planned: &Value,
    config: &Value,
    vmid: u32,
    planning: bool,
) -> Result<Work, Diagnostic> {
    let mut wanted = password::with_secret(planned, &Value::Null, config)
        .with("boot_order", boot_order(planned));
    // bpg sends these blocks' defaults even when they are omitted, and some differ from Proxmox's.
    let blocks = ["agent", "cpu", "memory", "operating_system"];
    let omitted = Value::object(blocks.map(|name| (name, vec![Value::Null].into())));
    let defaults = observe(&ATTRIBUTES, &Options::default(), &omitted, false);
    for name in blocks.into_iter().filter(|name| planned[*name].is_empty()) {
        wanted.set(name, &defaults[name]);
    }
    let situation = Situation {
        options: &Options::default(),
        vmid,
        declared: &BTreeSet::new(),
        creating: true,
        planning,
    };
    decide(&situation, &Value::Null, &wanted)
}

/// Rights on the pool do not yet count for tags while the VM is being made, so they follow.
fn late_tags(planned: &Value) -> Option<String> {
    planned["pool_id"].filled()?;
    let work = first_work(planned, &Value::Null, 0, false).ok()?;
    work.steps.iter().find_map(|step| match step {
        Step::Configure { set, .. } => set.get("tags").map(str::to_owned),
        _ => None,
    })
}

async fn from_nothing(
    pve: &Proxmox,
    apply: &Apply,
    marker: &Marker,
    tags_follow: bool,
) -> Result<Guest, Remains> {
    let planned = &apply.planned;
    let request = |vmid| {
        let mut work = first_work(planned, &apply.config, vmid, false)?;
        if let Some(refusal) = work.refusals.pop() {
            return Err(refusal.into());
        }
        let options = work.steps.into_iter().find_map(|step| match step {
            Step::Configure { set, .. } => Some(set),
            _ => None,
        });
        let mut options = options.unwrap_or_default();
        if tags_follow {
            options.remove("tags");
        }
        options.edit("smbios1", |smbios| smbios.set("uuid", Some(&marker.0)))?;
        Ok(
            Request::post(["nodes", planned["node_name"].text(), "qemu"])
                .param("vmid", vmid)
                .params(options.iter())
                .maybe("pool", planned["pool_id"].filled()),
        )
    };
    pve.claim(Claim::of_plan(Kind::Qemu, planned, Some(marker)), request)
        .await
}
