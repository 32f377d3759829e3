//! Values, schemas and the life cycle of a type. No I/O, no wire types and no Proxmox or Consul.

mod attribute;
mod compare;
mod diagnostic;
mod engine;
mod lifecycle;
mod notices;
mod planning;
mod private;
mod schema;
mod validation;
mod value;

pub use attribute::{Attr, Kind, Nesting, Type};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, join_path};
pub use engine::{Engine, Outcome};
pub use lifecycle::{
    Apply, Configure, DataSource, Ephemeral, Plan, Provider, Query, Refresh, Registered, Resource,
};
pub use notices::notify;
pub use planning::{fill_unknowns, plan_attribute};
pub use private::Private;
pub use schema::Schema;
pub use value::Value;
