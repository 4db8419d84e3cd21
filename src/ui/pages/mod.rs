//! The commands that print once and end.

pub mod fleet;
pub mod gpus;
pub mod history;
mod page;
pub mod status;
pub mod table;
#[cfg(test)]
mod tests;

pub use self::page::{Layout, Page};
