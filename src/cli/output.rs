//! Results go to stdout, and complaints to stderr.

use std::fmt::Display;
use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use meris_core::text::on_one_line;
use ratatui::text::Span;
use serde::Serialize;

use crate::observe::logs::stderr_is_the_journal;
use crate::ui::pages::table::{Column, Table};
use crate::ui::pages::{Layout, Page};

const JOURNAL_ERROR: &str = "<3>";
const JOURNAL_WARNING: &str = "<4>";
/// For a terminal that doesn't know its size, like a serial console.
const USUAL_WIDTH: usize = 80;
const BUFFER_BYTES: usize = 64 << 10;

pub fn say(text: impl Display) -> io::Result<()> {
    stream(|out| writeln!(out, "{text}"))
}

/// For output that is too long to put together first.
pub fn stream(write: impl FnOnce(&mut BufWriter<Stdout>) -> io::Result<()>) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(BUFFER_BYTES, io::stdout());
    match write(&mut out).and_then(|()| out.flush()) {
        // A reader that has left, as `head` does, is no failure of ours.
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        result => result,
    }
}

pub fn json(value: &impl Serialize) -> io::Result<()> {
    say(to_json(value)?)
}

pub fn to_json(value: &impl Serialize) -> io::Result<String> {
    Ok(escape_controls(&serde_json::to_string_pretty(value)?))
}

/// JSON lets a string hold some characters that a terminal obeys. Escaped, they mean the same to a program.
fn escape_controls(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character {
            '\u{7f}'..='\u{9f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped += &format!("\\u{:04x}", u32::from(character));
            }
            // A bare carriage return can only be white space between values.
            '\r' => escaped.push(' '),
            _ => escaped.push(character),
        }
    }
    escaped
}

/// `value` for programs, or `text` for people.
pub fn either(as_json: bool, value: &impl Serialize, text: impl Display) -> io::Result<()> {
    if as_json { json(value) } else { say(text) }
}

pub fn complain(text: impl Display) {
    tell(JOURNAL_ERROR, format!("error: {text}"));
}

pub fn warn(text: impl Display) {
    tell(JOURNAL_WARNING, format!("warning: {text}"));
}

/// The journal files a line that has no priority under `info`, where `journalctl -p warning` doesn't show it.
fn tell(priority: &str, text: String) {
    let prefix = if stderr_is_the_journal() { priority } else { "" };
    for line in text.lines() {
        let _ = writeln!(io::stderr(), "{prefix}{line}");
    }
}

/// A table of plain text whose last column has the sentences. On a terminal, long cells are wrapped to its width.
pub fn table<const COLUMNS: usize>(
    header: [&'static str; COLUMNS],
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> String {
    let last = COLUMNS - 1;
    let mut table = Table::new(Vec::from_iter(header[..last].iter().copied().map(Column::Left)), header[last]);
    for row in rows {
        let cells = Vec::from_iter(row[..last].iter().map(|cell| Span::raw(on_one_line(cell))));
        table.row(cells, row[last].lines().map(|line| on_one_line(line).into()).collect());
    }
    let mut page = Page::new(layout());
    table.add_to(&mut page);
    page.finish()
}

/// How text for stdout is laid out.
pub fn layout() -> Layout {
    if !io::stdout().is_terminal() {
        return Layout { width: None, color: false };
    }
    let columns = rustix::termios::tcgetwinsize(io::stdout()).map_or(0, |size| usize::from(size.ws_col));
    let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
    Layout { width: Some(if columns > 0 { columns } else { USUAL_WIDTH }), color: has_screen() && !no_color }
}

/// Whether stdout is a terminal that can be drawn on.
pub fn has_screen() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}
