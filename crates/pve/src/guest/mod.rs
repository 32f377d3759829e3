//! VMs and containers: their addresses, finding them, and their power.

mod address;
mod locate;
mod power;

pub use address::{Guest, Kind};
pub use locate::{Found, Lookup};
pub use power::Stop;
