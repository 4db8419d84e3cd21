//! Bars and history charts, made of block characters.

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::history::Sample;
use crate::ui::{lines, style};

const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];

pub fn bar(percent: Option<f64>, width: usize, style: Style) -> Line<'static> {
    let share = percent.unwrap_or(0.0).clamp(0.0, 100.0) / 100.0;
    let filled = (share * width as f64).round() as usize;
    Line::from(vec![Span::styled("■".repeat(filled), style), Span::styled("·".repeat(width - filled), style::FAINT)])
}

/// `height` lines, the top one first. A known 0 leaves a baseline, and an unknown second nothing.
pub fn chart(samples: &[Sample], figure: fn(&Sample) -> Option<u8>, height: usize) -> Vec<Line<'static>> {
    let line = |level: usize| {
        let mut line = Line::default();
        for sample in samples {
            let eighths = figure(sample).map_or(0, |percent| ((usize::from(percent) * height * 8 + 50) / 100).max(1));
            let symbol = EIGHTHS[eighths.saturating_sub(level * 8).min(8)];
            lines::append(&mut line, symbol, Style::new().fg(sample.color));
        }
        line
    };
    (0..height).rev().map(line).collect()
}
