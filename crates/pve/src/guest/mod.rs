//! VMs and containers: their addresses, finding them, their power, and moving them.

mod address;
mod locate;
mod migration;
mod power;

pub use address::{Guest, Kind};
pub use locate::{Found, Lookup};
pub use migration::{Migration, Obstacles};
pub use power::{HaActivity, Power, Stop};
