//! GPU readings behind one small, blocking trait, served as JSON lines from a child process.

mod backend;
mod background;
mod clock;
mod ffi;
mod nvidia;
mod nvidia_smi;
mod nvml;
mod probe;
mod rocm_smi;
mod serve;
mod sysfs;
#[cfg(test)]
mod tests;
mod worker;

pub use backend::{Settings, open};
pub use ffi::parent_death::die_with_parent;
pub use probe::{GpuProbe, Task};
pub use serve::serve;
pub use telemetry_types::*;
