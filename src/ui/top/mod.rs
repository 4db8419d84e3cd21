//! The live view. This file is its loop; `model` holds what it knows, and `view` draws that.

mod body;
mod charts;
mod gpu_rows;
mod history;
mod host_rows;
mod input;
mod model;
mod screen;
#[cfg(test)]
mod tests;
mod view;

use std::cell::RefCell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use tokio::task::{JoinSet, yield_now};
use tokio::time::{MissedTickBehavior, interval, sleep};

use self::input::{Input, Inputs};
pub use self::model::Model;
use self::screen::Screen;
use super::client::Client;
use crate::os::clock::Clock;
use meris_core::status::Status;

const REDRAW: Duration = Duration::from_millis(250);
/// A larger fleet is asked less often than once a second.
const REQUESTS_PER_SECOND: usize = 100;

pub struct Top {
    model: Rc<RefCell<Model>>,
    clock: Clock,
    /// Dropping it ends the polling.
    pollers: JoinSet<()>,
}

impl Top {
    pub fn new(model: Rc<RefCell<Model>>) -> Self {
        Self { model, clock: Clock::start(), pollers: JoinSet::new() }
    }

    /// Shows a host whose statuses come from `ask`.
    pub fn watch(&mut self, name: &str, ask: impl AsyncFnMut() -> Result<Status, String> + 'static) {
        self.poll(name, Duration::from_secs(1), ask);
    }

    pub fn watch_remote(&mut self, clients: Vec<Client>) {
        let seconds = clients.len().div_ceil(REQUESTS_PER_SECOND) as u64;
        let period = Duration::from_secs(seconds.clamp(1, history::LONGEST_PERIOD_SECONDS));
        for mut client in clients {
            let name = client.target.name.clone();
            self.poll(&name, period, async move || match client.status().await {
                Ok(answer) => Ok(answer.status),
                Err(failure) => Err(failure.to_string()),
            });
        }
    }

    fn poll(&mut self, name: &str, period: Duration, mut ask: impl AsyncFnMut() -> Result<Status, String> + 'static) {
        let host = self.model.borrow_mut().add_host(name);
        let model = self.model.clone();
        let clock = self.clock;
        // Hosts are all asked at once the first time, and are then spread over the period.
        let offset = Duration::from_secs(host as u64 % period.as_secs());
        self.pollers.spawn_local(async move {
            let answer = ask().await;
            model.borrow_mut().record(host, clock.now(), answer);
            sleep(offset + Duration::from_secs(1)).await;
            let mut ticks = interval(period);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            loop {
                ticks.tick().await;
                let answer = ask().await;
                model.borrow_mut().record(host, clock.now(), answer);
            }
        });
    }

    /// Takes over the terminal until the user quits, a signal comes or the future is dropped.
    pub async fn show(self, color: bool) -> io::Result<()> {
        let mut inputs = Inputs::listen()?;
        let mut screen = Screen::open(color)?;
        let mut redraws = interval(REDRAW);
        redraws.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let input = tokio::select! {
                biased;
                input = inputs.next() => input,
                _ = redraws.tick() => Input::Redraw,
            };
            match input {
                Input::Quit => return Ok(()),
                Input::Suspend(whom) => screen.suspend(whom)?,
                Input::Reopen => screen.reopen()?,
                Input::Key(key) => view::press(&mut self.model.borrow_mut(), key, screen.size()),
                Input::Redraw => {}
            }
            // A held key is followed at its own speed, and not at the speed of drawing.
            if inputs.has_keys_waiting() {
                continue;
            }
            let size = screen.size();
            let lines = view::render(&self.model.borrow(), self.clock.now(), size);
            screen.draw(&lines, size)?;
            yield_now().await;
        }
    }
}
