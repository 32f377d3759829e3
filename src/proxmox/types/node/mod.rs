//! A node's own settings.

mod settings;

pub use settings::objects;
