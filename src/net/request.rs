//! One HTTP request on a stream of its own.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Response;
use hyper::body::Incoming;
use hyper::client::conn::http1;
use hyper::header::{HOST, USER_AGENT};
use hyper::http::request::Builder;
use hyper_util::rt::TokioIo;

use super::error::{NetError, causes};
use super::{AGENT, Stream};

/// Sends `head` with `body`, and reads a reply of at most `limit` bytes. The caller sets the deadline.
pub async fn request(
    stream: Stream,
    host: &str,
    head: Builder,
    body: String,
    limit: usize,
) -> Result<Response<Vec<u8>>, NetError> {
    let request = head.header(HOST, host).header(USER_AGENT, AGENT).body(body).map_err(|error| failed(&error))?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await.map_err(|error| failed(&error))?;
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

async fn read_body(body: Incoming, limit: usize) -> Result<Vec<u8>, NetError> {
    match Limited::new(body, limit).collect().await {
        Ok(body) => Ok(body.to_bytes().into()),
        Err(error) if error.is::<LengthLimitError>() => Err(NetError::ReplyTooLarge(limit)),
        Err(error) => Err(failed(&*error)),
    }
}

fn failed(error: &(dyn std::error::Error + 'static)) -> NetError {
    NetError::Http(causes(error))
}
