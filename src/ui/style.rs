//! The colors. They are the terminal's own sixteen, so that they suit its theme, and none says what words don't.

use ratatui::style::Style;

use meris_core::status::{GpuReport, GpuState};

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const GOOD: Style = Style::new().green();
pub const NOTICE: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
pub const WITHHELD: Style = Style::new().magenta();
pub const ACCENT: Style = Style::new().cyan();

pub fn of_gpu(gpu: &GpuReport) -> Style {
    if gpu.is_left_out() { FAINT } else { gpu.state.known().map_or(PLAIN, of_state) }
}

pub fn of_state(state: GpuState) -> Style {
    match state {
        GpuState::Offered | GpuState::DryRun => GOOD,
        GpuState::Busy => NOTICE,
        GpuState::Withheld => WITHHELD,
        GpuState::Paused | GpuState::Released => ACCENT,
        GpuState::Offline => BAD,
    }
}
