//! What there is to say about an object, as plain data.

use anyhow::Result;
use pve::api::{Options, Phrase, Request};
use serde_json::Value as Json;
use tfplugin::{Attr, Diagnostic, Diagnostics, Value};

use super::Hooks;
use super::succession::{Link, Parent};
use super::tenants::FindTenants;
use crate::proxmox::checks::{Needs, Supply};

/// A type's names, without their prefixes.
#[derive(Clone, Copy)]
pub enum Names {
    /// `proxmox_…` and `proxmox_virtual_environment_…`.
    Both(&'static str),
    /// Only the latter.
    Long(&'static str),
    /// Only the former.
    Short(&'static str),
}

impl Names {
    pub fn all(self) -> Vec<String> {
        match self {
            Self::Both(name) => [Self::Short(name).all(), Self::Long(name).all()].concat(),
            Self::Short(name) => vec![format!("proxmox_{name}")],
            Self::Long(name) => vec![format!("proxmox_virtual_environment_{name}")],
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Create {
    /// A POST to the parent path, with the last segment as a parameter.
    InParent,
    /// A POST to the parent path. Proxmox derives the last segment, as [`Hooks::derive_name`] does.
    Derived,
    /// A POST to its own path.
    InPlace,
    /// It is always there, so creating is updating.
    Singleton,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// Sends the options that differ from the server's, and names removed ones in `delete`.
    Changes,
    /// Sends the options that differ, and removed ones as empty text.
    Blanks,
    /// Sends every option, and leaves removed ones out.
    Whole,
    /// Sends every option, removed ones as empty text, and needs no leave to read.
    Unread,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Destroy {
    Delete,
    /// Only the state forgets it.
    Keep,
    /// Removes the options that the state holds, so that Proxmox's defaults apply.
    Reset,
}

/// The facts that this process has cached, and a write makes untrue.
#[derive(Clone, Copy)]
pub enum Outdates {
    Nothing,
    /// Privileges, nodes, storages and bridges.
    Lists,
    Pools,
    /// The write is only staged, and is noted as this configuration's.
    Sdn,
}

/// A data source that gives the names of all such objects.
#[derive(Clone, Copy)]
pub struct Plural {
    /// Without its prefixes.
    pub name: &'static str,
    pub doc: &'static str,
    /// The set that holds the names.
    pub attribute: &'static str,
    /// An attribute of the object, by which Proxmox can narrow the list.
    pub filter: Option<&'static str>,
}

/// Major and minor.
pub type Release = (u32, u32);

/// A path, in which `{attribute}` stands for its value, and a privilege there.
type Privilege = (&'static str, &'static str);

/// Each function is given the object as planned or stored, in which any value may be unknown.
#[derive(Clone, Copy)]
pub struct Object {
    pub names: Names,
    /// Where it is read, updated and deleted. The placeholders are its identity. One that Proxmox
    /// has another name for is written `{attribute=parameter}`.
    pub path: &'static str,
    pub doc: &'static str,
    pub attributes: fn() -> Vec<Attr>,
    /// Whether the type is SDKv2 in bpg.
    pub legacy: bool,
    /// The template of `id`, where that is not just the identity.
    pub id: Option<&'static str>,
    /// Where its parents are listed, by their `id`, if not above it.
    pub parents_at: Option<&'static str>,
    /// Describes the import id, where its placeholders would not.
    pub import_id: Option<&'static str>,
    /// Its `type`, among the objects that share its path.
    pub subtype: Option<&'static str>,
    /// Proxmox's name for the subtype.
    pub subtype_key: &'static str,

    pub create: Create,
    pub update: Update,
    pub is_updated_by_post: bool,
    pub destroy: Destroy,
    /// The flags of a delete: each attribute, with its parameter.
    pub destroy_with: &'static [(&'static str, &'static str)],
    /// The read, given the segments of the path.
    pub get: fn(Vec<String>) -> Request,
    /// Given the state.
    pub warn_at_destroy: fn(&Value) -> Option<Diagnostic>,
    /// The error that proves the object absent. Nothing else does.
    pub gone: Option<Phrase<'static>>,
    /// Whether a reply shows an object that has been deleted, and that Proxmox has yet to remove.
    pub is_on_its_way_out: fn(&Json) -> bool,
    /// For an object that Proxmox would delete while it is in use.
    pub tenants: Option<FindTenants>,
    /// Whether its tenants lose their data with it, so that they stop its replacement too.
    pub holds_data: bool,
    /// Whether the last segment of the path goes as a parameter instead.
    pub is_named_by_parameter: bool,
    /// Whether an update can carry the digest of what was read.
    pub takes_digest: bool,
    pub writes_in_tasks: bool,
    /// Whether a write waits for SDN to be applied. The attributes `state` and `pending` say so.
    pub is_staged: bool,
    /// Options that an update must carry although they are unchanged.
    pub always: &'static [&'static str],
    /// Options that are arrays: one item a line in `Options`, a repeated parameter when sent.
    /// `delete` may be one.
    pub arrays: &'static [&'static str],
    /// Whether every attribute is [`partial`](super::binding::Bind::partial).
    pub partial: bool,
    pub outdates: Outdates,
    /// What it stands for that Proxmox deletes along with a parent.
    pub links: fn(&Value) -> Vec<Link>,
    /// The attributes that become unknown when such a parent is replaced, so that it is written again.
    pub renewed: &'static [&'static str],
    /// For an object that takes others along when it is deleted, given its import id.
    pub as_parent: fn(String) -> Option<Parent>,

    pub read_with: Option<Privilege>,
    /// Whether Proxmox answers a read in part without `read_with`, and does not say so.
    pub is_silently_cut: bool,
    pub write_with: Option<Privilege>,
    /// Where a create needs another privilege than an update.
    pub create_with: Option<Privilege>,
    /// What else a create or update needs. Nodes in `node_name` and `nodes` are checked anyway.
    pub needs: fn(&Value, &mut Needs),
    /// For the reference: what `needs` cannot tell without a real object. It completes "It needs …".
    pub needs_in_words: &'static str,
    /// What other resources of the run may count on, given the object's name.
    pub supplies: Option<fn(&str) -> Supply<'_>>,
    /// What this release of Proxmox cannot do, of a create or update.
    pub unavailable: Option<fn(&Value, Release) -> Option<Diagnostic>>,
    /// Checks across attributes.
    pub validate: fn(&Value, &mut Diagnostics),
    /// Refuses an import id before it is looked at.
    pub check_import_id: fn(&str) -> Result<()>,
    /// The import id of another provider's resource that may be `moved` to this type.
    pub heir_to: fn(&tfplugin::Moved) -> Option<&str>,

    /// The options in a reply, under the names by which they are written.
    pub options: fn(&Json) -> Options,
    /// Corrects what was read, given what was stored, where Proxmox reports less than it holds.
    pub reconcile: fn(&mut Value, &Value),
    /// The column of the parent path that names it, where that is not the path's own word.
    pub listed_as: Option<&'static str>,
    /// Whether a row of the parent path is one that a resource could manage.
    pub is_listed: fn(&Json) -> bool,
    pub data_source: bool,
    pub plural: Option<Plural>,
    /// For what takes further requests.
    pub hooks: &'static dyn Hooks,
}

impl Object {
    /// The defaults, to complete with struct update syntax.
    pub fn new(
        names: Names,
        path: &'static str,
        doc: &'static str,
        attributes: fn() -> Vec<Attr>,
    ) -> Self {
        Self {
            names,
            path,
            doc,
            attributes,
            legacy: false,
            id: None,
            parents_at: None,
            import_id: None,
            subtype: None,
            subtype_key: "type",
            create: if path.ends_with('}') {
                Create::InParent
            } else {
                Create::Singleton
            },
            update: Update::Changes,
            is_updated_by_post: false,
            destroy: Destroy::Delete,
            destroy_with: &[],
            get: Request::get,
            gone: None,
            is_on_its_way_out: |_| false,
            tenants: None,
            holds_data: false,
            is_named_by_parameter: false,
            takes_digest: false,
            writes_in_tasks: false,
            is_staged: false,
            always: &[],
            arrays: &[],
            partial: false,
            outdates: Outdates::Nothing,
            warn_at_destroy: |_| None,
            links: |_| Vec::new(),
            renewed: &[],
            as_parent: |_| None,
            read_with: None,
            is_silently_cut: false,
            write_with: None,
            create_with: None,
            needs: |_, _| {},
            needs_in_words: "",
            supplies: None,
            unavailable: None,
            validate: |_, _| {},
            check_import_id: |_| Ok(()),
            heir_to: |_| None,
            options: Options::from_reply,
            reconcile: |_, _| {},
            listed_as: None,
            is_listed: |_| true,
            data_source: false,
            plural: None,
            hooks: &(),
        }
    }
}
