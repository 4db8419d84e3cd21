//! What `status`, `gpus`, `fleet`, `top` and the demo show, and how they ask other hosts for it.
//!
//! Everything is drawn from [`report`], a lenient reading of the `/status` JSON, as the agent at the other end may be
//! older or newer than this program. Drawing is pure. Only [`client`], [`process_names`] and the driver in [`top`] do I/O.

pub mod client;
mod explain;
#[cfg(test)]
mod fixtures;
mod lines;
pub mod pages;
pub mod process_names;
pub mod report;
mod style;
pub mod targets;
pub mod top;
mod totals;
mod units;
