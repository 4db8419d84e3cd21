//! One GPU in the live view: as a block with charts, or as one line.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::charts::{bar, chart};
use super::model::Host;
use crate::ui::explain::{self, Explanation};
use crate::ui::lines::{align_left, align_right, cut, indent, join, spaces, spread, wrap_within};
use crate::ui::{style, units};
use meris_core::status::GpuReport;
use telemetry_backends::Reading;

/// The lines of a block, its state and charts apart: the name and the bars.
pub const BLOCK_LINES: usize = 2;
pub const MARGIN: usize = 3;
const PERCENT_WIDTH: usize = 4;
const MEMORY_WIDTH: usize = 16;
const TEMPERATURE_WIDTH: usize = 7;

pub struct GpuRows<'a> {
    pub host: &'a Host,
    pub gpu: &'a GpuReport,
    pub now: Duration,
    pub width: usize,
    /// How many lines its state may take.
    pub most_lines: usize,
}

/// The columns that each of a block's two charts has.
pub fn chart_width(width: usize) -> usize {
    half_width(width).saturating_sub(1)
}

fn half_width(width: usize) -> usize {
    width.saturating_sub(2 * MARGIN) / 2
}

/// The parts of a GPU's one line grow with the screen, and its state has the rest.
struct LineColumns {
    is_wide: bool,
    name: usize,
    bar: usize,
    history: usize,
}

impl LineColumns {
    fn for_screen(width: usize) -> Self {
        let is_wide = width >= 140;
        let name = if is_wide { width * 3 / 20 } else { width / 8 };
        Self { is_wide, name, bar: width / 16, history: width / 8 }
    }
}

/// The titles above [`GpuRows::lines`].
pub fn titles(width: usize) -> Line<'static> {
    let columns = LineColumns::for_screen(width);
    let mut line = join([
        " # ".into(),
        align_left("GPU", columns.name),
        indent(1, align_left("LOAD", columns.bar + PERCENT_WIDTH)),
        indent(1, align_left("LAST MIN", columns.history)),
    ]);
    if columns.is_wide {
        line.extend(indent(1, align_left("MEMORY", columns.bar + MEMORY_WIDTH)));
        line.extend(align_right("TEMP", TEMPERATURE_WIDTH));
    } else {
        line.extend(indent(1, align_left("MEMORY", columns.bar + PERCENT_WIDTH)));
    }
    Span::styled(format!("{line}  STATE"), style::FAINT).into()
}

impl GpuRows<'_> {
    pub fn block(&self, chart_height: usize) -> Vec<Line<'static>> {
        let name = Span::styled(self.gpu.name.clone(), style::STRONG);
        let mut title = join([self.index(), name.into()]);
        if let Some(session) = self.host.status().and_then(|status| status.session_of(self.gpu)) {
            title.push_span(Span::styled(format!("  {}", session.name), style::FAINT));
        }
        let sensors = self.sensors(self.width.saturating_sub(title.width() + 2));
        let mut block = vec![spread(title, sensors, self.width)];
        block.extend(self.state_lines());
        block.push(self.side_by_side(self.load_gauge(), self.memory_gauge()));

        let samples = self.host.history(self.gpu, chart_width(self.width));
        let load = chart(&samples, |sample| sample.load_percent, chart_height);
        let memory = chart(&samples, |sample| sample.memory_percent, chart_height);
        let with_axis = |line| join([Span::styled("│", style::FAINT).into(), line]);
        for (load, memory) in load.into_iter().zip(memory) {
            block.push(self.side_by_side(with_axis(load), with_axis(memory)));
        }
        block
    }

    /// One line. A reason that doesn't fit in it goes below, if there are lines for that.
    pub fn lines(&self) -> Vec<Line<'static>> {
        let figures = self.figures();
        let room = self.width.saturating_sub(figures.width());
        let is_too_long = |explanation: &Explanation| explanation.line().width() > room && !explanation.why.is_empty();
        let Some(explanation) = self.explanation().filter(is_too_long).filter(|_| self.most_lines > 1) else {
            return vec![join([figures, self.state(room)])];
        };
        let mut lines = vec![join([figures, explanation.line_without_reason()])];
        lines.extend(self.wrapped(explanation.why.into(), self.most_lines - 1));
        lines
    }

    /// Its state under a block's title.
    pub fn state_lines(&self) -> Vec<Line<'static>> {
        let room = self.width.saturating_sub(MARGIN);
        match self.explanation().map(|explanation| explanation.line()) {
            Some(line) if line.width() > room && self.most_lines > 1 => self.wrapped(line, self.most_lines),
            _ => vec![indent(MARGIN, self.state(room))],
        }
    }

    fn wrapped(&self, text: Line<'static>, most_lines: usize) -> Vec<Line<'static>> {
        let lines = wrap_within(text, self.width.saturating_sub(MARGIN), most_lines);
        lines.into_iter().map(|line| indent(MARGIN, line)).collect()
    }

    fn figures(&self) -> Line<'static> {
        let columns = LineColumns::for_screen(self.width);
        let name = if columns.is_wide { &self.gpu.name } else { units::without_brand(&self.gpu.name) };
        let mut line = join([
            self.index(),
            align_left(name.to_owned(), columns.name),
            indent(1, bar(self.load_percent(), columns.bar, self.color())),
            align_right(units::figure(self.load_percent(), "%"), PERCENT_WIDTH),
            indent(1, self.sparkline(columns.history)),
            indent(1, bar(self.memory_percent(), columns.bar, self.color())),
        ]);
        if columns.is_wide {
            let celsius = self.reading().and_then(|reading| reading.temperature_celsius);
            line.extend(align_right(self.memory_figure(), MEMORY_WIDTH));
            line.extend(align_right(units::figure(celsius, " °C"), TEMPERATURE_WIDTH));
        } else {
            line.extend(align_right(units::figure(self.memory_percent(), "%"), PERCENT_WIDTH));
        }
        line.push_span(spaces(2));
        line
    }

    fn sparkline(&self, width: usize) -> Line<'static> {
        let samples = self.host.history(self.gpu, width);
        align_left(join(chart(&samples, |sample| sample.load_percent, 1)), width)
    }

    fn index(&self) -> Line<'static> {
        Span::styled(format!("{:>2} ", self.gpu.index), style::ACCENT).into()
    }

    fn age(&self) -> Duration {
        self.now.saturating_sub(self.host.answered_at)
    }

    fn explanation(&self) -> Option<Explanation> {
        Some(Explanation::of(self.host.status()?, self.gpu, self.age()))
    }

    /// On one line.
    fn state(&self, width: usize) -> Line<'static> {
        let Some(explanation) = self.explanation() else {
            let silence = format!("unknown: no answer for {}", units::duration(self.age()));
            return cut(Span::styled(silence, style::FAINT).into(), width);
        };
        let mut line = explanation.line_within(width);
        if explain::is_busy_for_nobody_known(self.gpu)
            && let Some(holders) = explain::holders_in_short(self.gpu)
            && line.width() + "; held by ".len() + Span::raw(&holders).width() <= width
        {
            line.push_span(Span::styled(format!("; held by {holders}"), style::FAINT));
        }
        cut(line, width)
    }

    /// As many as fit, the most telling first.
    fn sensors(&self, width: usize) -> Line<'static> {
        let Some(reading) = self.reading() else { return Line::default() };
        let mut sensors: Vec<Span> = Vec::new();
        if reading.asleep {
            sensors.push("asleep".into());
        }
        if let Some(celsius) = reading.temperature_celsius {
            sensors.push(format!("{celsius:.0} °C").into());
        }
        if reading.power_watts.is_some() {
            sensors.push(units::power(reading.power_watts, reading.power_limit_watts).into());
        }
        if let Some(reason) = reading.throttled.iter().flatten().next() {
            sensors.push(Span::styled(format!("throttled: {}", reason.name()), style::NOTICE));
        }
        if let Some(percent) = reading.fan_percent {
            sensors.push(format!("fan {percent:.0}%").into());
        }
        if let Some(mhz) = reading.core_clock_mhz {
            sensors.push(format!("{mhz:.0} MHz").into());
        }
        if let Some((generation, lanes)) = reading.pcie_generation.zip(reading.pcie_width) {
            sensors.push(format!("PCIe {generation} x{lanes}").into());
        }
        let mut line = Line::default();
        for sensor in sensors {
            if line.width() + 2 + sensor.width() > width {
                break;
            }
            line.extend([spaces(2), sensor]);
        }
        line
    }

    fn load_gauge(&self) -> Line<'static> {
        self.gauge("load ", self.load_percent(), align_right(units::figure(self.load_percent(), "%"), 5))
    }

    fn memory_gauge(&self) -> Line<'static> {
        // As wide as when the memory is full, so that the bar keeps its length.
        let total = self.gpu.memory_total_bytes;
        let figure = self.memory_figure();
        let width = units::memory(total, total).len().max(figure.len()) + 1;
        self.gauge("memory ", self.memory_percent(), align_right(figure, width))
    }

    fn gauge(&self, label: &'static str, percent: Option<f64>, figure: Line<'static>) -> Line<'static> {
        let bar_width = half_width(self.width).saturating_sub(label.len() + figure.width());
        join([Span::styled(label, style::FAINT).into(), bar(percent, bar_width, self.color()), figure])
    }

    fn side_by_side(&self, left: Line<'static>, right: Line<'static>) -> Line<'static> {
        let half = half_width(self.width);
        join([indent(MARGIN, align_left(left, half)), indent(MARGIN, align_left(right, half))])
    }

    fn color(&self) -> Style {
        style::of_gpu(self.gpu)
    }

    /// An old reading is not shown as if it were new.
    fn reading(&self) -> Option<&Reading> {
        self.host.status().and(self.gpu.reading.as_ref())
    }

    fn load_percent(&self) -> Option<f64> {
        self.reading()?.compute_percent
    }

    fn memory_percent(&self) -> Option<f64> {
        self.reading().and(self.gpu.memory_used_percent())
    }

    fn memory_figure(&self) -> String {
        units::memory(self.reading().and_then(|reading| reading.memory_used_bytes), self.gpu.memory_total_bytes)
    }
}
