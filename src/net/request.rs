//! One HTTP request on a stream of its own.

use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::Response;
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
    let exchange = async {
        let (mut sender, connection) = hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        let reply = async move {
            let request = head.header(HOST, host).header(USER_AGENT, AGENT).body(body)?;
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok(Response::from_parts(head, Limited::new(body, limit).collect().await?.to_bytes().into()))
        };
        // A fault of the connection also fails the reply, so only the reply is waited for.
        tokio::select! {
            reply = reply => reply,
            never = async { drop(connection.await); std::future::pending().await } => never,
        }
    };
    exchange.await.map_err(|error: Box<dyn std::error::Error + Send + Sync>| match error.is::<LengthLimitError>() {
        true => NetError::ReplyTooLarge(limit),
        false => NetError::Http(causes(&*error)),
    })
}
