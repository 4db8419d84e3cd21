//! From readings to `hello` and `status`, and the rule for `busy`. Pure.

mod history;
mod summary;

pub use history::{BusyRule, History, Verdict};
pub use summary::{hello_gpu, status};
