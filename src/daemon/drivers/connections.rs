//! The sessions' WebSockets, each in a task that lasts from connecting to closing.

use std::collections::HashMap;
use std::rc::Rc;

use tokio::sync::{mpsc, oneshot};
use tokio::task::spawn_local;

use crate::daemon::inbox::Inbox;
use crate::net::websocket::{Incoming, Socket};
use crate::net::{Connector, NetError};
use meris_core::agent::command::SessionId;
use meris_core::agent::event::{ConnectionEvent, Event};
use meris_core::protocol::close;
use meris_core::protocol::messages::ServerMessage;

pub struct Connections {
    connector: Rc<Connector>,
    inbox: Inbox,
    handles: HashMap<SessionId, Handle>,
}

struct Handle {
    /// It stays short: the task reads nothing while a message waits here, so the server can ask for nothing more.
    messages: mpsc::UnboundedSender<String>,
    close: oneshot::Sender<u16>,
}

impl Connections {
    pub fn new(connector: Rc<Connector>, inbox: Inbox) -> Self {
        Self { connector, inbox, handles: HashMap::new() }
    }

    pub fn connect(&mut self, id: SessionId) {
        let (messages, outgoing) = mpsc::unbounded_channel();
        let (close, close_request) = oneshot::channel();
        self.handles.insert(id, Handle { messages, close });
        let task = Task { id, inbox: self.inbox.clone() };
        spawn_local(task.run(self.connector.clone(), outgoing, close_request));
    }

    /// The message is dropped if the connection has just ended. The agent then gets `Closed` or `Failed`.
    pub fn send(&self, id: SessionId, message: String) {
        if let Some(handle) = self.handles.get(&id) {
            let _ = handle.messages.send(message);
        }
    }

    pub fn close(&mut self, id: SessionId, code: u16) {
        if let Some(handle) = self.handles.remove(&id) {
            let _ = handle.close.send(code);
        }
    }

    pub fn forget_ended(&mut self) {
        self.handles.retain(|_, handle| !handle.close.is_closed());
    }
}

struct Task {
    id: SessionId,
    inbox: Inbox,
}

/// Why an open connection stops being used.
enum End {
    ClosedByServer(u16),
    CloseWith(u16),
}

impl Task {
    async fn run(
        self,
        connector: Rc<Connector>,
        mut outgoing: mpsc::UnboundedReceiver<String>,
        mut close_request: oneshot::Receiver<u16>,
    ) {
        // Boxed, so that the handshake's memory goes when the handshake does.
        let opened = tokio::select! {
            opened = Box::pin(open(&connector)) => opened,
            _ = &mut close_request => return self.report(ConnectionEvent::Cancelled).await,
        };
        let mut socket = match opened {
            Ok(socket) => socket,
            Err(error) => {
                let failure = ConnectionEvent::Failed { cause: error.to_string(), retry_after: error.retry_after() };
                return self.report(failure).await;
            }
        };
        self.report(ConnectionEvent::Opened).await;

        // A request to close ends even a write that the server doesn't take.
        let end = tokio::select! {
            biased;
            code = &mut close_request => End::CloseWith(code.unwrap_or(close::GOING_AWAY)),
            end = self.exchange(&mut socket, &mut outgoing) => end,
        };
        let code = Box::pin(finish(socket, end)).await;
        self.report(ConnectionEvent::Closed(code)).await;
    }

    async fn exchange(&self, socket: &mut Socket, outgoing: &mut mpsc::UnboundedReceiver<String>) -> End {
        loop {
            let incoming = tokio::select! {
                biased;
                Some(message) = outgoing.recv() => {
                    if !socket.send(message).await {
                        return End::CloseWith(close::GOING_AWAY);
                    }
                    continue;
                }
                incoming = socket.receive() => incoming,
            };
            let event = match incoming {
                Incoming::Closed(code) => return End::ClosedByServer(code),
                Incoming::Violation(code) => {
                    // Nothing more can be read. The agent answers by asking for the close.
                    self.report(ConnectionEvent::Violated(code)).await;
                    return std::future::pending().await;
                }
                Incoming::Control => ConnectionEvent::Heard,
                Incoming::Binary => ConnectionEvent::Received(ServerMessage::Malformed),
                Incoming::Text(text) => ConnectionEvent::Received(ServerMessage::parse(&text)),
            };
            self.report(event).await;
        }
    }

    async fn report(&self, event: ConnectionEvent) {
        self.inbox.send(Event::Connection(self.id, event)).await;
    }
}

async fn open(connector: &Connector) -> Result<Box<Socket>, NetError> {
    let stream = connector.connect().await?;
    Ok(Box::new(Socket::upgrade(connector.server(), stream).await?))
}

/// Gives the code that ended the connection.
async fn finish(socket: Box<Socket>, end: End) -> u16 {
    match end {
        End::ClosedByServer(code) => {
            socket.acknowledge_close().await;
            code
        }
        End::CloseWith(ours) => {
            // After a violation the server's frames can't be read, so the code that ended it is ours.
            let is_violation = matches!(ours, close::TOO_BIG | close::PROTOCOL_ERROR | close::INVALID_DATA);
            let theirs = socket.close(ours).await;
            theirs.unwrap_or(if is_violation { ours } else { close::ABNORMAL })
        }
    }
}
