//! The one queue through which drivers and HTTP clients reach the loop.

use std::os::unix::net::UnixListener;

use tokio::sync::{mpsc, oneshot};

use super::replies::Message;
use crate::net::tls::Trust;
use meris_core::agent::event::Event;
use meris_core::agent::requests::Request;
use meris_core::status::Status;

/// A full queue makes its senders wait, so a peer that floods is read no faster than it is answered.
pub const CAPACITY: usize = 64;

pub enum Input {
    Event(Event),
    /// `ca_file` has changed.
    Trust(Trust),
    /// The state folder's socket, newly made.
    LocalSocket(UnixListener),
    AskView(oneshot::Sender<Status>),
    AskReadiness(oneshot::Sender<Vec<String>>),
    AskUnsavedHistory(oneshot::Sender<String>),
    Request(Request, mpsc::UnboundedSender<Message>),
}

impl From<Event> for Input {
    fn from(event: Event) -> Self {
        Self::Event(event)
    }
}

/// What is sent after the loop has ended is dropped.
#[derive(Clone)]
pub struct Inbox(mpsc::Sender<Input>);

impl Inbox {
    pub fn new() -> (Self, mpsc::Receiver<Input>) {
        let (sender, receiver) = mpsc::channel(CAPACITY);
        (Self(sender), receiver)
    }

    pub async fn send(&self, input: impl Into<Input>) {
        let _ = self.0.send(input.into()).await;
    }

    pub fn send_from_thread(&self, input: impl Into<Input>) {
        let _ = self.0.blocking_send(input.into());
    }

    pub fn is_closed(&self) -> bool {
        self.0.is_closed()
    }

    /// `None` once the loop has ended.
    pub async fn ask<T>(&self, question: fn(oneshot::Sender<T>) -> Input) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(question(reply)).await;
        answer.await.ok()
    }

    pub async fn view(&self) -> Option<Status> {
        self.ask(Input::AskView).await
    }
}
