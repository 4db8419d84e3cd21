//! Child processes: the backends' and the owner's check.

mod alarm;
mod backends;
mod check;
mod child;
mod group;
pub mod launch;
pub mod lock_holder;

pub use alarm::Alarm;
pub use backends::Backends;
pub use check::run_check;
