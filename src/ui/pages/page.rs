//! Text for a terminal or a pipe.

use std::fmt::Write;

use ratatui::backend::IntoCrossterm;
use ratatui::crossterm::style::ContentStyle;
use ratatui::text::Line;

use crate::ui::{lines, style};

const HANGING_INDENT: usize = 2;

#[derive(Clone, Copy)]
pub struct Layout {
    /// `None` for a pipe. Nothing is then wrapped or cut, so that scripts can search it.
    pub width: Option<usize>,
    pub color: bool,
}

pub struct Page {
    pub layout: Layout,
    /// From now on, a sentence that needs more lines than this is cut.
    pub most_lines: usize,
    lines: Vec<Line<'static>>,
}

impl Page {
    pub fn new(layout: Layout) -> Self {
        Self { layout, most_lines: usize::MAX, lines: Vec::new() }
    }

    pub fn height(&self) -> usize {
        self.lines.len()
    }

    /// One empty line, unless there is one already.
    pub fn gap(&mut self) {
        if self.lines.last().is_some_and(|line| line.width() > 0) {
            self.lines.push(Line::default());
        }
    }

    /// One line, cut if it must be.
    pub fn line(&mut self, line: Line<'static>) {
        self.lines.push(lines::cut(line, self.layout.width.unwrap_or(usize::MAX)));
    }

    /// Wraps, with the later lines indented.
    pub fn paragraph(&mut self, text: impl Into<Line<'static>>) {
        let text = text.into();
        if self.layout.width.is_none_or(|width| text.width() <= width) {
            return self.line(text);
        }
        for (number, line) in self.wrap(text, HANGING_INDENT).into_iter().enumerate() {
            self.line(lines::indent(if number == 0 { 0 } else { HANGING_INDENT }, line));
        }
    }

    /// Wraps `text` in the room to the right of `label`.
    pub fn labelled(&mut self, label: Line<'static>, text: impl Into<Line<'static>>) {
        let indent = label.width();
        let mut start = label;
        for line in self.wrap(text.into(), indent) {
            self.line(lines::join([start, line]));
            start = lines::spaces(indent).into();
        }
    }

    fn wrap(&self, text: Line<'static>, indent: usize) -> Vec<Line<'static>> {
        match self.layout.width {
            Some(width) => lines::wrap_within(text, width.saturating_sub(indent), self.most_lines),
            None => vec![text],
        }
    }

    pub fn finish(self) -> String {
        let mut text = String::new();
        for line in &self.lines {
            for span in &line.spans {
                if self.layout.color && span.style != style::PLAIN {
                    let style: ContentStyle = span.style.into_crossterm();
                    let _ = write!(text, "{}", style.apply(&span.content));
                } else {
                    text.push_str(&span.content);
                }
            }
            text.truncate(text.trim_end_matches(' ').len());
            text.push('\n');
        }
        text.trim_end().to_owned()
    }
}
