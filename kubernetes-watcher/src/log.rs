//! The container's log. The runtime adds the time to each line.

use std::io::Write;

pub fn line(text: &str) {
    // A log that can't be written is no reason to stop.
    let _ = writeln!(std::io::stderr(), "{text}");
}

/// Logs a line only if it differs from the one before, so that a retry loop doesn't flood the log.
#[derive(Default)]
pub struct ChangeLog {
    last: String,
}

impl ChangeLog {
    pub fn line(&mut self, text: String) {
        if text != self.last {
            line(&text);
            self.last = text;
        }
    }
}
