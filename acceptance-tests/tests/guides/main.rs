//! The manual: its configurations apply, and its links lead somewhere.

mod links;
mod openings;
mod page;
mod stage;
mod walks;
