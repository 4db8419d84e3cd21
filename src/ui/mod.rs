//! What `status`, `gpus`, `fleet`, `top` and the demo show, and how they ask other hosts for it.
//!
//! Everything is drawn from [`meris_core::status::Status`]. Drawing is pure. Only [`client`] and the
//! driver in [`top`] do I/O.

pub mod client;
mod explain;
#[cfg(test)]
mod fixtures;
pub mod lines;
pub mod pages;
pub mod style;
pub mod targets;
pub mod top;
mod totals;
pub mod units;
