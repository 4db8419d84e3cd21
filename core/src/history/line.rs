//! Version 1 of the record's lines. Each stands alone and has a checksum, so damage spoils only the lines that it hits.
//!
//! ```text
//! CRC  gpu    JSON
//! CRC  entry  ID  FROM  TO  STATE  REASON  ARRIVALS  PERCENT  BYTES  JOULES  WHO  DETAIL
//! ```
//!
//! Tabs part the fields, and an empty one is unknown. CRC is the CRC-32 of all after the first tab, in 8 hex digits.

use std::fmt::{Display, Write};
use std::str::FromStr;

use super::{Entry, HOUR, Millis, RecordedGpu, Usage};
use crate::status::GpuState;
use crate::text::on_one_line;

/// Far more than the agent writes, as each text is cut when it is recorded.
pub const MAX_LINE_BYTES: usize = 16 << 10;
/// The start of the year 9999. No date can be shown for much later.
const LAST_MOMENT: Millis = 253_370_764_800_000;

#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Gpu(RecordedGpu),
    Entry(&'a str, Entry),
}

impl<'a> Line<'a> {
    /// `None` for a damaged line.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (checksum, content) = str::from_utf8(bytes).ok()?.split_once('\t')?;
        if u32::from_str_radix(checksum, 16) != Ok(crc32fast::hash(content.as_bytes())) {
            return None;
        }
        match content.split_once('\t')? {
            ("gpu", json) => serde_json::from_str(json).ok().map(Self::Gpu),
            ("entry", fields) => parse_entry(fields),
            _ => None,
        }
    }

    /// Far quicker than parsing, for a reader that wants only the GPUs of a file.
    pub fn is_about_a_gpu(bytes: &[u8]) -> bool {
        bytes.get(8..).is_some_and(|rest| rest.starts_with(b"\tgpu\t"))
    }
}

fn parse_entry(fields: &str) -> Option<Line<'_>> {
    let mut fields = fields.split('\t');
    let id = fields.next()?;
    let from = fields.next()?.parse().ok()?;
    let to = fields.next()?.parse().ok()?;
    let state = state_named(fields.next()?)?;
    let reason = optional(fields.next()?)?;
    let arrivals = fields.next()?.parse().ok()?;
    let usage = Usage {
        peak_utilization_percent: optional(fields.next()?)?,
        peak_memory_bytes: optional(fields.next()?)?,
        joules: optional(fields.next()?)?,
    };
    let who = optional(fields.next()?)?;
    let detail = optional(fields.next()?)?;

    let is_in_time = 0 <= from && from < to && to < LAST_MOMENT && to - from <= HOUR;
    if !is_in_time {
        return None;
    }
    Some(Line::Entry(id, Entry { from, to, state, reason, detail, who, arrivals, usage }))
}

fn state_named(name: &str) -> Option<GpuState> {
    GpuState::ALL.iter().copied().find(|state| state.name() == name)
}

/// `Some(None)` for an empty field, and `None` for one that can't be read.
fn optional<T: FromStr>(field: &str) -> Option<Option<T>> {
    if field.is_empty() { Some(None) } else { field.parse().ok().map(Some) }
}

/// Text that is being put together for a file.
#[derive(Debug, Default)]
pub struct Lines(pub String);

impl Lines {
    pub fn add_gpus(&mut self, gpus: &[RecordedGpu]) {
        for json in gpus.iter().filter_map(|gpu| serde_json::to_string(gpu).ok()) {
            self.add(&["gpu".into(), json]);
        }
    }

    pub fn add_entries<'a>(&mut self, entries: impl IntoIterator<Item = &'a (String, Entry)>) {
        for (id, entry) in entries {
            self.add(&[
                "entry".into(),
                on_one_line(id),
                entry.from.to_string(),
                entry.to.to_string(),
                entry.state.name().into(),
                field(entry.reason.as_ref()),
                entry.arrivals.to_string(),
                field(entry.usage.peak_utilization_percent),
                field(entry.usage.peak_memory_bytes),
                field(entry.usage.joules.map(|joules| format!("{joules:.1}"))),
                field(entry.who.as_ref()),
                field(entry.detail.as_ref()),
            ]);
        }
    }

    fn add(&mut self, fields: &[String]) {
        let content = fields.join("\t");
        let _ = writeln!(self.0, "{:08x}\t{content}", crc32fast::hash(content.as_bytes()));
    }
}

fn field(value: Option<impl Display>) -> String {
    value.map_or(String::new(), |value| on_one_line(&value.to_string()))
}
