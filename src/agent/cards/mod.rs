//! Which cards exist, their ids and their readings.

pub mod card;
mod choice;
mod duty;
pub mod history;
mod identity;
pub mod inventory;
pub mod source;

pub use card::CardState;
pub use choice::PassedOver;
pub use duty::Interest;
pub use history::History;
pub use inventory::Inventory;
pub use source::Source;
