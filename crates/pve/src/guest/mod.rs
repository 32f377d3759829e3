//! VMs and containers: their addresses, finding them, their volumes, their power, and moving them.

mod address;
mod holdings;
mod locate;
mod migration;
mod power;

pub use address::{Guest, Kind};
pub use holdings::{Holdings, Reference};
pub use locate::{Found, Lookup};
pub use migration::{Migration, Obstacles};
pub use power::{HaActivity, Power, Stop};
