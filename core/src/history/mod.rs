//! The record of what each GPU did: what is stored, how it is gathered, and what is read from it.
//!
//! The [`Recorder`] turns samples into [`Entry`]s, which are stored as [`Line`]s in [`files`]. A [`Record`] takes the
//! lines back in, and gives the [`History`] of a range.

mod entry;
pub mod files;
mod line;
mod offered;
mod record;
mod recorder;
mod spans;
#[cfg(test)]
mod tests;

use jiff::Timestamp;

pub use self::entry::{Entry, RecordedGpu, Usage};
pub use self::line::{Line, Lines, MAX_LINE_BYTES};
pub use self::offered::{OfferedCounter, OfferedTime, RecentSeconds};
pub use self::record::Record;
pub use self::recorder::{Recorder, Sample, Save};
pub use self::spans::{GpuHistory, History, Span, State};

/// A moment, in milliseconds since 1970 UTC, or a length of time.
pub type Millis = i64;

pub const SECOND: Millis = 1000;
pub const MINUTE: Millis = 60 * SECOND;
pub const HOUR: Millis = 60 * MINUTE;
pub const DAY: Millis = 24 * HOUR;

pub fn timestamp(moment: Millis) -> Timestamp {
    Timestamp::from_millisecond(moment).unwrap_or_default()
}

pub fn seconds(length: Millis) -> f64 {
    length as f64 / SECOND as f64
}
