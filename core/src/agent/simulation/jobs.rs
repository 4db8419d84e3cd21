//! The owner's jobs, and the looking up of processes.

use super::world::World;
use crate::agent::event::Event;
use crate::processes::{Found, Question};

impl World {
    pub fn look_up(&mut self, question: Question) {
        self.tell_after(0.001, Event::ProcessesFound(Found { question, ..Found::default() }));
    }
}
