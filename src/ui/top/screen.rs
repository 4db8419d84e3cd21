//! The terminal while the live view has it, and giving it back however that ends.

use std::io::{self, BufWriter, Stdout};
use std::sync::atomic::{AtomicBool, Ordering};

use ratatui::backend::{Backend, CrosstermBackend};
use ratatui::buffer::Buffer;
use ratatui::crossterm::terminal::{self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen};
use ratatui::crossterm::{cursor, execute, style};
use ratatui::layout::Rect;
use ratatui::style::{Color, Style};
use ratatui::text::Line;
use rustix::process::{self, Signal};

use super::input::Whom;
use super::view::Size;

/// For a terminal that doesn't know its size, like a serial console.
const USUAL_SIZE: Size = Size { width: 80, height: 24 };
const LARGEST_SIDE: u16 = 1000;

static IS_TAKEN: AtomicBool = AtomicBool::new(false);

/// It keeps the last frame itself. ratatui's `Terminal` would ask for the cursor's position, which waits for the
/// thread that reads keys, and panics when dropped if the terminal has gone.
pub struct Screen {
    backend: CrosstermBackend<BufWriter<Stdout>>,
    shown: Buffer,
    color: bool,
}

impl Screen {
    pub fn open(color: bool) -> io::Result<Self> {
        // A release build aborts on a panic and drops nothing, so the hook gives the terminal back.
        let report_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            give_back();
            report_panic(panic);
        }));
        let backend = CrosstermBackend::new(BufWriter::new(io::stdout()));
        let mut screen = Self { backend, shown: Buffer::default(), color };
        screen.reopen()?;
        Ok(screen)
    }

    pub fn reopen(&mut self) -> io::Result<()> {
        // After `bg` or `kill` the job runs in the background, where the terminal is not ours.
        if !is_in_foreground() {
            return Ok(());
        }
        // A shell may have changed the mode while we were stopped, and crossterm sets it only if it thinks it is off.
        terminal::disable_raw_mode()?;
        terminal::enable_raw_mode()?;
        IS_TAKEN.store(true, Ordering::Relaxed);
        self.shown = Buffer::default();
        execute!(io::stdout(), EnterAlternateScreen, cursor::Hide)
    }

    /// Returns once the process is continued.
    pub fn suspend(&mut self, whom: Whom) -> io::Result<()> {
        // With no shell above us, as under `ssh -t host meris-agent top`, nobody could continue us.
        if process::getsid(None)? == process::getpgrp() {
            return Ok(());
        }
        give_back();
        match whom {
            Whom::ThisProcess => process::kill_process(process::getpid(), Signal::STOP)?,
            Whom::WholeJob => process::kill_current_process_group(Signal::STOP)?,
        }
        self.reopen()
    }

    pub fn size(&self) -> Size {
        match terminal::window_size() {
            Ok(size) if size.columns > 0 && size.rows > 0 => {
                Size { width: size.columns.min(LARGEST_SIDE).into(), height: size.rows.min(LARGEST_SIDE).into() }
            }
            _ => USUAL_SIZE,
        }
    }

    /// Writes only the cells that have changed.
    pub fn draw(&mut self, lines: &[Line], size: Size) -> io::Result<()> {
        if !IS_TAKEN.load(Ordering::Relaxed) {
            return self.reopen();
        }
        let area = Rect::new(0, 0, size.width as u16, size.height as u16);
        let mut frame = Buffer::empty(area);
        for (row, line) in (0..area.height).zip(lines) {
            frame.set_line(0, row, line, area.width);
        }
        if !self.color {
            frame.set_style(area, Style::new().fg(Color::Reset));
        }
        if self.shown.area != area {
            execute!(self.backend, Clear(ClearType::All))?;
            self.shown = Buffer::empty(area);
        }
        self.backend.draw(self.shown.diff(&frame).into_iter())?;
        self.backend.flush()?;
        self.shown = frame;
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        give_back();
    }
}

/// Errors are ignored: after a hangup there is no terminal to restore.
fn give_back() {
    let was_taken = IS_TAKEN.swap(false, Ordering::Relaxed);
    if was_taken {
        let _ = execute!(io::stdout(), style::ResetColor, LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

fn is_in_foreground() -> bool {
    rustix::termios::tcgetpgrp(io::stdout()).ok().is_none_or(|group| group == process::getpgrp())
}

#[cfg(test)]
mod tests {
    use std::process::{Command, Stdio};

    use super::*;

    const IS_CHILD: &str = "MERIS_TEST_PANICS";

    /// It runs itself again under util-linux's `script`, which gives it a terminal.
    #[test]
    #[ignore = "needs script and stty"]
    fn a_panic_gives_the_terminal_back_though_nothing_is_dropped() {
        if std::env::var_os(IS_CHILD).is_some() {
            std::mem::forget(Screen::open(true).unwrap());
            panic!("on purpose");
        }
        let program = std::env::current_exe().unwrap();
        let command = r#""$PROGRAM" --ignored --nocapture a_panic_gives_the_terminal_back; stty -a"#;
        let mut script = Command::new("script");
        script.args(["--quiet", "--command", command, "/dev/null"]).stdin(Stdio::null());
        script.env("SHELL", "/bin/sh").env("PROGRAM", program).env(IS_CHILD, "1");

        let output = String::from_utf8(script.output().unwrap().stdout).unwrap();

        let (while_taken, afterwards) = output.split_once("\x1b[?1049l\x1b[?25h").expect(&output);
        assert!(while_taken.contains("\x1b[?1049h"), "{output}");
        assert!(afterwards.contains("on purpose") && afterwards.contains(" icanon "), "{output}");
    }
}
