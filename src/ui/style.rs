//! The colors. They are the terminal's own sixteen, so that they suit its theme, and none says what words don't.

use ratatui::style::Style;

use super::report::State;

pub const PLAIN: Style = Style::new();
pub const STRONG: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dim();
pub const GOOD: Style = Style::new().green();
pub const NOTICE: Style = Style::new().yellow();
pub const BAD: Style = Style::new().red();
pub const WITHHELD: Style = Style::new().magenta();
pub const ACCENT: Style = Style::new().cyan();

pub fn of_state(state: &State) -> Style {
    match state {
        State::Offered => GOOD,
        State::Busy => NOTICE,
        State::Withheld => WITHHELD,
        State::Paused | State::Released => ACCENT,
        State::Offline => BAD,
        State::NotLent => FAINT,
        State::Other(_) => PLAIN,
    }
}
