//! Loads the settings.
//!
//! `meris_core::config` declares them. `inputs` and `file` are their sources, `values` reads one value, and `layers`
//! merges the sources. `validate` checks what concerns several keys, and `error` words what is wrong.

mod error;
mod file;
mod inputs;
mod layers;
mod locate;
mod nesting;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;
mod validate;
mod values;

pub use self::error::ConfigError;
pub use self::inputs::{Inputs, SYSTEM_STATE_DIR};
pub use self::layers::{Loaded, load};
pub use self::locate::{Location, locate};
pub use self::validate::check_name;
