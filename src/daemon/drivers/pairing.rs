//! The network's part in a pairing: a connection, and then one code on it.

use std::rc::Rc;

use tokio::sync::oneshot;
use tokio::task::spawn_local;

use crate::daemon::inbox::Inbox;
use crate::net::{self, Connector};
use meris_core::agent::event::{Event, PairingEvent};
use meris_core::protocol::Code;

pub struct PairingConnection {
    connector: Rc<Connector>,
    inbox: Inbox,
    /// Gives the open connection its code and name. Dropping it closes the connection unused.
    request: Option<oneshot::Sender<(Code, String)>>,
}

impl PairingConnection {
    pub fn new(connector: Rc<Connector>, inbox: Inbox) -> Self {
        Self { connector, inbox, request: None }
    }

    pub fn connect(&mut self) {
        let (request, requested) = oneshot::channel();
        self.request = Some(request);
        spawn_local(exchange(self.connector.clone(), self.inbox.clone(), requested));
    }

    pub fn send(&mut self, code: Code, name: String) {
        if let Some(request) = self.request.take() {
            let _ = request.send((code, name));
        }
    }

    pub fn close(&mut self) {
        self.request = None;
    }
}

async fn exchange(connector: Rc<Connector>, inbox: Inbox, requested: oneshot::Receiver<(Code, String)>) {
    let stream = match connector.connect_within_deadline().await {
        Ok(stream) => stream,
        Err(error) => return inbox.send(Event::Pairing(PairingEvent::Connected(Err(error.to_string())))).await,
    };
    inbox.send(Event::Pairing(PairingEvent::Connected(Ok(())))).await;
    let Ok((code, name)) = requested.await else { return };
    let outcome = net::send_code(stream, connector.server(), &code, &name).await;
    inbox.send(Event::Pairing(PairingEvent::Answered(outcome))).await;
}
