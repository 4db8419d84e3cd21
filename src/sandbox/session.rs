//! The sandbox's end of one WebSocket.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::Sandbox;
use super::registry::Outgoing;
use crate::net::websocket::{Incoming, Socket};
use crate::protocol::close::{self, Fatal};

const PING_INTERVAL: Duration = Duration::from_secs(20);

pub async fn serve(sandbox: Sandbox, mut socket: Socket) {
    let Ok(Incoming::Text(hello)) = timeout(PING_INTERVAL, socket.receive()).await else {
        return socket.acknowledge_close().await;
    };
    let (outbox, mut queue) = mpsc::unbounded_channel();
    let token = sandbox.borrow_mut().connect(parse(&hello), outbox).unwrap_or_default();
    let (mut pings, mut answered) = (interval(PING_INTERVAL), true);
    pings.reset();
    let our_code = loop {
        let message = tokio::select! {
            Some(outgoing) = queue.recv() => match outgoing {
                Outgoing::Message(message) => Message::text(message.to_string()),
                Outgoing::Close(code) => break Some(code),
            },
            incoming = socket.receive() => {
                match incoming {
                    Incoming::Text(text) => sandbox.borrow_mut().receive(&token, parse(&text)),
                    Incoming::Control => answered = true,
                    Incoming::Binary => {}
                    Incoming::Violation(code) => break Some(code),
                    Incoming::Closed(_) => break None,
                }
                continue;
            }
            _ = pings.tick() => match std::mem::take(&mut answered) {
                true => Message::Ping(Default::default()),
                false => break Some(close::GOING_AWAY),
            },
        };
        if !socket.send(message).await {
            break None;
        }
    };
    drop(queue);
    sandbox.borrow_mut().disconnected(&token);
    let Some(code) = our_code else { return socket.acknowledge_close().await };
    let error = match Fatal::from_close_code(code) {
        Some(Fatal::Removed) => Some(("unpaired", "this device is unknown or was removed")),
        Some(Fatal::Outdated) => Some(("outdated", "this worker is too old")),
        _ => None,
    };
    if let Some((code, message)) = error {
        socket.send(json!({"type": "error", "code": code, "message": message}).to_string()).await;
    }
    socket.close(code).await;
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
