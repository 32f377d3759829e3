//! A resource made from plain data, for an object that is one flat set of options in Proxmox.
//!
//! ```text
//! Crud {
//!     path: |group| segments("access/groups/{group_id}", group),
//!     id: |group| fill("{group_id}", group),
//!     import: |id| parse("{group_id}", id),
//!     create: Create::InParent("groupid"),
//!     gone: Some(Phrase::NoSuchGroupOrRole),
//!     needs: |_, needs| needs.privilege("group_id", "/access/groups", "Group.Allocate"),
//!     ..Crud::new(schema)
//! }
//! ```
//!
//! Attributes with a binding are read and written; the others keep what the state has. A type
//! that needs more implements `Resource` itself and calls its `Crud` for the plain part.

pub mod binding;
mod lifecycle;
pub mod section;
mod template;
pub mod text;

use anyhow::{Result, bail};
use pve::api::{Options, Phrase};
use serde_json::Value as Json;
use tfplugin::{Diagnostic, Diagnostics, Schema, Value};

use crate::proxmox::checks::Needs;

pub use template::{fill, parse, segments};

#[derive(Clone, Copy)]
pub enum Create {
    /// It is always there, so creating is updating.
    Singleton,
    /// A POST to the parent path, with the last segment as this parameter.
    InParent(&'static str),
    /// A POST to its own path.
    InPlace,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Update {
    /// Sends the options that differ from the server's, and names removed ones in `delete`.
    Changes,
    /// Sends every option, and leaves removed ones out.
    Whole,
    /// Sends the options that differ, and removed ones as empty text.
    Blanks,
}

#[derive(Clone, Copy)]
pub enum Destroy {
    Delete,
    /// Only the state forgets it.
    Keep,
    /// Removes the options that the state holds, so that Proxmox's defaults apply.
    Reset,
}

/// Major and minor.
pub type Release = (u32, u32);

/// Each function is given the object as planned or stored.
pub struct Crud {
    pub schema: Schema,
    /// Where the object is read, updated and deleted.
    pub path: fn(&Value) -> Vec<String>,
    pub id: fn(&Value) -> String,
    /// The attributes that `path` needs, from an import id.
    pub import: fn(&str) -> Result<Value>,
    pub create: Create,
    pub update: Update,
    pub destroy: Destroy,
    /// The error that proves the object absent. Nothing else does.
    pub gone: Option<Phrase<'static>>,
    /// What a create or update needs. Not called while the path has unknown parts.
    /// A `node_name` is checked anyway.
    pub needs: fn(&Value, &mut Needs),
    /// What this release of Proxmox cannot do, of a create or update.
    pub unavailable: Option<fn(&Value, Release) -> Option<Diagnostic>>,
    /// The path and privilege without which Proxmox answers a read in part, and does not say so.
    pub visible_with: Option<(&'static str, &'static str)>,
    /// Checks across attributes. Any value may be unknown.
    pub validate: fn(&Value, &mut Diagnostics),
    /// The options in a reply, under the names by which they are written.
    pub options: fn(&Json) -> Options,

    /// Corrects what was read, given what was stored, where Proxmox reports less than it holds.
    pub reconcile: fn(&mut Value, &Value),
    /// Options that an update must carry although they are unchanged.
    pub always: &'static [&'static str],
    /// Options that are arrays: one item a line in `Options`, a repeated parameter when sent.
    pub arrays: &'static [&'static str],
    /// Whether an attribute that is null leaves the server's value alone, and does not read it.
    pub partial: bool,
}

impl Crud {
    /// The defaults, to complete with struct update syntax; `path` and `id` must be given.
    pub fn new(schema: Schema) -> Self {
        Self {
            schema,
            path: |_| vec![String::new()],
            id: |_| String::new(),
            import: |_| bail!("this type cannot be imported"),
            create: Create::Singleton,
            update: Update::Changes,
            destroy: Destroy::Delete,
            gone: None,
            needs: |_, _| {},
            validate: |_, _| {},
            options: Options::from_reply,

            unavailable: None,
            visible_with: None,
            reconcile: |_, _| {},
            always: &[],
            arrays: &[],
            partial: false,
        }
    }
}
