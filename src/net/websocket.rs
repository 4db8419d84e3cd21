//! A WebSocket on which nothing can wait for ever.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use hyper::header::{HeaderValue, USER_AGENT};
use tokio::io::{AsyncWriteExt, copy, sink};
use tokio::time::timeout;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::error::ProtocolError;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message, Utf8Bytes};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};

use super::error::{NetError, causes};
use super::{AGENT, Stream};
use crate::protocol::close::{self, Fatal};
use crate::protocol::messages::{MAX_MESSAGE_BYTES, SESSION_PATH, ServerMessage};
use crate::protocol::retry_after;
use crate::settings::Server;

const WRITE_DEADLINE: Duration = Duration::from_secs(10);
const CLOSE_DEADLINE: Duration = Duration::from_secs(1);

pub enum Incoming {
    Text(Utf8Bytes),
    Binary,
    /// A ping, which is answered on the next read or write, or a pong.
    Control,
    Closed(u16),
    /// The peer broke the rules, and is owed this close code.
    Violation(u16),
}

pub struct Socket(WebSocketStream<Stream>);

pub fn config() -> WebSocketConfig {
    // The default buffers cost over 128 KiB a session.
    let small = WebSocketConfig::default().read_buffer_size(2048).write_buffer_size(0);
    small.max_message_size(Some(MAX_MESSAGE_BYTES)).max_frame_size(Some(MAX_MESSAGE_BYTES))
}

impl From<WebSocketStream<Stream>> for Socket {
    fn from(stream: WebSocketStream<Stream>) -> Self {
        Self(stream)
    }
}

impl Socket {
    pub async fn upgrade(server: &Server, stream: Stream) -> Result<Self, NetError> {
        let handshake = async {
            let mut request = server.websocket_url(SESSION_PATH).into_client_request()?;
            request.headers_mut().insert(USER_AGENT, HeaderValue::from_static(AGENT));
            client_async_with_config(request, stream, Some(config())).await
        };
        match handshake.await {
            Ok((stream, _)) => Ok(Self(stream)),
            Err(Error::Http(reply)) => {
                Err(NetError::Upgrade { status: reply.status(), retry_after: retry_after(reply.headers()) })
            }
            Err(error) => Err(NetError::Http(causes(&error))),
        }
    }

    pub async fn receive(&mut self) -> Incoming {
        match self.0.next().await {
            Some(Ok(Message::Text(text))) => Incoming::Text(text),
            Some(Ok(Message::Binary(_))) => Incoming::Binary,
            Some(Ok(Message::Close(frame))) => {
                Incoming::Closed(frame.map_or(close::NO_STATUS, |frame| frame.code.into()))
            }
            Some(Ok(_)) => Incoming::Control,
            Some(Err(Error::Capacity(_))) => Incoming::Violation(close::TOO_BIG),
            Some(Err(Error::Protocol(ProtocolError::ResetWithoutClosingHandshake))) => {
                Incoming::Closed(close::ABNORMAL)
            }
            Some(Err(Error::Utf8(_))) => Incoming::Violation(close::INVALID_DATA),
            Some(Err(Error::Protocol(_))) => Incoming::Violation(close::PROTOCOL_ERROR),
            Some(Err(_)) | None => Incoming::Closed(close::ABNORMAL),
        }
    }

    /// Whether it went out. If not, call [`Self::close`], which still finds a close code that was on its way.
    pub async fn send(&mut self, message: impl Into<Message>) -> bool {
        matches!(timeout(WRITE_DEADLINE, self.0.send(message.into())).await, Ok(Ok(())))
    }

    /// Answers the peer's close frame.
    pub async fn acknowledge_close(mut self) {
        let _ = timeout(CLOSE_DEADLINE, self.0.flush()).await;
    }

    /// Closes with `code`, and gives the peer's own code if one comes. A fatal `error` on the way counts as its code.
    pub async fn close(mut self, code: u16) -> Option<u16> {
        let mut theirs = None;
        let farewell = async {
            let _ = self.0.close(Some(CloseFrame { code: code.into(), reason: Utf8Bytes::default() })).await;
            loop {
                match self.receive().await {
                    Incoming::Closed(close::ABNORMAL) | Incoming::Violation(_) => break,
                    Incoming::Closed(code) => break theirs = theirs.or(Some(code)),
                    Incoming::Text(text) => {
                        theirs = theirs.or(ServerMessage::parse(&text).fatal().map(Fatal::close_code))
                    }
                    _ => {}
                }
            }
            // Dropping a socket with unread bytes resets it, which may destroy our close frame before it is read.
            if theirs.is_none() {
                let _ = copy(self.0.get_mut(), &mut sink()).await;
            }
            let _ = self.0.get_mut().shutdown().await;
        };
        let _ = timeout(CLOSE_DEADLINE, Box::pin(farewell)).await;
        theirs
    }
}
