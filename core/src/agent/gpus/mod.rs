//! Which GPUs exist, their ids and their readings.

mod answers;
mod choice;
mod clean;
mod counters;
pub mod gpu;
mod identity;
pub mod inventory;
mod known;
mod merge;
mod model;
mod needs;
mod order;
mod process_list;
pub mod recent;
pub mod source;
mod xids;

pub use choice::PassedOver;
pub use gpu::Gpu;
pub use inventory::Inventory;
pub use needs::Interest;
pub use process_list::ProcessList;
pub use recent::History;
pub use source::{ChildId, Source};
