//! Keys and signals, as one stream.

use std::io;
use std::time::Duration;

use ratatui::crossterm::event::{self, Event, KeyCode, KeyEvent, KeyModifiers};
use rustix::process::Signal as Number;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;

use super::view::Key;

/// How soon the reading thread leaves the keyboard alone once the view has ended.
const KEY_POLL: Duration = Duration::from_millis(200);
const KEYS_QUEUED: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Input {
    Key(Key),
    Redraw,
    Quit,
    Suspend(Whom),
    /// The terminal may be in any state, as after the process was stopped.
    Reopen,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Whom {
    ThisProcess,
    /// As Ctrl-Z does, so that the shell gets its prompt back from under a wrapper script too.
    WholeJob,
}

pub struct Inputs {
    keys: mpsc::Receiver<Input>,
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
    quit: Signal,
    suspend: Signal,
    resume: Signal,
}

impl Inputs {
    /// Call it before the terminal is changed, so that no signal can leave it so.
    pub fn listen() -> io::Result<Self> {
        let (sender, keys) = mpsc::channel(KEYS_QUEUED);
        std::thread::Builder::new().spawn(move || forward_keys(&sender))?;
        Ok(Self {
            keys,
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
            quit: signal(SignalKind::quit())?,
            suspend: signal(SignalKind::from_raw(Number::TSTP.as_raw()))?,
            resume: signal(SignalKind::from_raw(Number::CONT.as_raw()))?,
        })
    }

    pub fn has_keys_waiting(&self) -> bool {
        !self.keys.is_empty()
    }

    pub async fn next(&mut self) -> Input {
        tokio::select! {
            biased;
            _ = self.terminate.recv() => Input::Quit,
            _ = self.interrupt.recv() => Input::Quit,
            _ = self.hangup.recv() => Input::Quit,
            _ = self.quit.recv() => Input::Quit,
            _ = self.suspend.recv() => Input::Suspend(Whom::ThisProcess),
            _ = self.resume.recv() => Input::Reopen,
            // With no keyboard there would be no way out.
            key = self.keys.recv() => key.unwrap_or(Input::Quit),
        }
    }
}

fn forward_keys(sender: &mpsc::Sender<Input>) -> io::Result<()> {
    while !sender.is_closed() {
        if !event::poll(KEY_POLL)? {
            continue;
        }
        let input = match event::read()? {
            Event::Key(key) => meaning(key),
            _ => Input::Redraw,
        };
        let _ = sender.blocking_send(input);
    }
    Ok(())
}

fn meaning(key: KeyEvent) -> Input {
    // In raw mode the terminal sends no signals, so these keys are ours to act on.
    if key.modifiers.contains(KeyModifiers::CONTROL) {
        return match key.code {
            KeyCode::Char('c' | 'd') => Input::Quit,
            KeyCode::Char('z') => Input::Suspend(Whom::WholeJob),
            KeyCode::Char('l') => Input::Reopen,
            _ => Input::Redraw,
        };
    }
    match key.code {
        KeyCode::Char('q' | 'Q') | KeyCode::Esc | KeyCode::F(10) => Input::Quit,
        KeyCode::Up | KeyCode::Char('k') => Input::Key(Key::Up),
        KeyCode::Down | KeyCode::Char('j') => Input::Key(Key::Down),
        KeyCode::PageUp | KeyCode::Char('b') => Input::Key(Key::PageUp),
        KeyCode::PageDown | KeyCode::Char(' ') => Input::Key(Key::PageDown),
        KeyCode::Home | KeyCode::Char('g') => Input::Key(Key::Home),
        KeyCode::End | KeyCode::Char('G') => Input::Key(Key::End),
        KeyCode::Tab | KeyCode::Char('v') => Input::Key(Key::NextView),
        KeyCode::Char('p') => Input::Key(Key::OnlyProblems),
        _ => Input::Redraw,
    }
}
