//! What a backend says about a GPU, as plain data, and the JSON lines that carry it out of a child process.

mod backend;
mod description;
mod error;
pub mod lines;
mod pci;
mod plausible;
mod process;
mod reading;

pub use backend::Backend;
pub use description::{Description, Form};
pub use error::{ErrorKind, ProbeError};
pub use pci::PciAddress;
pub use process::{GpuProcess, ProcessKind};
pub use reading::{Field, Reading, Throttle};
