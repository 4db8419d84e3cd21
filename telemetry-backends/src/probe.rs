//! What every backend offers.

use crate::lines::{Answer, Op};
use crate::{Description, ProbeError, Reading};

/// One GPU's `describe` or `read`, which may run on any thread.
pub type Task = Box<dyn FnOnce() -> Result<Answer, ProbeError> + Send>;

/// A source of GPU readings. Any call may block for ever or crash, so the agent makes them in a child process.
///
/// A key is the backend's own name for a GPU. `list` comes first; `describe` and `read` follow in any order, and a
/// key means the same GPU in every process that returns the same list.
pub trait GpuProbe {
    /// The keys of the GPUs that are there now, found without opening a GPU.
    fn list(&mut self) -> Result<Vec<String>, ProbeError>;
    /// What does not change about one GPU.
    fn describe(&mut self, key: &str) -> Result<Description, ProbeError>;
    /// One GPU's present state. A sleeping GPU is not woken.
    fn read(&mut self, key: &str) -> Result<Reading, ProbeError>;
    /// The same work as a task that may run beside those of other GPUs. `None` if the GPUs must take turns.
    fn task(&mut self, _op: Op, _key: &str) -> Option<Task> {
        None
    }
}
