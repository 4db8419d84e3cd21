//! From codes to tokens. All of it is pure but `exchange`.

mod code;
pub mod exchange;
pub mod pool;
pub mod reply;
pub mod sheet;

pub use code::{Code, CodeHash};
