//! `fleet`: a row for each host, then the totals.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::page::{Layout, Page};
use super::table::Column::{self, Left, Right};
use super::table::Table;
use crate::ui::client::Failure;
use crate::ui::totals::Totals;
use crate::ui::{explain, style, units};
use meris_core::status::Status;
use meris_core::text::printable_up_to;

const COLUMNS: [Column; 8] = [
    Left("HOST"),
    Left("READY"),
    Right("OFFERED"),
    Right("BUSY"),
    Right("WITHHELD"),
    Right("DOWN"),
    Right("HOURS"),
    Left("VERSION"),
];
const HOW_TO_OPEN: &str = "An agent answers other machines only if its metrics.listen allows it, as \"[::]:9477\" does, \
                           and its firewall lets that port through.";

/// A row has little room, and a pipe's table would be as wide as its widest cell.
const MAX_VERSION_CHARS: usize = 32;

pub struct Host {
    pub name: String,
    pub answer: Result<Summary, Failure>,
}

/// All that a row needs of a status.
pub struct Summary {
    is_ready: bool,
    readiness: Span<'static>,
    totals: Totals,
    hours: String,
    version: String,
    problem: Option<String>,
}

impl Host {
    pub fn is_ready(&self) -> bool {
        self.answer.as_ref().is_ok_and(|summary| summary.is_ready)
    }
}

impl Summary {
    pub fn of(status: &Status) -> Self {
        let totals = Totals::of([status]);
        let would_be = format!("({})", units::hours(totals.seconds_dry_run));
        Self {
            is_ready: status.ready,
            readiness: readiness(status),
            totals,
            hours: if status.dry_run { would_be } else { units::hours(totals.seconds_offered) },
            version: printable_up_to(&status.version, MAX_VERSION_CHARS),
            problem: explain::first_problem(status),
        }
    }
}

pub fn render(hosts: &[Host], layout: Layout) -> String {
    let mut table = Table::new(COLUMNS, "PROBLEM");
    for host in hosts {
        match &host.answer {
            Ok(summary) => {
                table.row(cells(&host.name, summary), Vec::from_iter(summary.problem.clone().map(Line::from)))
            }
            Err(failure) => table.row(cells_without_answer(&host.name), vec![failure.to_string().into()]),
        }
    }
    let mut page = Page::new(layout);
    table.add_to(&mut page);
    add_totals(&mut page, hosts);
    page.finish()
}

fn cells(name: &str, summary: &Summary) -> [Span<'static>; 8] {
    let totals = summary.totals;
    [
        name.to_owned().into(),
        summary.readiness.clone(),
        totals.fraction().into(),
        count(totals.busy, style::NOTICE),
        count(totals.withheld, style::WITHHELD),
        count(totals.down, style::BAD),
        summary.hours.clone().into(),
        summary.version.clone().into(),
    ]
}

fn cells_without_answer(name: &str) -> [Span<'static>; 8] {
    let mut cells = COLUMNS.map(|_| Span::styled("?", style::FAINT));
    cells[0] = name.to_owned().into();
    cells[1] = Span::styled("no", style::BAD);
    cells
}

fn readiness(status: &Status) -> Span<'static> {
    if !status.ready {
        return Span::styled("no", style::BAD);
    }
    if status.dry_run || status.is_paused_by_server() {
        return explain::short_verdict(status);
    }
    Span::styled("yes", style::GOOD)
}

fn count(count: usize, style: Style) -> Span<'static> {
    Span::styled(count.to_string(), if count == 0 { style::FAINT } else { style })
}

fn add_totals(page: &mut Page, hosts: &[Host]) {
    let answers: Vec<&Summary> = hosts.iter().filter_map(|host| host.answer.as_ref().ok()).collect();
    let ready = hosts.iter().filter(|host| host.is_ready()).count();
    let silent = hosts.len() - answers.len();
    let mut summary = format!("{ready} of {} ready", units::count(hosts.len(), "host"));
    if silent > 0 {
        summary += &format!(", {silent} with no answer");
    }
    page.gap();
    page.paragraph(Span::styled(summary, style::STRONG));
    if !answers.is_empty() {
        let totals = answers.iter().map(|answer| answer.totals).fold(Totals::default(), Totals::plus);
        page.paragraph(totals.line());
        if let Some(hours) = totals.hours() {
            page.paragraph(format!("{hours} since the agents started"));
        }
    }
    if hosts.iter().any(|host| host.answer.as_ref().is_err_and(Failure::may_be_a_closed_port)) {
        page.paragraph(HOW_TO_OPEN);
    }
}
