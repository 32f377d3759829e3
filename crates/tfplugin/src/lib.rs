//! What any Terraform provider needs: values, schemas, the life cycle of a type, the [`plugin`] that
//! serves it, and its [`reference`](mod@reference) pages. It knows nothing of Proxmox or Consul.

mod attribute;
mod compare;
mod diagnostic;
pub mod driver;
mod engine;
mod environment;
mod identity;
mod lifecycle;
mod notices;
mod planning;
pub mod plugin;
mod private;
mod provider;
pub mod reference;
mod schema;
pub mod template;
mod validation;
mod value;
mod writing;

pub use attribute::{Attr, Kind, Nesting, Type};
pub use diagnostic::{Diagnostic, Diagnostics, Severity, join_path};
pub use engine::{Engine, ListEvent, Outcome, carry_out};
pub use environment::{FromEnvironment, Variables, with_environment};
pub use identity::Identity;
pub use lifecycle::{
    Action, Apply, Configure, DataSource, Ephemeral, List, Listed, Moved, Plan, Progress, Query,
    Refresh, Resource,
};
pub use notices::notify;
pub use planning::{fill_unknowns, plan_attribute};
pub use private::Private;
pub use provider::{Provider, Registered};
pub use schema::Schema;
pub use value::Value;
