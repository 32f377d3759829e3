//! What a planned change to a guest needs from the cluster.

use pve::api::root_ticket::MINT;
use pve::guest::Guest;
use pve::ids::VolumeId;
use tfplugin::{Diagnostics, Plan};

use super::announce::names;
use super::cloning::Source;
use super::consent::Announced;
use super::disruption::TO_ASK_THE_AGENT;
use super::doom::{Doom, Prerequisite};
use super::driver::may_restart;
use super::settings::Record;
use super::vmid::fixed_id;
use super::work::{Allocation, Step, Work};
use super::{Driver, backup, has_agent, is_started, public_keys, replacement, restore};
use crate::proxmox::Proxmox;
use crate::proxmox::checks::{Need, Needs, Supply, is_supplied, joins_pool};

/// A privilege on the guest: the attribute that calls for it, its purpose, and those of which any
/// will do.
pub type Right = (&'static str, &'static str, &'static [&'static str]);

const POWER: Right = (
    "started",
    "to start, stop or restart the guest (`started`)",
    &["VM.PowerMgmt"],
);
const AGENT: Right = (
    "agent",
    "to see that the VM is up again, under `max_disrupted_guests`",
    TO_ASK_THE_AGENT,
);
const TEMPLATE: Right = ("template", "for `template`", &["VM.Allocate"]);

/// What one kind of guest needs, beyond what any does.
#[derive(Default)]
pub struct Demands {
    pub needs: Needs,
    pub rights: Vec<Right>,
    /// The attributes that name a file on a storage.
    pub files: Vec<String>,
    /// Each command that will run over SSH, after the attribute that calls for it.
    pub commands: Vec<(String, Vec<String>)>,
}

pub(super) async fn check<D: Driver>(
    pve: &Proxmox,
    plan: &Plan,
    work: &Work,
    source: Option<&Source>,
    predecessor: Option<&mut Doom>,
) -> Diagnostics {
    let Demands {
        mut needs,
        mut rights,
        mut files,
        commands,
    } = D::demands(pve, plan, work, source).await;
    let mut findings = Diagnostics::default();
    findings.extend(public_keys::check(plan));

    // A template that is not there yet may get its rights from the pool that it will be in.
    if let Some(source) = source {
        needs.privilege("clone", format!("/vms/{}", source.guest.vmid), "VM.Clone");
    }
    rights.extend(work.steps.contains(&Step::MakeTemplate).then_some(TEMPLATE));
    rights.extend(switches_power::<D>(plan, work).then_some(POWER));
    rights.extend(awaits_agent(pve, plan).then_some(AGENT));
    files.extend(plan.creates().then(|| restore::ARCHIVE.into()));
    if let [settings] = plan.planned[backup::BLOCK].items()
        && plan.planned[backup::BLOCK] != plan.prior[backup::BLOCK]
        && let Some(node) = plan.planned["node_name"].filled()
    {
        rights.push((
            backup::BLOCK,
            "for the backup before a destroy",
            &["VM.Backup"],
        ));
        backup::add_needs(&mut needs, backup::BLOCK, node, settings);
    }
    let old = predecessor.as_ref().map(|doom| doom.guest(D::KIND));
    let as_root = pve.api.root_ticket().is_some();
    for change in work.changes.iter().filter(|it| it.needs_root && !as_root) {
        let what = format!("change {}", names(std::iter::once(change)));
        needs.root(&change.path, what);
    }
    privileges(plan, work, &rights, old.as_ref(), &mut needs);
    let node = plan.planned["node_name"].filled();
    if let Some(node) = node {
        infrastructure::<D>(plan, work, node, &files, &mut needs);
    }
    let mut absences = Vec::new();
    if let (Some(doom), Some(node)) = (predecessor, node) {
        absences = pve.absences(&needs).await;
        // Only a start needs the bridges, and a clone may have others than its template.
        let starts = is_started(&plan.planned);
        absences.retain(|it| it.path != "clone" && (starts || it.path != D::INTERFACES.0));
        let ids = files.iter().filter_map(|at| plan.planned.at(at).filled());
        let present = ids.filter(|id| !is_supplied(Supply::File(id)));
        doom.prerequisites
            .extend(present.map(|id| Prerequisite::File {
                node: node.to_owned(),
                id: id.to_owned(),
            }));
    }
    let mut verdicts = Diagnostics::default();
    pve.check(needs, &mut verdicts).await;
    findings.extend(verdicts.iter().cloned().map(|verdict| match &old {
        Some(old) if absences.contains(&verdict) => replacement::refusal(verdict, old),
        _ => verdict,
    }));

    if let Some(node) = node {
        if as_root {
            pve.check_ssh_command("", node, &MINT, &mut findings).await;
        }
        for (at, command) in commands {
            let argv: Vec<&str> = command.iter().map(String::as_str).collect();
            pve.check_ssh_command(&at, node, &argv, &mut findings).await;
        }
    }
    findings
}

fn awaits_agent(pve: &Proxmox, plan: &Plan) -> bool {
    pve.max_disrupted_guests.is_some()
        && Announced::take(&mut plan.private.clone()).disrupts()
        && Record::load(&plan.private).is_some_and(|it| has_agent(&it.options))
}

fn switches_power<D: Driver>(plan: &Plan, work: &Work) -> bool {
    let (planned, prior) = (&plan.planned, &plan.prior);
    let runs = is_started(planned);
    let stops_to_move = !D::MIGRATES_LIVE && planned["node_name"] != prior["node_name"];
    let restarts = runs
        && may_restart::<D>(planned) == Some(true)
        && (stops_to_move || work.restarts().next().is_some());
    restarts || (runs != prior["started"].is_true() && !prior["template"].is_true())
}

/// Adds what the changes, the pool, a create and a migration need, and the `further` rights.
/// `old` is the guest in whose place it is made.
fn privileges(plan: &Plan, work: &Work, further: &[Right], old: Option<&Guest>, needs: &mut Needs) {
    let changes = &work.changes;
    let planned = &plan.planned;
    let changed = |name: &str| planned[name] != plan.prior[name];
    let pool = planned["pool_id"].filled();
    if let Some(pool) = pool.filter(|_| changed("pool_id")) {
        needs.add("pool_id", Need::Pool(pool.to_owned()));
        if !plan.creates() {
            needs.privilege("pool_id", format!("/pool/{pool}"), "Pool.Allocate");
        }
    }
    if let Some(left) = plan.prior["pool_id"]
        .filled()
        .filter(|_| changed("pool_id") && planned["pool_id"].is_known())
    {
        needs.privilege("pool_id", format!("/pool/{left}"), "Pool.Allocate");
    }
    if let Some(vmid) = planned["vm_id"].as_int().filter(|_| changed("pool_id")) {
        joins_pool(format!("/vms/{vmid}"), &plan.config["pool_id"]);
    }
    // Rights on the guest may come through its pool, so nothing is certain until both are known.
    if !plan.config["vm_id"].is_known() || !planned["pool_id"].is_known() {
        return;
    }
    // Proxmox deletes the grants on an id along with the guest that had it.
    let heir = old.filter(|old| fixed_id(planned) == Some(old.vmid));
    let granted = fixed_id(planned).filter(|_| heir.is_none());
    let mut paths = vec![granted.map_or("/vms".into(), |vmid| format!("/vms/{vmid}"))];
    paths.extend(pool.map(|pool| format!("/pool/{pool}")));
    let mut on_guest = |at: &str, purpose: &str, any_of: &[&'static str]| {
        let at = if plan.config.at(at).is_null() {
            "node_name"
        } else {
            at
        };
        let (paths, any_of) = (paths.clone(), any_of.to_vec());
        needs.add_for(at, purpose, Need::Privilege { paths, any_of });
    };
    if plan.creates() {
        let purpose = match heir {
            Some(old) => format!(
                "to make {old} anew, since the grants on /vms/{} go with it",
                old.vmid
            ),
            None => "to make the guest".into(),
        };
        on_guest("node_name", &purpose, &["VM.Allocate"]);
        on_guest("node_name", "to read the guest", &["VM.Audit"]);
    } else if changed("node_name") {
        on_guest("node_name", "for another `node_name`", &["VM.Migrate"]);
    }
    for change in changes
        .iter()
        .filter(|change| !change.privileges.is_empty() && !change.needs_root)
    {
        let purpose = format!("for {}", names(std::iter::once(change)));
        on_guest(&change.path, &purpose, change.privileges);
    }
    for (at, purpose, any_of) in further {
        on_guest(at, purpose, any_of);
    }
}

fn infrastructure<D: Driver>(
    plan: &Plan,
    work: &Work,
    node: &str,
    files: &[String],
    needs: &mut Needs,
) {
    let (planned, prior) = (&plan.planned, &plan.prior);
    if planned["node_name"] != prior["node_name"] {
        needs.node("node_name", node);
    }
    let targets = ["clone.0.datastore_id", "restore.0.datastore_id"].map(|at| Allocation {
        at: at.into(),
        storage: planned.at(at).text().into(),
        needs_privilege: true,
        is_growth: false,
    });
    let allocations = (work.allocations.iter()).chain(targets.iter().filter(|_| plan.creates()));
    for Allocation {
        at,
        storage,
        needs_privilege,
        ..
    } in allocations.filter(|it| !it.storage.is_empty())
    {
        needs.storage(at, node, storage, D::CONTENT);
        if *needs_privilege {
            needs.privilege(at, format!("/storage/{storage}"), "Datastore.AllocateSpace");
        }
    }
    // A disk's image is read only when the disk is made.
    let moves = planned["node_name"] != prior["node_name"];
    for path in files
        .iter()
        .filter(|path| planned.at(path) != prior.at(path) || (moves && !path.starts_with("disk.")))
    {
        let id = planned.at(path).text();
        // Proxmox uses a file that is there whatever content its storage allows.
        if let Some(storage) = VolumeId::parse(id).storage {
            needs.storage(path, node, storage, "");
            needs.file(path, node, id);
        }
    }
    let (block, exists) = D::INTERFACES;
    needs.bridges(block, node, plan, exists);
}
