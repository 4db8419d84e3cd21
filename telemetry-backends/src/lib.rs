//! GPU readings behind one small, blocking trait, and the JSON lines that carry them out of a child process.

mod backend;
mod background;
mod card;
mod clock;
mod ffi;
pub mod lines;
mod nvidia;
mod nvidia_smi;
mod nvml;
mod pci;
mod plausible;
mod probe;
mod reading;
mod rocm_smi;
mod serve;
mod sysfs;
#[cfg(test)]
mod tests;

pub use backend::{Backend, Settings};
pub use card::{Card, Form};
pub use ffi::parent_death::die_with_parent;
pub use pci::PciAddress;
pub use probe::{ErrorKind, GpuProbe, ProbeError, Task};
pub use reading::{Field, GpuProcess, Reading, Throttle};
pub use serve::serve;
