//! Reads what can be read of the record, one line at a time.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};

use super::{HISTORY, Listing, open_to_read};
use crate::state_folder::{Folder, StateError};
use meris_core::history::files::{CURRENT, MAX_RECORD_BYTES};
use meris_core::history::{Line, MAX_LINE_BYTES, Millis, OfferedCounter, OfferedTime, Record};
use meris_core::text::printable;

/// Adds the stored lines to `record`, and gives a warning for each file in its range that can't be read whole.
pub fn read(folder: &Folder, record: &mut Record) -> Result<Vec<String>, StateError> {
    let listing = Listing::of(folder).map_err(folder.failed("read", HISTORY))?;
    let (from, to) = record.range();
    // This one is opened first. Were it last, the agent could move its entries to a file that has been read already.
    let current = open_to_read(folder, CURRENT);

    let mut warnings = Vec::new();
    for name in listing.of_another_version {
        warnings.push(format!("{} is left out, as a newer meris-agent wrote it", shown(folder, &name)));
    }
    for (day, _) in listing.days.into_iter().filter(|(day, _)| day.start < to) {
        let name = day.to_string();
        let file = open_to_read(folder, &name);
        if day.end() <= from {
            // Damage there changes nothing in the range.
            let _ = file.and_then(|file| read_earlier_gpus(file, record));
        } else {
            let damaged = file.and_then(|file| read_lines(file, |line| record.add(line)));
            warnings.extend(warning(&shown(folder, &name), damaged));
        }
    }
    let damaged = current.and_then(|file| read_lines(file, |line| record.add(line)));
    warnings.extend(warning(&shown(folder, CURRENT), damaged));
    Ok(warnings)
}

/// The time on offer in the week before `moment`, as far as the record can be read.
pub fn count_offered(folder: &Folder, moment: Millis) -> OfferedTime {
    let mut counter = OfferedCounter::of_the_week_before(moment);
    let mut days = Listing::of(folder).unwrap_or_default().days;
    days.retain(|(day, _)| counter.from < day.end() && day.start < counter.to);
    for name in days.iter().map(|(day, _)| day.to_string()).chain([CURRENT.to_owned()]) {
        let _ = open_to_read(folder, &name).and_then(|file| read_lines(file, |line| counter.add(line)));
    }
    counter.time
}

fn warning(file: &str, damaged_lines: io::Result<usize>) -> Option<String> {
    match damaged_lines {
        Ok(0) => None,
        Ok(count) => Some(format!("{file} is damaged in {count} of its lines, whose time is shown as stopped")),
        // It has expired since it was listed, or isn't written yet.
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some(format!("cannot read {file}, whose time is shown as stopped: {error}")),
    }
}

fn shown(folder: &Folder, name: &str) -> String {
    folder.path().join(HISTORY).join(printable(name)).display().to_string()
}

/// Gives the number of damaged lines.
pub fn read_lines(input: impl Read, mut take: impl FnMut(Line)) -> io::Result<usize> {
    let mut damaged = 0;
    split_lines(input, |bytes| match Line::parse(bytes) {
        Some(line) => take(line),
        None => damaged += 1,
    })?;
    Ok(damaged)
}

fn read_earlier_gpus(file: File, record: &mut Record) -> io::Result<()> {
    split_lines(file, |bytes| {
        if Line::is_about_a_gpu(bytes)
            && let Some(Line::Gpu(gpu)) = Line::parse(bytes)
        {
            record.add_earlier(gpu);
        }
    })
}

/// It holds one line at a time, and cuts a line that is too long into pieces.
fn split_lines(input: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    let mut input = BufReader::new(input.take(MAX_RECORD_BYTES));
    let mut line = Vec::new();
    while input.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)? > 0 {
        let content = line.strip_suffix(b"\n").unwrap_or(&line);
        take(content.strip_suffix(b"\r").unwrap_or(content));
        line.clear();
    }
    if input.into_inner().limit() == 0 {
        return Err(io::Error::other(format!("it is over the limit of {} MiB", MAX_RECORD_BYTES >> 20)));
    }
    Ok(())
}
