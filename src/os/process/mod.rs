//! Processes: our children, which are the backends' and the owner's check, and the rest of the host's.

mod alarm;
mod backends;
mod check;
mod child;
mod group;
pub mod launch;
pub mod lock_holder;
pub mod scan;

pub use alarm::Alarm;
pub use backends::Backends;
pub use check::run_check;
