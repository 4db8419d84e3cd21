//! The record's files: what they are called, and when they go.
//!
//! Finished entries are appended to a file for their day in UTC. The unfinished ones are in [`CURRENT`], which is
//! replaced each minute. So a GPU at rest adds one line an hour.

use std::fmt;
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::{DAY, Millis, timestamp};

pub const CURRENT: &str = "current.v1.tsv";
/// The version is in the name, where damage to a file can't reach it.
const ENDING: &str = ".v1.tsv";

/// Past this size, the oldest files go.
pub const MAX_RECORD_BYTES: u64 = 64 << 20;
/// A day goes on in another file past this size, so that the oldest can go even if it is today's.
pub const FULL_FILE_BYTES: u64 = 4 << 20;
/// The record leaves this much of the disk free for the tokens, or a quarter of a smaller disk.
const RESERVE_BYTES: u64 = 8 << 20;
/// A clock that is this far past a file's end of life is more likely wrong than the file that old.
const UNLIKELY_AGE: Millis = 365 * DAY;

/// Such as `2027-03-01.0.v1.tsv`. They sort in the order that they were written in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DayFile {
    /// The day's first moment.
    pub start: Millis,
    pub part: u32,
}

impl DayFile {
    pub fn first_of_day(moment: Millis) -> Self {
        Self { start: moment - moment.rem_euclid(DAY), part: 0 }
    }

    pub fn named(name: &str) -> Option<Self> {
        let (date, part) = name.strip_suffix(ENDING)?.split_once('.')?;
        let midnight = date.parse::<Date>().ok()?.to_zoned_datetime(TimeZone::UTC).ok()?;
        let file = Self { start: midnight.timestamp().as_millisecond(), part: part.parse().ok()? };
        // Dates and numbers have other spellings, under which the file wouldn't be found again.
        Some(file).filter(|file| file.to_string() == name)
    }

    pub fn end(self) -> Millis {
        self.start + DAY
    }
}

impl fmt::Display for DayFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}{ENDING}", timestamp(self.start).strftime("%F"), self.part)
    }
}

/// Whether a file is part of a record, in a version of the format that this program doesn't know.
pub fn is_of_another_version(name: &str) -> bool {
    let version = name.rsplit('.').nth(1).and_then(|version| version.strip_prefix('v'));
    version.is_some_and(|number| number.parse::<u32>().is_ok_and(|number| number != 1))
}

/// How long the record is kept, as of one moment.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub now: Millis,
    pub keep: Duration,
    /// The clock has run evenly for long enough that a wrong one would have been set right.
    pub clock_is_settled: bool,
}

impl Retention {
    /// Those to delete, of `files` with their sizes, which are in order.
    pub fn files_to_delete(self, files: &[(DayFile, u64)]) -> Vec<DayFile> {
        let mut size: u64 = files.iter().map(|(_, bytes)| bytes).sum();
        let mut to_delete = Vec::new();
        for (file, bytes) in files {
            if size > MAX_RECORD_BYTES || self.has_expired(*file) {
                to_delete.push(*file);
                size -= bytes;
            }
        }
        to_delete
    }

    fn has_expired(self, file: DayFile) -> bool {
        let overdue = self.now - self.keep.as_millis() as Millis - file.end();
        overdue >= 0 && (overdue < UNLIKELY_AGE || self.clock_is_settled)
    }
}

pub fn disk_has_room(free_bytes: u64, total_bytes: u64) -> bool {
    free_bytes >= RESERVE_BYTES.min(total_bytes / 4)
}
