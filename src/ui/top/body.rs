//! The part of the live view that scrolls. Only the rows in view are drawn, so 500 hosts cost little more than 5.

use std::time::Duration;

use ratatui::text::Line;

use super::gpu_rows::{self, BLOCK_LINES, GpuRows};
use super::host_rows::{self, Columns};
use super::model::{Detail, Host, Model};
use super::view::Size;
use meris_core::status::{GpuReport, Status};

const TALLEST_CHART: usize = 6;
/// Where charts must be scrolled through anyway.
const SCROLLED_CHART: usize = 2;

pub struct Body<'a> {
    pub detail: Detail,
    chart_height: usize,
    host_columns: Columns,
    rows: Vec<Placed<'a>>,
    pub width: usize,
    /// The column titles apart.
    pub height: usize,
}

struct Placed<'a> {
    row: Row<'a>,
    /// Its host's position in the model.
    host: usize,
    /// For its state or problem. More than one only where the screen has lines to spare.
    text_lines: usize,
}

enum Row<'a> {
    Text(Line<'static>),
    Heading(&'a Host),
    Problem(&'a Host),
    HeadingWithProblem(&'a Host),
    Hint(String),
    HostLine(&'a Host),
    GpuLine(&'a Host, &'a GpuReport),
    GpuBlock(&'a Host, &'a GpuReport),
}

impl<'a> Body<'a> {
    /// Until the user chooses, it has charts if they all fit.
    pub fn new(model: &'a Model, size: Size) -> Self {
        if let Some(detail) = model.detail {
            return Self::with_detail(model, size, detail);
        }
        let charts = Self::with_detail(model, size, Detail::Charts);
        if charts.last_scroll() == 0 { charts } else { Self::with_detail(model, size, Detail::Gpus) }
    }

    fn with_detail(model: &'a Model, size: Size, detail: Detail) -> Self {
        let column_titles = usize::from(detail != Detail::Charts);
        let mut body = Self {
            detail,
            chart_height: 0,
            host_columns: Columns::of(&model.hosts, size.width),
            rows: Vec::new(),
            width: size.width,
            height: size.height.saturating_sub(column_titles),
        };
        for (position, host) in model.hosts.iter().enumerate() {
            if !model.only_problems || host.problem().is_some() {
                body.add_host(position, host);
            }
        }
        // In a fleet, each busy host would repeat them.
        if let [host] = model.hosts.as_slice()
            && !body.rows.is_empty()
        {
            let hints = host.status().map(Status::hints).unwrap_or_default();
            body.rows.extend(hints.into_iter().map(|hint| Placed { row: Row::Hint(hint), host: 0, text_lines: 1 }));
        }
        if body.rows.is_empty() {
            body.rows.push(Placed { row: Row::Text("No host has a problem.".into()), host: 0, text_lines: 1 });
        }
        body.chart_height = body.tallest_chart_that_fits();
        body
    }

    fn add_host(&mut self, position: usize, host: &'a Host) {
        let mut rows = Vec::new();
        match self.detail {
            Detail::Hosts => rows.push(Row::HostLine(host)),
            Detail::Gpus => {
                rows.push(Row::HeadingWithProblem(host));
                rows.extend(host.gpus().map(|gpu| Row::GpuLine(host, gpu)));
            }
            Detail::Charts => {
                if !self.rows.is_empty() {
                    rows.push(Row::Text(Line::default()));
                }
                rows.push(Row::Heading(host));
                if host.problem().is_some() {
                    rows.push(Row::Problem(host));
                }
                for (number, gpu) in host.gpus().enumerate() {
                    if number > 0 {
                        rows.push(Row::Text(Line::default()));
                    }
                    rows.push(Row::GpuBlock(host, gpu));
                }
            }
        }
        self.rows.extend(rows.into_iter().map(|row| Placed { row, host: position, text_lines: 1 }));
    }

    /// Gives the lines that the screen has left to the reasons that are cut, from the top. Charts get what remains.
    pub fn use_spare_lines(&mut self, now: Duration) {
        if self.last_scroll() > 0 {
            return;
        }
        self.chart_height = 1;
        let mut spare = self.height.saturating_sub(self.total_lines());
        for position in 0..self.rows.len() {
            let text_lines = self.draw_text(&self.rows[position].row, now, 1 + spare).len();
            self.rows[position].text_lines = text_lines;
            spare -= text_lines - 1;
        }
        self.chart_height = 0;
        self.chart_height = self.tallest_chart_that_fits();
    }

    /// Called while the charts have no height yet.
    fn tallest_chart_that_fits(&self) -> usize {
        let blocks = self.rows.iter().filter(|placed| matches!(placed.row, Row::GpuBlock(..))).count();
        match self.height.saturating_sub(self.total_lines()) / blocks.max(1) {
            0 => SCROLLED_CHART,
            spare => spare.min(TALLEST_CHART),
        }
    }

    fn height_of(&self, placed: &Placed) -> usize {
        let other_lines = if matches!(placed.row, Row::GpuBlock(..)) { BLOCK_LINES + self.chart_height } else { 0 };
        placed.text_lines + other_lines
    }

    fn total_lines(&self) -> usize {
        self.rows.iter().map(|placed| self.height_of(placed)).sum()
    }

    pub fn last_scroll(&self) -> usize {
        self.total_lines().saturating_sub(self.height)
    }

    pub fn host_at(&self, line: usize) -> usize {
        let mut end = 0;
        for placed in &self.rows {
            end += self.height_of(placed);
            if end > line {
                return placed.host;
            }
        }
        0
    }

    pub fn start_of(&self, wanted: usize) -> usize {
        self.rows.iter().take_while(|placed| placed.host < wanted).map(|placed| self.height_of(placed)).sum()
    }

    pub fn titles(&self) -> Option<Line<'static>> {
        match self.detail {
            Detail::Charts => None,
            Detail::Gpus => Some(gpu_rows::titles(self.width)),
            Detail::Hosts => Some(self.host_columns.titles()),
        }
    }

    pub fn visible_lines(&self, scroll: usize, now: Duration) -> Vec<Line<'static>> {
        let mut to_skip = scroll.min(self.last_scroll());
        let mut lines = Vec::new();
        for placed in &self.rows {
            if lines.len() >= self.height {
                break;
            }
            let height = self.height_of(placed);
            if to_skip < height {
                lines.extend(self.draw(placed, now).into_iter().skip(to_skip));
            }
            to_skip = to_skip.saturating_sub(height);
        }
        lines.resize(self.height, Line::default());
        lines
    }

    fn draw(&self, placed: &Placed, now: Duration) -> Vec<Line<'static>> {
        let most_lines = placed.text_lines;
        match placed.row {
            Row::GpuBlock(host, gpu) => {
                GpuRows { host, gpu, now, width: self.width, most_lines }.block(self.chart_height)
            }
            _ => self.draw_text(&placed.row, now, most_lines),
        }
    }

    /// The whole row, but of a block only its state. At least one line.
    fn draw_text(&self, row: &Row, now: Duration, most_lines: usize) -> Vec<Line<'static>> {
        let width = self.width;
        match row {
            Row::Text(line) => vec![line.clone()],
            Row::Heading(host) => vec![host_rows::heading(host, width)],
            Row::Problem(host) => host_rows::problem_lines(host, width, most_lines),
            Row::HeadingWithProblem(host) => host_rows::heading_with_problem(host, width, most_lines),
            Row::Hint(hint) => host_rows::hint_lines(hint, width, most_lines),
            Row::HostLine(host) => self.host_columns.lines(host, width, most_lines),
            Row::GpuLine(host, gpu) => GpuRows { host, gpu, now, width, most_lines }.lines(),
            Row::GpuBlock(host, gpu) => GpuRows { host, gpu, now, width, most_lines }.state_lines(),
        }
    }
}
