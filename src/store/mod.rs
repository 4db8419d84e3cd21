//! The state folder on the disk.

mod folder;
mod run_lock;
#[cfg(test)]
mod tests;

pub use self::folder::{Folder, Stamp, StateError};
pub use self::run_lock::{RunLock, RunningAgent};
