//! The sandbox's end of one WebSocket.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio::time::{interval, timeout};
use tokio_tungstenite::tungstenite::Message;

use super::Sandbox;
use super::device::Outgoing;
use crate::net::websocket::{Incoming, Socket};
use meris_core::protocol::close::{self, Fatal};

const PING_INTERVAL: Duration = Duration::from_secs(20);
const HELLO_DEADLINE: Duration = Duration::from_secs(20);
const MAX_QUEUED_MESSAGES: usize = 1024;

enum Ending {
    /// The device closed the connection, or it broke.
    ByDevice,
    BySandbox(u16),
}

pub async fn serve(sandbox: Sandbox, mut socket: Socket) {
    let Ok(Incoming::Text(hello)) = timeout(HELLO_DEADLINE, socket.receive()).await else {
        socket.acknowledge_close().await;
        return;
    };
    let (outbox, queue) = mpsc::channel(MAX_QUEUED_MESSAGES);
    // An unknown device gets no token, and finds its close code in the queue.
    let token = sandbox.borrow_mut().connect(parse(&hello), outbox).unwrap_or_default();
    let ending = exchange_messages(&sandbox, &token, &mut socket, queue).await;
    sandbox.borrow_mut().disconnected(&token);
    match ending {
        Ending::ByDevice => socket.acknowledge_close().await,
        Ending::BySandbox(code) => close_with(socket, code).await,
    }
}

async fn exchange_messages(
    sandbox: &Sandbox,
    token: &str,
    socket: &mut Socket,
    mut queue: mpsc::Receiver<Outgoing>,
) -> Ending {
    let mut pings = interval(PING_INTERVAL);
    // Otherwise the first ping would go at once.
    pings.reset();
    let mut is_pong_owed = false;
    loop {
        let message = tokio::select! {
            outgoing = queue.recv() => match outgoing {
                Some(Outgoing::Message(message)) => Message::text(message.to_string()),
                Some(Outgoing::Close(code)) => return Ending::BySandbox(code),
                // The device was replaced or removed while its queue was full.
                None => return Ending::BySandbox(close::GOING_AWAY),
            },
            incoming = socket.receive() => {
                match incoming {
                    Incoming::Text(text) => sandbox.borrow_mut().receive(token, parse(&text)),
                    Incoming::Control => is_pong_owed = false,
                    Incoming::Binary => {}
                    Incoming::Violation(code) => return Ending::BySandbox(code),
                    Incoming::Closed(_) => return Ending::ByDevice,
                }
                continue;
            }
            _ = pings.tick() => {
                if is_pong_owed {
                    return Ending::BySandbox(close::GOING_AWAY);
                }
                is_pong_owed = true;
                Message::Ping(Default::default())
            }
        };
        let was_sent = socket.send(message).await;
        if !was_sent {
            return Ending::ByDevice;
        }
    }
}

/// Like the real server, it sends an `error` message before 4001 and 4003.
async fn close_with(mut socket: Socket, code: u16) {
    let error = |code, message| json!({"type": "error", "code": code, "message": message}).to_string();
    match Fatal::from_close_code(code) {
        Some(Fatal::Removed) => {
            socket.send(error("unpaired", "this device is unknown or was removed")).await;
        }
        Some(Fatal::Outdated) => {
            socket.send(error("outdated", "this worker is too old")).await;
        }
        Some(Fatal::Replaced) | None => {}
    }
    socket.close(code).await;
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_default()
}
