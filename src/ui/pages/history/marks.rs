//! How each state is drawn and said. The marks differ in shape, so that a timeline reads without color.

use ratatui::style::Style;

use crate::ui::style;
use meris_core::history::State;
use meris_core::status::GpuState;

pub const OFFERED: State = State::Gpu(GpuState::Offered);
pub const DRY_RUN: State = State::Gpu(GpuState::DryRun);
/// On offer for longer than in any other state, but not throughout.
pub const MOSTLY_ON_OFFER: &str = "▅";

pub fn mark(state: State) -> &'static str {
    match state {
        OFFERED => "▇",
        DRY_RUN => "▒",
        State::Gpu(GpuState::Busy) => "▂",
        State::Gpu(GpuState::Withheld) => "-",
        State::Gpu(GpuState::Paused) => "=",
        State::Gpu(GpuState::Released) => "~",
        State::Gpu(_) => "x",
        State::Stopped => "·",
    }
}

pub fn style(state: State) -> Style {
    match state {
        State::Gpu(state) => style::of_state(state),
        State::Stopped => style::FAINT,
    }
}

pub fn word(state: State) -> &'static str {
    if state == DRY_RUN { "dry run" } else { state.name() }
}

/// For the states that have no reasons.
pub fn meaning(state: State) -> Option<&'static str> {
    match state {
        DRY_RUN => Some("it would have been offered, and nothing was lent"),
        State::Gpu(GpuState::Paused) => Some("by the server"),
        State::Gpu(GpuState::Offline) => Some("not connected, or not readable"),
        State::Gpu(GpuState::Released) => Some("by `meris-agent release`"),
        State::Stopped => Some("no agent ran, or the machine slept"),
        State::Gpu(_) => None,
    }
}

/// Any other text stays as it is.
pub fn reason_in_words(reason: &str) -> &str {
    match reason {
        "job" => "a job",
        "game" => "a game",
        "program" => "a listed program",
        "memory" => "memory in use",
        "recent_use" => "recent use",
        "load_unknown" => "unknown load",
        "other_gpu" => "another GPU",
        "busy" => "in use",
        "paused" => "a pause",
        "schedule" => "the schedule",
        "battery" => "the battery",
        "check" => "the check",
        "fault" => "a fault",
        "kubernetes" => "Kubernetes",
        other => other,
    }
}
