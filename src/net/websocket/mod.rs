//! A WebSocket on which no write can wait for ever, and no peer can make us hold much memory.
//!
//! tungstenite speaks the protocol. It reads through a [`LimitedStream`], which bounds what it buffers.

mod budget;
mod limited_stream;
mod splitter;
#[cfg(test)]
mod tests;

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::header::{HeaderValue, USER_AGENT};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use self::budget::Budget;
use self::limited_stream::LimitedStream;
use self::splitter::Splitter;
use super::error::{NetError, causes};
use super::{AGENT, Stream};
use meris_core::config::Server;
use meris_core::protocol::close::{self, Fatal};
use meris_core::protocol::messages::{MAX_MESSAGE_BYTES, SESSION_PATH, ServerMessage};
use meris_core::protocol::retry_after;

const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);
/// The default costs over 128 KiB a session.
const READ_BUFFER_BYTES: usize = 2 << 10;
/// What may wait for a peer that has stopped reading. Past it, only the newest ping gets its pong.
const MAX_UNSENT_BYTES: usize = 128 << 10;

static BUDGET: Budget = Budget::new();

#[derive(Debug, PartialEq)]
pub enum Incoming {
    /// Parse it and drop it before the next `await`: it may be 16 MiB, and no longer counts against the budget.
    Text(Utf8Bytes),
    Binary,
    /// A ping, which is answered on the next read or write, or a pong.
    Control,
    Closed(u16),
    /// The peer broke the protocol or a limit. Close with this code.
    Violation(u16),
}

/// Why [`LimitedStream`] stopped reading, as the code to close with.
#[derive(Debug, thiserror::Error)]
#[error("the peer broke the WebSocket protocol or a limit (close code {0})")]
struct Violation(u16);

pub struct Socket(WebSocketStream<LimitedStream>);

impl Socket {
    /// Opens a session as the client. The caller sets the deadline.
    pub async fn upgrade(server: &Server, stream: Stream) -> Result<Self, NetError> {
        let stream = LimitedStream::new(stream, Splitter::before_upgrade(), &BUDGET);
        let handshake = async {
            let mut request = server.websocket_url(SESSION_PATH).into_client_request()?;
            request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(AGENT));
            client_async_with_config(request, stream, Some(config())).await
        };
        match handshake.await {
            Ok((stream, _reply)) => Ok(Self(stream)),
            Err(Error::Http(reply)) => {
                Err(NetError::Upgrade { status: reply.status(), retry_after: retry_after(reply.headers()) })
            }
            Err(error) => Err(NetError::Http(causes(&error))),
        }
    }

    /// The server's end of a connection whose upgrade has been answered.
    pub async fn accepted(stream: Stream) -> Self {
        Self::after_upgrade(stream, Role::Server, &BUDGET).await
    }

    async fn after_upgrade(stream: Stream, role: Role, budget: &'static Budget) -> Self {
        let stream = LimitedStream::new(stream, Splitter::after_upgrade(), budget);
        Self(WebSocketStream::from_raw_socket(stream, role, Some(config())).await)
    }

    /// Cancel-safe: a message that has partly arrived is continued by the next call.
    pub async fn receive(&mut self) -> Incoming {
        match self.0.next().await {
            Some(Ok(Message::Text(text))) => Incoming::Text(text),
            Some(Ok(Message::Binary(_))) => Incoming::Binary,
            Some(Ok(Message::Close(Some(frame)))) => Incoming::Closed(frame.code.into()),
            Some(Ok(Message::Close(None))) => Incoming::Closed(close::NO_STATUS),
            Some(Ok(_)) => Incoming::Control,
            Some(Err(error)) => after_error(&error),
            None => Incoming::Closed(close::ABNORMAL),
        }
    }

    /// Returns whether the message went out. If not, or if this future was dropped, call [`Self::close`]:
    /// it still finds a close code that was on its way.
    pub async fn send(&mut self, message: impl Into<Message>) -> bool {
        let write = async {
            // Pongs may have filled the buffer, which would refuse the message.
            self.0.flush().await?;
            self.0.send(message.into()).await
        };
        matches!(timeout(WRITE_DEADLINE, write).await, Ok(Ok(())))
    }

    /// Answers the peer's close frame.
    pub async fn acknowledge_close(mut self) {
        let _ = timeout(CLOSE_DEADLINE, self.0.flush()).await;
    }

    /// Closes with `code`, and returns the peer's own code if one comes. A fatal `error` message counts as its code.
    pub async fn close(mut self, code: u16) -> Option<u16> {
        let mut peer_code = None;
        let handshake = async {
            // Half of the time is kept for reading, as a peer that has stopped reading may still have said why.
            let frame = CloseFrame { code: code.into(), reason: Utf8Bytes::default() };
            let _ = timeout(CLOSE_DEADLINE / 2, self.0.close(Some(frame))).await;
            self.read_to_close(&mut peer_code).await;

            let stream = self.0.get_mut().unlimited();
            if peer_code.is_none() {
                // Dropping a socket with unread bytes resets it, which may destroy our close frame before it is read.
                let _ = copy(stream, &mut sink()).await;
            }
            let _ = stream.shutdown().await;
        };
        let _ = timeout(CLOSE_DEADLINE, Box::pin(handshake)).await;
        peer_code
    }

    /// Writes the first code that it finds to `peer_code`, where it survives a timeout.
    async fn read_to_close(&mut self, peer_code: &mut Option<u16>) {
        loop {
            match self.receive().await {
                Incoming::Closed(close::ABNORMAL) | Incoming::Violation(_) => return,
                Incoming::Closed(code) => {
                    peer_code.get_or_insert(code);
                    return;
                }
                Incoming::Text(text) if peer_code.is_none() => {
                    *peer_code = ServerMessage::parse(&text).fatal().map(Fatal::close_code);
                }
                _ => {}
            }
        }
    }
}

fn config() -> WebSocketConfig {
    WebSocketConfig::default()
        .read_buffer_size(READ_BUFFER_BYTES)
        .write_buffer_size(0)
        .max_write_buffer_size(MAX_UNSENT_BYTES)
        .max_frame_size(Some(splitter::MAX_FRAGMENT_BYTES))
        .max_message_size(Some(MAX_MESSAGE_BYTES))
}

fn after_error(error: &Error) -> Incoming {
    match error {
        Error::Capacity(_) => Incoming::Violation(close::TOO_BIG),
        Error::Utf8(_) => Incoming::Violation(close::INVALID_DATA),
        Error::Protocol(ProtocolError::ResetWithoutClosingHandshake) => Incoming::Closed(close::ABNORMAL),
        Error::Protocol(_) => Incoming::Violation(close::PROTOCOL_ERROR),
        Error::Io(error) => match error.get_ref().and_then(|cause| cause.downcast_ref()) {
            Some(Violation(code)) => Incoming::Violation(*code),
            None => Incoming::Closed(close::ABNORMAL),
        },
        _ => Incoming::Closed(close::ABNORMAL),
    }
}
