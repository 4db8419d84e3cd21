//! Columns of short cells, then one of sentences.

use ratatui::text::{Line, Span};

use super::page::Page;
use crate::ui::{lines, style};

const GAP: usize = 2;
/// With less room than this, the sentences go under their row.
const NARROWEST_NOTES: usize = 32;
const NOTES_INDENT: usize = 4;

#[derive(Clone, Copy)]
pub enum Column {
    Left(&'static str),
    Right(&'static str),
}

pub struct Table {
    columns: Vec<Column>,
    notes_title: &'static str,
    rows: Vec<Row>,
}

struct Row {
    cells: Vec<Span<'static>>,
    notes: Vec<Line<'static>>,
}

impl Table {
    pub fn new(columns: impl Into<Vec<Column>>, notes_title: &'static str) -> Self {
        Self { columns: columns.into(), notes_title, rows: Vec::new() }
    }

    pub fn row(&mut self, cells: impl Into<Vec<Span<'static>>>, notes: Vec<Line<'static>>) {
        self.rows.push(Row { cells: cells.into(), notes });
    }

    /// Adds nothing if there is no row.
    pub fn add_to(self, page: &mut Page) {
        if self.rows.is_empty() {
            return;
        }
        let page_width = page.layout.width.unwrap_or(usize::MAX);
        let widths = self.widths(page_width);
        let notes_start = widths.iter().sum::<usize>() + GAP * widths.len();
        let widest_note = self.rows.iter().flat_map(|row| &row.notes).map(Line::width).max();
        let room = page_width.saturating_sub(notes_start);
        let notes_fit_beside = widest_note.is_some_and(|widest| room >= widest.min(NARROWEST_NOTES));

        let mut header = self.align(self.titles(), &widths);
        if notes_fit_beside {
            header.push_span(lines::spaces(GAP));
            header.push_span(Span::styled(self.notes_title, style::FAINT));
        }
        page.gap();
        page.line(header);
        for row in &self.rows {
            let mut cell_lines = self.wrap_cells(&row.cells, &widths).into_iter();
            let cells = cell_lines.next().unwrap_or_default();
            let mut notes = row.notes.iter().cloned();
            if notes_fit_beside {
                page.labelled(lines::align_left(cells, notes_start), notes.next().unwrap_or_default());
            } else {
                page.line(cells);
            }
            cell_lines.for_each(|line| page.line(line));
            let indent = if notes_fit_beside { notes_start } else { NOTES_INDENT };
            for note in notes {
                page.labelled(lines::spaces(indent).into(), note);
            }
        }
    }

    fn titles(&self) -> Vec<Line<'static>> {
        let titles = self.columns.iter().map(|(Column::Left(title) | Column::Right(title))| *title);
        titles.map(|title| Span::styled(title, style::FAINT).into()).collect()
    }

    /// Where the cells don't fit, the widest column gives way.
    fn widths(&self, page_width: usize) -> Vec<usize> {
        let mut widths: Vec<usize> = self.titles().iter().map(Line::width).collect();
        for row in &self.rows {
            for (width, cell) in widths.iter_mut().zip(&row.cells) {
                *width = cell.width().max(*width);
            }
        }
        let room = page_width.saturating_sub(GAP * widths.len().saturating_sub(1));
        let excess = widths.iter().sum::<usize>().saturating_sub(room);
        for _ in 0..excess {
            if let Some(widest) = widths.iter_mut().max() {
                *widest -= 1;
            }
        }
        widths
    }

    /// A cell that is too wide for its column goes on in the lines below.
    fn wrap_cells(&self, cells: &[Span<'static>], widths: &[usize]) -> Vec<Line<'static>> {
        let wrapped: Vec<_> =
            cells.iter().zip(widths).map(|(cell, width)| lines::wrap(cell.clone().into(), *width)).collect();
        let height = wrapped.iter().map(Vec::len).max().unwrap_or(0);
        let line = |number: usize| wrapped.iter().map(|cell| cell.get(number).cloned().unwrap_or_default()).collect();
        (0..height).map(|number| self.align(line(number), widths)).collect()
    }

    fn align(&self, cells: Vec<Line<'static>>, widths: &[usize]) -> Line<'static> {
        let mut line = Line::default();
        for (position, cell) in cells.into_iter().enumerate() {
            if position > 0 {
                line.push_span(lines::spaces(GAP));
            }
            line.extend(match self.columns[position] {
                Column::Left(_) => lines::align_left(cell, widths[position]),
                Column::Right(_) => lines::align_right(cell, widths[position]),
            });
        }
        line
    }
}
