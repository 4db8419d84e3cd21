//! The reconciler's handle on one session, whose task is in `driver`.

mod driver;

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;

use tokio::sync::Notify;
use tokio::task::{JoinHandle, spawn_local};

use self::driver::Driver;
use crate::agent::sessions::plan::{Slot, Want};
use crate::net::Connector;
use crate::observe::sessions::{SessionReport, SessionState};
use crate::observe::snapshot::Snapshot;
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::protocol::messages::Host;
use crate::protocol::session::{Event, Offer};

pub struct Shared {
    pub snapshot: Rc<Snapshot>,
    pub connector: Connector,
    pub host: Host,
    /// Wakes the agent's loop.
    pub wake: Notify,
    /// The server's final words on tokens, oldest first, until the reconciler takes them.
    pub stops: RefCell<Vec<(Token, Fatal)>>,
}

/// What the reconciler and the task both touch.
#[derive(Default)]
struct Desk {
    inbox: RefCell<VecDeque<Event>>,
    bell: Notify,
    report: Rc<RefCell<SessionReport>>,
    assigned: RefCell<Option<Offer>>,
    held: RefCell<Option<Token>>,
    has_news: Cell<bool>,
}

/// Dropping it ends the task.
pub struct Link {
    desk: Rc<Desk>,
    task: JoinHandle<()>,
}

impl Link {
    pub fn start(shared: Rc<Shared>) -> Self {
        let desk = Rc::<Desk>::default();
        Self { task: spawn_local(Driver::new(shared, desk.clone()).run()), desk }
    }

    pub fn assign(&self, slot: Slot) {
        let mut report = self.desk.report.borrow_mut();
        (report.name, report.gpus) = (slot.name, slot.cards);
        match slot.want {
            Want::Lend(offer) => self.offer(Some(offer)),
            Want::Wait(state, detail) => {
                report.enter(state, &detail);
                self.withdraw();
            }
        }
    }

    pub fn withdraw(&self) {
        self.offer(None);
    }

    fn offer(&self, offer: Option<Offer>) {
        if *self.desk.assigned.borrow() != offer {
            self.desk.assigned.replace(offer.clone());
            self.post(Event::Offered(offer));
        }
    }

    pub fn resume(&self) {
        self.post(Event::Resumed);
    }

    fn post(&self, event: Event) {
        self.desk.inbox.borrow_mut().push_back(event);
        self.desk.bell.notify_one();
    }

    pub fn report(&self) -> Rc<RefCell<SessionReport>> {
        self.desk.report.clone()
    }

    /// The token on the connection that is opening, open or closing.
    pub fn held(&self) -> Option<Token> {
        self.desk.held.borrow().clone()
    }

    pub fn is_welcomed_with(&self, token: &Token) -> bool {
        self.desk.report.borrow().state == SessionState::Connected && self.desk.held.borrow().as_ref() == Some(token)
    }

    /// Whether the session has been welcomed or stopped, or has let go of a token, since the last call.
    pub fn take_news(&self) -> bool {
        self.desk.has_news.take()
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        self.task.abort();
    }
}
