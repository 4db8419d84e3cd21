//! Processes, files, clocks and power: all that is particular to Linux.

pub mod clock;
pub mod ffi;
pub mod files;
pub mod host;
pub mod power;
pub mod process;
