//! Loads the settings: their keys in `keys`, their sources in `layers`, and what makes them valid in `rules`.

mod keys;
mod layers;
mod rules;
#[cfg(test)]
mod tests;

pub use self::layers::{ConfigError, Inputs, Loaded, load};
pub use self::rules::check_name;
