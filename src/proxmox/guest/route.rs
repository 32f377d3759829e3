//! What ties a guest to its node, and so goes before a move and comes after it.
//!
//! A driver lists the ties. The plan warns and refuses from the [`Route`] past them, and
//! `migration` takes it.

use std::sync::Arc;

use pve::api::{Fields, Options};
use pve::cluster::Storage;
use pve::guest::{Guest, Kind};
use pve::ids::{PropertyString, VolumeId};
use tfplugin::{Diagnostic, Plan, Value};

use super::announce::{noun, tool};
use super::cloning::Source;
use super::settings::Change;
use super::work::{Step, Work};
use super::{Driver, Stored};
use crate::proxmox::Proxmox;

#[derive(Clone, Copy, PartialEq)]
pub enum Bond {
    /// Hardware by its address. HA moves a stopped guest in spite of it.
    Device,
    /// An image, a drive or a folder of the node.
    Path,
    /// A disk of the node. Another node has other data under the same name.
    HostDisk,
    /// Another guest's volume on a local storage.
    Borrowed,
    /// A device by its mapping, which moves with a stopped guest if the target is in the mapping.
    Mapping,
    /// A live migration runs it on the target.
    Script,
    /// A live migration needs its bridge on the target.
    Interface,
}

/// An option that may keep a guest from leaving its node.
pub struct Tie {
    pub key: String,
    pub bond: Bond,
    /// The attribute or block that stands for it.
    pub attribute: &'static str,
    pub is_configured: bool,
    /// Whether the running guest can let go of it.
    pub unplugs: bool,
    /// What it holds during the move, in place of nothing.
    pub stand_in: Option<String>,
    /// What taking it out and putting it back needs.
    pub privileges: &'static [&'static str],
    pub needs_root: bool,
}

/// The node that a guest is on.
pub struct Home {
    vmid: u32,
    storages: Arc<Vec<Storage>>,
}

impl Home {
    async fn of(pve: &Proxmox, guest: &Guest) -> Self {
        Self {
            vmid: guest.vmid,
            storages: pve.cluster.storages(&guest.node).await.unwrap_or_default(),
        }
    }

    /// Whether a volume is known to be on this node alone.
    pub fn keeps(&self, volume: &str) -> bool {
        let id = VolumeId::parse(volume).storage;
        (self.storages.iter()).any(|storage| Some(storage.id.as_str()) == id && !storage.is_shared)
    }

    /// Whether such a volume is surely another guest's.
    pub fn lends(&self, volume: &str) -> bool {
        let owner = VolumeId::parse(volume).owner();
        self.keeps(volume) && owner.is_some_and(|owner| owner != self.vmid)
    }
}

/// What an option is to be during the move and after it; `None` for absent.
pub(super) struct Detour {
    pub key: String,
    pub during: Option<String>,
    pub after: Option<String>,
}

#[derive(Default)]
pub struct Route {
    pub(super) detours: Vec<Detour>,
    /// The options that keep a running VM from moving live.
    pub(super) grounded_by: Vec<String>,
    pub(super) under_ha: bool,
    /// Findings that this run may yet remove: warnings at plan, errors at apply.
    pub(super) doubts: Vec<Diagnostic>,
}

pub(super) struct Journey<'a> {
    pub guest: &'a Guest,
    pub options: &'a Options,
    pub config: &'a Value,
    /// Empty while it is unknown.
    pub target: &'a str,
    /// It runs before the move, and is to run after it.
    pub stays_up: bool,
    pub under_ha: bool,
}

/// What an option's value refers to: the device, the file or the volume.
pub fn subject(value: &str) -> String {
    let properties = PropertyString::parse(value);
    let mut heads = ["host", "file", "volume"].into_iter();
    let head = heads.find_map(|name| properties.head(name));
    head.unwrap_or(value).to_owned()
}

/// The option once `work` is done, or `None` if it is taken out on the way.
fn outcome(work: &Work, options: &Options, key: &str) -> Option<String> {
    let is_deleted = work.steps.iter().any(|step| {
        matches!(step, Step::Detach(keys) | Step::Configure { delete: keys, .. } if keys.iter().any(|it| it == key))
    });
    let written = work.written();
    let value = written.get(key).or(options.get(key));
    value.filter(|_| !is_deleted).map(str::to_owned)
}

/// Adds the route's costs to the `work` of a planned move. Returns whether the guest moves live.
pub(super) async fn plan<D: Driver>(
    pve: &Proxmox,
    plan: &Plan,
    stored: &Stored,
    work: &mut Work,
) -> bool {
    let Stored { guest, record } = stored;
    let rows = pve.cluster.guests().await.unwrap_or_default();
    let journey = Journey {
        guest,
        options: &record.options,
        config: &plan.config,
        target: plan.planned["node_name"].text(),
        stays_up: record.running
            && !plan.planned["started"].is_empty()
            && !plan.planned["template"].is_true(),
        under_ha: rows.get(&guest.vmid).is_some_and(|row| row.is_ha_managed),
    };
    let route = journey.survey::<D>(pve, work).await;
    work.warnings
        .extend(route.doubts.into_iter().map(Diagnostic::softened));
    journey.stays_up && D::MIGRATES_LIVE && route.grounded_by.is_empty()
}

/// The same for a clone that has to be made on its source's node, as one with a local volume has.
pub(super) async fn of_clone<D: Driver>(
    pve: &Proxmox,
    config: &Value,
    source: Option<&Source>,
    work: &mut Work,
) -> Route {
    let target = config["node_name"].text();
    let elsewhere = source.filter(|source| source.guest.node != target);
    let Some(
        source @ Source {
            options: Some(options),
            ..
        },
    ) = elsewhere
    else {
        return Route::default();
    };
    let journey = Journey {
        guest: &source.guest,
        options,
        config,
        target,
        stays_up: false,
        under_ha: false,
    };
    let home = Home::of(pve, &source.guest).await;
    let mut route = Route::default();
    if options.iter().any(|(_, value)| home.keeps(&subject(value))) {
        // The copy owns what its source borrows.
        let ties = D::ties(options, config, &home).into_iter();
        for tie in ties.filter(|tie| tie.bond != Bond::Borrowed) {
            journey.pass(
                &tie,
                &format!("a clone of {}", source.guest),
                work,
                &mut route,
            );
        }
    }
    route
}

impl Journey<'_> {
    /// Adds to `work` the restart, the rights, the warnings and the refusals that the move brings.
    /// A list that cannot be read leaves the verdict to Proxmox.
    pub(super) async fn survey<D: Driver>(&self, pve: &Proxmox, work: &mut Work) -> Route {
        let mut route = Route {
            under_ha: self.under_ha,
            ..Route::default()
        };
        let ties = D::ties(self.options, self.config, &Home::of(pve, self.guest).await);
        let may_go_live = self.stays_up && D::MIGRATES_LIVE;
        let name = self.guest.to_string();
        let mut if_live = Vec::new();
        for tie in &ties {
            match tie.bond {
                Bond::Script | Bond::Interface if may_go_live => {
                    if_live.extend(self.pass_live(pve, tie, work, &mut route).await);
                }
                _ => self.pass(tie, &name, work, &mut route),
            }
        }
        let has_mappings = ties.iter().any(|tie| tie.bond == Bond::Mapping);
        if D::KIND == Kind::Qemu && (may_go_live || has_mappings) {
            self.heed_obstacles(pve, &ties, &mut route).await;
        }
        if !may_go_live {
            route.grounded_by.clear();
        } else if route.grounded_by.is_empty() {
            route.detours.extend(if_live);
        } else {
            self.announce_grounding(&route, work);
        }
        route
    }

    fn target_name(&self) -> &str {
        match self.target {
            "" => "the new node",
            target => target,
        }
    }

    /// For a tie that holds a stopped guest too.
    fn pass(&self, tie: &Tie, name: &str, work: &mut Work, route: &mut Route) {
        let held = subject(self.options.get(&tie.key).unwrap_or_default());
        let after = outcome(work, self.options, &tie.key);
        // What is still unknown is judged by the plan that precedes the apply.
        let is_kept = self.config[tie.attribute].is_known()
            && after.as_deref().is_some_and(|value| subject(value) == held);
        match tie.bond {
            Bond::Script | Bond::Interface => return,
            Bond::Mapping | Bond::Borrowed if is_kept => return,
            Bond::Device if is_kept && self.under_ha => {
                return route.grounded_by.push(tie.key.clone());
            }
            _ if is_kept => {
                if let Some(refusal) = self.why_not_carried(tie, name, &held, work) {
                    return work.refusals.push(refusal);
                }
                self.announce_carrying(tie, name, &held, work);
            }
            _ => {}
        }
        if !tie.unplugs {
            route.grounded_by.push(tie.key.clone());
        }
        route.detours.push(Detour {
            key: tie.key.clone(),
            during: tie.stand_in.clone(),
            after: after.or(tie.stand_in.clone()),
        });
    }

    fn why_not_carried(
        &self,
        tie: &Tie,
        name: &str,
        held: &str,
        work: &Work,
    ) -> Option<Diagnostic> {
        let (key, attribute) = (&tie.key, tie.attribute);
        let (node, target) = (&self.guest.node, self.target_name());
        let is_protected = self.guest.kind == Kind::Lxc
            && self.options.get("protection") == Some("1")
            && !work.steps.contains(&Step::Unprotect);
        let advice = if !tie.is_configured {
            let tool = tool(self.guest.kind);
            format!(
                "The configuration does not set it, so it is left alone. Describe it in `{attribute}`, or run as root on {node}:\n\n  \
                 {tool} set {} --delete {key}",
                self.guest.vmid
            )
        } else if tie.bond == Bond::HostDisk {
            format!(
                "On {target} that name would be another disk. Remove its `{attribute}` block, or name the disk that it is to use there."
            )
        } else if is_protected {
            "It has to be taken out for the move, which protection forbids. Apply `protection = false` first.".into()
        } else {
            return None;
        };
        let detail = format!("Proxmox moves no guest that uses {held} of its node. {advice}");
        Some(Diagnostic::error(format!("{key} ties {name} to {node}"), detail).at("node_name"))
    }

    fn announce_carrying(&self, tie: &Tie, name: &str, held: &str, work: &mut Work) {
        let (key, node, target) = (&tie.key, &self.guest.node, self.target_name());
        let detail = format!(
            "It is taken out for the move, and put back afterwards. From then on it is whatever {target} has as {held}: \
             nothing is copied from {node}."
        );
        let summary = format!("{key} of {name} refers to {target} after the move");
        work.warnings
            .push(Diagnostic::warning(summary, detail).at("node_name"));
        work.changes.push(Change {
            path: tie.attribute.into(),
            name: tie.attribute.into(),
            restarts: false,
            privileges: tie.privileges,
            needs_root: tie.needs_root,
        });
    }

    /// For a tie that holds only a running VM. The plan's checks look for what is kept on the target.
    async fn pass_live(
        &self,
        pve: &Proxmox,
        tie: &Tie,
        work: &Work,
        route: &mut Route,
    ) -> Option<Detour> {
        let key = tie.key.clone();
        let after = outcome(work, self.options, &key);
        let is_decided = self.config[tie.attribute].is_known();
        if tie.bond == Bond::Script {
            let is_kept = after.as_deref() == self.options.get(&key);
            let during = None;
            return (!is_kept).then_some(Detour { key, during, after });
        }
        let bridge_of = |value: &str| Some(PropertyString::parse(value).get("bridge")?.to_owned());
        let old = bridge_of(self.options.get(&key)?)?;
        let new = after.as_deref().and_then(bridge_of);
        let node = &self.guest.node;
        // A bridge that the caller may not see is missing from both lists.
        if (is_decided && new.as_ref() == Some(&old))
            || !has_bridge(pve, node, &old).await
            || has_bridge(pve, self.target, &old).await
        {
            return None;
        }
        let is_live = is_decided
            && !work
                .restarts()
                .any(|change| change.attribute() == tie.attribute)
            && match &new {
                Some(new) => has_bridge(pve, node, new).await,
                None => true,
            };
        if !is_live {
            route.grounded_by.push(key);
            return None;
        }
        let during = after.clone();
        Some(Detour { key, during, after })
    }

    /// Only Proxmox knows the mappings, and the devices whose removal is still pending.
    async fn heed_obstacles(&self, pve: &Proxmox, ties: &[Tie], route: &mut Route) {
        let is_passed = |key: &String| route.detours.iter().any(|detour| detour.key == *key);
        let Ok(mut obstacles) = pve.cluster.obstacles(self.guest, self.target).await else {
            let mapped = ties.iter().filter(|tie| tie.bond == Bond::Mapping);
            let kept = mapped
                .map(|tie| tie.key.clone())
                .filter(|key| !is_passed(key));
            return route.grounded_by.extend(Vec::from_iter(kept));
        };
        obstacles.devices.retain(|key| !is_passed(key));
        let is_unseen = |key: &String| self.options.get(key).is_none();
        // The plan that precedes a saved one's apply must not differ from it by a device added since.
        if obstacles.devices.iter().any(is_unseen)
            && let Ok(now) = pve.cluster.read_guest(self.guest).await
        {
            (obstacles.devices).retain(|key| !is_unseen(key) || now.options.get(key).is_none());
        }
        obstacles
            .unmapped
            .retain(|key| !is_passed(key) && !is_unseen(key));
        route.grounded_by.append(&mut obstacles.devices);
        let (guest, target) = (self.guest, self.target);
        route.doubts.extend(obstacles.unmapped.iter().map(|key| {
            let detail = format!(
                "Proxmox moves no VM to a node that its mappings lack. Add {target} to the mapping of {key} first, or remove the device."
            );
            let summary = format!("{key} of {guest} is not mapped on {target}");
            Diagnostic::error(summary, detail).at("node_name")
        }));
    }

    fn announce_grounding(&self, route: &Route, work: &mut Work) {
        let mut keys = route.grounded_by.clone();
        keys.sort();
        keys.dedup();
        let detail = format!(
            "Proxmox cannot move a running {} with {}. It is off for as long as the move takes, the copying of local disks included.",
            noun(self.guest.kind),
            keys.join(", ")
        );
        let summary = format!("{} cannot move live", self.guest.title());
        work.warnings
            .push(Diagnostic::warning(summary, detail).at("node_name"));
        work.offline.push(Change {
            path: "node_name".into(),
            name: "node_name".into(),
            restarts: true,
            privileges: &[],
            needs_root: false,
        });
    }
}

async fn has_bridge(pve: &Proxmox, node: &str, bridge: &str) -> bool {
    if node.is_empty() {
        return false;
    }
    let list = pve.cluster.bridges(node).await.unwrap_or_default();
    list.rows().iter().any(|row| row.text("iface") == bridge)
}
