//! Shows on stderr how far `enroll` has come.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use crate::cli::output;

const BAR_WIDTH: usize = 30;
const CLEAR_LINE: &str = "\r\x1b[K";

/// A bar on a terminal. In a log, a line for each tenth.
pub struct Progress {
    done: usize,
    total: usize,
    on_terminal: bool,
    last_warning: String,
}

impl Progress {
    pub fn start(total: usize) -> Self {
        let on_terminal = io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|name| name != "dumb");
        let progress = Self { done: 0, total, on_terminal, last_warning: String::new() };
        progress.draw_bar();
        progress
    }

    pub fn advance(&mut self) {
        let tenths_before = self.done * 10 / self.total;
        self.done += 1;
        if !self.on_terminal && self.done * 10 / self.total > tenths_before {
            let _ = writeln!(io::stderr(), "{} of {} done", self.done, self.total);
        }
        self.draw_bar();
    }

    /// The codes in flight tend to fail alike, so a repeat is left out.
    pub fn warn(&mut self, text: impl Display) {
        let text = text.to_string();
        if text == self.last_warning {
            return;
        }
        self.clear();
        output::warn(&text);
        self.last_warning = text;
        self.draw_bar();
    }

    pub fn clear(&self) {
        if self.on_terminal {
            let _ = write!(io::stderr(), "{CLEAR_LINE}");
        }
    }

    fn draw_bar(&self) {
        if self.on_terminal && self.total > 0 {
            let bar = "#".repeat(self.done * BAR_WIDTH / self.total);
            let _ = write!(io::stderr(), "{CLEAR_LINE}[{bar:-<BAR_WIDTH$}] {} of {}", self.done, self.total);
        }
    }
}
