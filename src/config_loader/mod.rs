//! Loads the settings.
//!
//! `keys` lists them. `inputs` and `file` are their sources, `values` reads one value, and `layers` merges the sources.
//! `rules` checks the result, and `error` words what is wrong.

mod error;
mod file;
mod inputs;
mod keys;
mod layers;
mod locate;
mod nesting;
mod rules;
#[cfg(test)]
mod schema;
#[cfg(test)]
mod tests;
mod values;

pub use self::error::ConfigError;
pub use self::inputs::Inputs;
pub use self::layers::{Loaded, load};
pub use self::locate::{Location, locate};
pub use self::rules::check_name;
