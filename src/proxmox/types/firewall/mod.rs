//! The firewall of the cluster, of a node and of a guest.

mod alias;
mod edits;
mod group;
mod ipset;
mod lists;
mod lockout;
mod names;
mod options;
mod rule;
mod rule_list;
mod rules;
mod scope;

use std::time::Duration;

use anyhow::Result;
use pve::api;
use tfplugin::{Apply, Attr, Diagnostic, Plan, Provider, Value};

use crate::proxmox::Proxmox;
use crate::proxmox::object::Object;
use crate::proxmox::object::binding::trimmed_text;
use crate::proxmox::object::succession::{Dependent, Link};
use crate::proxmox::object::text::{not_ending_in, not_zero, one_line};
use lists::Part;

/// All of the cluster's firewall is one file, so parallel resources queue for its lock.
const LOCK_PATIENCE: Duration = Duration::from_secs(60);
const LOG_LEVELS: &[&str] = &[
    "emerg", "alert", "crit", "err", "warning", "notice", "info", "debug", "nolog",
];
const POLICIES: &[&str] = &["ACCEPT", "REJECT", "DROP"];

pub fn objects() -> Vec<Object> {
    vec![options::cluster(), options::node()]
}

pub fn register(provider: Provider<Proxmox>) -> Provider<Proxmox> {
    let group = ["proxmox_virtual_environment_cluster_firewall_security_group"];
    let [alias, ipset, options, rules] = ["alias", "ipset", "options", "rules"]
        .map(|name| [format!("proxmox_virtual_environment_firewall_{name}")]);
    provider
        .resource(&group, group::SecurityGroup)
        .list(&group, Part::Groups)
        .resource(
            &alias,
            Dependent::new(alias::Alias, |it| part_of_guest(it, "aliases/")),
        )
        .list(&alias, Part::Aliases)
        .resource(
            &ipset,
            Dependent::new(ipset::IpSet, |it| part_of_guest(it, "ipset/")),
        )
        .list(&ipset, Part::IpSets)
        .resource(
            &options,
            Dependent::new(options::GuestOptions, |it| part_of_guest(it, "options")),
        )
        .list(&options, Part::Options)
        .resource(
            &rules,
            Dependent::new(rules::Rules, |it| part_of_guest(it, "rules")),
        )
        .list(&rules, Part::Rules)
}

/// Proxmox deletes a guest's firewall along with it. The object's name, if it has one, completes `part`.
fn part_of_guest(object: &Value, part: &str) -> Vec<Link> {
    let scope::Scope::Guest { id: vmid, .. } = scope::Scope::of(object) else {
        return Vec::new();
    };
    let part = format!("{part}{}", lower_case(object.get("name")));
    vec![Link::Firewall { vmid, part }]
}

fn lower_case(value: &Value) -> Value {
    value.text().trim().to_lowercase().into()
}

/// Proxmox folds these names to lower case when it reads its file back.
fn name_attribute(doc: &'static str, longest: usize) -> Attr {
    Attr::string("name", doc)
        .required()
        .normalized(lower_case)
        .matching(
            "[A-Za-z][A-Za-z0-9_-]+",
            "a letter and then one or more letters, digits, `-` or `_`",
        )
        .validate(move |name| match name.text().len() <= longest {
            true => Ok(()),
            false => Err(format!("must be at most {longest} characters long")),
        })
}

/// A comment ends a line of Proxmox's file, where a second line would read as another entry.
fn comment_attribute(doc: &'static str) -> Attr {
    Attr::string("comment", doc)
        .default("")
        .normalized(trimmed_text)
        .validate(not_zero)
        .validate(one_line)
        .validate(not_ending_in(&[0xA0]))
}

fn may_have_happened(write: &api::Result<()>) -> bool {
    write.as_ref().err().is_none_or(api::Error::is_uncertain)
}

/// Ends a create. Terraform destroys what a failed one returns, so that is only what it made itself.
fn conclude_create(apply: &mut Apply, origin: Origin, outcome: Result<()>) -> Result<()> {
    if outcome.is_ok() || origin == Origin::Made {
        apply.state = apply.planned.clone();
    } else if origin == Origin::Adopted {
        apply.diagnostics.warn(
            "",
            "The firewall keeps what it had",
            "Some of this was there before, so it stays out of the state until an apply succeeds. \
             What has been added to it stays too, and the next apply goes on from there.",
        );
    }
    outcome
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Adopted,
    /// It was not there, and is now or may be.
    Made,
    NotMade,
}

impl Origin {
    fn of(was_there: bool, may_be_written: bool) -> Self {
        match (was_there, may_be_written) {
            (true, _) => Self::Adopted,
            (false, true) => Self::Made,
            (false, false) => Self::NotMade,
        }
    }
}

/// For a type whose id is its name, and which is renamed in place.
fn plan_id_from_name(plan: &mut Plan) {
    if !plan.destroys() && plan.planned["name"] != plan.prior["name"] {
        plan.planned.set("id", plan.planned["name"].clone());
    }
}

/// Stops a write that would delete `count` of `what`, which came after the plan was made.
fn refuse_unplanned(owner: &str, what: &str, count: usize) -> Result<(), Diagnostic> {
    let detail = format!(
        "It has {count} {what} that the plan did not see, and this change would delete. Nothing was changed. Plan again, with a refresh."
    );
    let refusal = Diagnostic::error(format!("{owner} has changed since the plan"), detail);
    if count > 0 { Err(refusal) } else { Ok(()) }
}

/// `what` is a sentence on what a create would overwrite.
fn in_the_way(what: &str, import_id: &str) -> Diagnostic {
    Diagnostic::error(
        "Existing firewall entries are in the way",
        format!(
            "{what} To take over what is there, and see in a plan what would change, import it:\n\n  \
             terraform import <address> {import_id}"
        ),
    )
}
