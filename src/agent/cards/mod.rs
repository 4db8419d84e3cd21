//! Which cards exist, their ids and their readings.

mod answers;
pub mod card;
mod choice;
mod clean;
mod counters;
pub mod history;
mod identity;
pub mod inventory;
mod known;
mod merge;
mod needs;
pub mod source;
mod xids;

pub use card::CardState;
pub use choice::PassedOver;
pub use history::History;
pub use inventory::Inventory;
pub use needs::Interest;
pub use source::{ChildId, Source};
