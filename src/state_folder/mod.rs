//! The state folder on the disk. Every call here may block.

mod error;
mod folder;
pub mod history;
pub mod local_socket;
pub mod pauses;
mod run_lock;
mod space;
mod state_file;
#[cfg(test)]
mod tests;

pub use self::error::StateError;
pub use self::folder::Folder;
pub use self::run_lock::{COMMAND_PATIENCE, CommandLock, RunLock};
pub use self::space::Space;
pub use self::state_file::StateWriter;
