//! One HTTP request on a stream of its own.

use http_body_util::BodyExt;
use hyper::Response;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, USER_AGENT};
use hyper::http::request::Builder;
use hyper_util::rt::TokioIo;
use tokio::sync::Semaphore;

use super::error::{NetError, causes};
use super::{AGENT, Stream};

const BUFFER_BYTES: usize = 64 << 10;
const SMALL_REPLY_BYTES: usize = 256 << 10;

/// `fleet` reads hundreds of replies at once. Only this many may be large, so that their sum has a limit too.
static LARGE_REPLIES: Semaphore = Semaphore::const_new(4);

/// Sends `head` with `body`, and reads a reply of at most `limit` bytes. The caller sets the deadline.
pub async fn request(
    stream: Stream,
    host: &str,
    head: Builder,
    body: String,
    limit: usize,
) -> Result<Response<Vec<u8>>, NetError> {
    let request = head.header(HOST, host).header(USER_AGENT, AGENT).body(body).map_err(|error| failed(&error))?;
    let handshake = http1::Builder::new().max_buf_size(BUFFER_BYTES).handshake(TokioIo::new(stream));
    let (mut sender, connection) = handshake.await.map_err(|error| failed(&error))?;
    let read_reply = async move {
        let reply = sender.send_request(request).await.map_err(|error| failed(&error))?;
        let (head, body) = reply.into_parts();
        Ok(Response::from_parts(head, read_body(body, limit).await?))
    };
    // hyper moves bytes only while the connection is polled. If the connection fails, so does the reply.
    let drive_connection = async {
        let _ = connection.await;
        std::future::pending().await
    };
    tokio::select! {
        reply = read_reply => reply,
        never = drive_connection => never,
    }
}

async fn read_body(mut body: Incoming, limit: usize) -> Result<Vec<u8>, NetError> {
    let mut bytes = Vec::new();
    let mut turn = None;
    while let Some(frame) = body.frame().await {
        let Ok(piece) = frame.map_err(|error| failed(&error))?.into_data() else { continue };
        let length = bytes.len() + piece.len();
        if length > limit {
            return Err(NetError::ReplyTooLarge(limit));
        }
        if length > SMALL_REPLY_BYTES && turn.is_none() {
            turn = Some(LARGE_REPLIES.acquire().await);
        }
        bytes.extend_from_slice(&piece);
    }
    Ok(bytes)
}

fn failed(error: &(dyn std::error::Error + 'static)) -> NetError {
    NetError::Http(causes(error))
}
