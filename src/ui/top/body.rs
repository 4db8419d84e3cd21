//! The part of the live view that scrolls. Only the rows in view are drawn, so 500 hosts cost little more than 5.

use std::time::Duration;

use ratatui::text::Line;

use super::gpu_rows::{self, BLOCK_LINES, GpuRows};
use super::host_rows::{self, Columns};
use super::model::{Detail, Host, Model};
use super::view::Size;
use meris_core::status::GpuReport;

const TALLEST_CHART: usize = 6;
/// Where charts must be scrolled through anyway.
const SCROLLED_CHART: usize = 2;

pub struct Body<'a> {
    pub detail: Detail,
    chart_height: usize,
    host_columns: Columns,
    /// Each with its host's position in the model.
    rows: Vec<(usize, Row<'a>)>,
    pub width: usize,
    /// The column titles apart.
    pub height: usize,
}

enum Row<'a> {
    Text(Line<'static>),
    Heading(&'a Host),
    HeadingWithProblem(&'a Host),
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
        if body.rows.is_empty() {
            body.rows.push((0, Row::Text("No host has a problem.".into())));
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
                rows.extend(host_rows::problem_lines(host, self.width).into_iter().map(Row::Text));
                for (number, gpu) in host.gpus().enumerate() {
                    if number > 0 {
                        rows.push(Row::Text(Line::default()));
                    }
                    rows.push(Row::GpuBlock(host, gpu));
                }
            }
        }
        self.rows.extend(rows.into_iter().map(|row| (position, row)));
    }

    /// Called while the charts have no height yet.
    fn tallest_chart_that_fits(&self) -> usize {
        let blocks = self.rows.iter().filter(|(_, row)| matches!(row, Row::GpuBlock(..))).count();
        match self.height.saturating_sub(self.total_lines()) / blocks.max(1) {
            0 => SCROLLED_CHART,
            spare => spare.min(TALLEST_CHART),
        }
    }

    fn height_of(&self, row: &Row) -> usize {
        if matches!(row, Row::GpuBlock(..)) { BLOCK_LINES + self.chart_height } else { 1 }
    }

    fn total_lines(&self) -> usize {
        self.rows.iter().map(|(_, row)| self.height_of(row)).sum()
    }

    pub fn last_scroll(&self) -> usize {
        self.total_lines().saturating_sub(self.height)
    }

    pub fn host_at(&self, line: usize) -> usize {
        let mut end = 0;
        for (host, row) in &self.rows {
            end += self.height_of(row);
            if end > line {
                return *host;
            }
        }
        0
    }

    pub fn start_of(&self, wanted: usize) -> usize {
        self.rows.iter().take_while(|(host, _)| *host < wanted).map(|(_, row)| self.height_of(row)).sum()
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
        for (_, row) in &self.rows {
            if lines.len() >= self.height {
                break;
            }
            let height = self.height_of(row);
            if to_skip < height {
                lines.extend(self.draw(row, now).into_iter().skip(to_skip));
            }
            to_skip = to_skip.saturating_sub(height);
        }
        lines.resize(self.height, Line::default());
        lines
    }

    fn draw(&self, row: &Row, now: Duration) -> Vec<Line<'static>> {
        let width = self.width;
        match row {
            Row::Text(line) => vec![line.clone()],
            Row::Heading(host) => vec![host_rows::heading(host, width)],
            Row::HeadingWithProblem(host) => vec![host_rows::heading_with_problem(host, width)],
            Row::HostLine(host) => vec![self.host_columns.line(host)],
            Row::GpuLine(host, gpu) => vec![GpuRows { host, gpu, now, width }.line()],
            Row::GpuBlock(host, gpu) => GpuRows { host, gpu, now, width }.block(self.chart_height),
        }
    }
}
