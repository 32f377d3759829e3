//! `proxmox_replication`, and the list of them.

use pve::api::{Fields, Phrase};
use tfplugin::{Attr, Value};

use super::schedule;
use crate::proxmox::checks::{Need, Needs};
use crate::proxmox::object::binding::{Bind, trimmed_text};
use crate::proxmox::object::rows::{Rows, picked};
use crate::proxmox::object::succession::Link;
use crate::proxmox::object::text::not_zero;
use crate::proxmox::object::{Names, Object};

pub fn job() -> Object {
    let doc = "A job that replicates a guest's ZFS volumes to another node. Destroying this makes Proxmox delete the copies there.";
    Object {
        gone: Some(Phrase::NoSuchJob),
        is_on_its_way_out: |job| !job.text("remove_job").is_empty(),
        takes_digest: true,
        needs,
        links: |job| {
            let link = |(vmid, number): (u32, &str)| Link::Replication {
                vmid,
                number: number.into(),
            };
            Vec::from_iter(parts(job).map(link))
        },
        renewed: &["source"],
        // When the guest migrates to its target, Proxmox turns the job round.
        reconcile: |fresh, stored| {
            if !stored["target"].is_null() && fresh["source"] == stored["target"] {
                fresh.set("target", &stored["target"]);
            }
        },
        data_source: true,
        needs_in_words: "`VM.Replicate` on the guest, or on Proxmox 8 `Datastore.Allocate` on `/storage`",
        ..Object::new(
            Names::Both("replication"),
            "cluster/replication/{id}",
            doc,
            attributes,
        )
    }
}

pub fn list() -> Rows {
    let fields = || {
        let own = vec![
            Attr::string("id", "`<guest>-<number>`").key("id"),
            Attr::string("remove_job", "`local` or `full` while it is being removed.")
                .key("remove_job"),
        ];
        let names = "comment disable guest jobnum rate schedule source target type";
        [own, picked(&attributes(), names)].concat()
    };
    Rows {
        fills_blanks: true,
        seen_with: Some(("/vms", "VM.Audit")),
        ..Rows::new(
            "cluster/replication",
            "replications",
            "The replication jobs.",
            fields,
        )
    }
}

/// The guest's id, and the job's number.
fn parts(job: &Value) -> Option<(u32, &str)> {
    let (vmid, number) = job["id"].text().split_once('-')?;
    Some((vmid.parse().ok()?, number))
}

fn needs(job: &Value, needs: &mut Needs) {
    if let Some((vmid, _)) = parts(job) {
        // Proxmox 8 asks for the second, on the storages.
        let paths = vec![format!("/vms/{vmid}"), "/storage".into()];
        let any_of = vec!["VM.Replicate", "Datastore.Allocate"];
        needs.add("id", Need::Privilege { paths, any_of });
    }
    if let Some(target) = job["target"].filled().filter(|_| job["guest"].is_unknown()) {
        needs.node("target", target);
    }
}

fn attributes() -> Vec<Attr> {
    let fixed = |name, doc| Attr::string(name, doc).required().replaces();
    vec![
        fixed("id", "The guest's id and a number, as in `100-0`.").matching(
            "[1-9][0-9]{2,8}-(0|[1-9][0-9]{0,8})",
            "a guest's id, `-` and a number, such as `100-0`",
        ),
        fixed("target", "The node that gets the copies.").key("target"),
        fixed("type", "Always `local`.")
            .one_of(&["local"])
            .key("type"),
        Attr::string("comment", "A note.")
            .validate(not_zero)
            .normalized(trimmed_text)
            .key("comment"),
        Attr::bool("disable", "Whether it is switched off.")
            .computed()
            .default(false)
            .key("disable"),
        Attr::float("rate", "The most megabytes per second.")
            .at_least(1)
            .key("rate"),
        schedule("When it runs; at first every 15 minutes. When omitted, it stays as it is.")
            .computed(),
        Attr::string("source", "The node that the guest is on.")
            .read_only()
            .key("source"),
        Attr::int("guest", "The guest's id.")
            .read_only()
            .key("guest"),
        Attr::int("jobnum", "The job's number.")
            .read_only()
            .key("jobnum"),
    ]
}
