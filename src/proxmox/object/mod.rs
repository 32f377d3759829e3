//! One declaration for an object that is a flat set of options in Proxmox. Its resource, its data
//! sources, its identity, its list and its conformance test all follow from that.
//!
//! Attributes with a [`binding`] are read and written; the others keep what the state has.

pub mod binding;
mod declaration;
mod hooks;
mod listing;
mod managed;
mod options;
mod requests;
mod resource;
pub mod rows;
pub mod secret;
pub mod section;
mod sources;
mod staging;
pub mod succession;
mod template;
mod tenants;
pub mod text;

use std::sync::Arc;

use tfplugin::Provider;

use super::Proxmox;
pub use declaration::{Create, Destroy, Names, Object, Outdates, Plural, Release, Update};
pub use hooks::Hooks;
pub use managed::Managed;
pub use resource::ResetOnRemoval;
pub use sources::{BlankInSource, NotInSource, output};
pub use staging::Staged;
pub use template::{fill, parse, segments};
pub use tenants::Tenant;

pub fn register(mut provider: Provider<Proxmox>, object: Object) -> Provider<Proxmox> {
    let (object, names) = (Arc::new(Managed::new(object)), object.names.all());
    if object.data_source {
        provider = provider.data_source(&names, sources::One(object.clone()));
    }
    if let Some(plural) = object.plural {
        let names = Names::Both(plural.name).all();
        provider = provider.data_source(&names, sources::Many(object.clone(), plural));
    }
    provider = provider.list(&names, listing::Listing(object.clone()));
    let dependent = succession::Dependent {
        links: object.links,
        renewed: object.renewed,
        resource: resource::Lifecycle(object),
    };
    provider.resource(&names, dependent)
}
