//! The history for programs and spreadsheets. Months of it are tens of megabytes, so it is written as it is made.

use std::io::{self, Write};

use crate::sheets::formula::as_text;
use meris_core::history::{History, seconds, timestamp};

const COLUMNS: [&str; 9] =
    ["gpu", "from", "to", "state", "reason", "detail", "peak_utilization_percent", "peak_memory_bytes", "seconds"];

/// A history's texts hold nothing that a terminal obeys, so they need no more escapes than JSON's own.
pub fn write_json(mut out: impl Write, history: &History) -> io::Result<()> {
    serde_json::to_writer_pretty(&mut out, history)?;
    writeln!(out)
}

pub fn write_csv(out: impl Write, history: &History) -> io::Result<()> {
    let mut sheet = csv::Writer::from_writer(out);
    sheet.write_record(COLUMNS).map_err(cause)?;
    for gpu in &history.gpus {
        for span in &gpu.spans {
            let row = [
                as_text(&gpu.id).into_owned(),
                timestamp(span.from).to_string(),
                timestamp(span.to).to_string(),
                span.state.name().to_owned(),
                as_text(span.reason.as_deref().unwrap_or_default()).into_owned(),
                as_text(span.detail.as_deref().unwrap_or_default()).into_owned(),
                span.peak_utilization_percent.map(|percent| percent.to_string()).unwrap_or_default(),
                span.peak_memory_bytes.map(|bytes| bytes.to_string()).unwrap_or_default(),
                seconds(span.length()).to_string(),
            ];
            sheet.write_record(row).map_err(cause)?;
        }
    }
    sheet.flush()
}

/// The crate's own conversion hides the error's kind, by which a closed pipe is known.
fn cause(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(cause) => io::Error::new(cause.kind(), error),
        _ => error.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use meris_core::history::{Entry, Line, Record};
    use meris_core::status::GpuState;

    #[test]
    fn text_from_outside_stays_text_in_a_spreadsheet() {
        let detail = Some("=HYPERLINK(\"x\"), \x1b[2J".into());
        let entry = Entry { from: 0, to: 1500, state: GpuState::Busy, detail, ..Entry::default() };
        let mut record = Record::between(0, 1500);
        record.add(Line::Entry("@GPU", entry));
        let mut sheet = Vec::new();
        write_csv(&mut sheet, &record.history()).unwrap();
        let row = r#"'@GPU,1970-01-01T00:00:00Z,1970-01-01T00:00:01.5Z,busy,,"'=HYPERLINK(""x""),  [2J",,,1.5"#;
        assert_eq!(String::from_utf8(sheet).unwrap().lines().nth(1), Some(row));
    }
}
