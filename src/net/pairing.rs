//! The HTTP request that trades a pairing code for a token.

use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::{Method, Request};
use serde_json::json;
use tokio::time::timeout;

use super::{Stream, request};
use meris_core::config::Server;
use meris_core::protocol::Code;
use meris_core::protocol::messages::PAIR_PATH;
use meris_core::protocol::pairing_reply::Outcome;

const MAX_REPLY_BYTES: usize = 64 << 10;
const REPLY_DEADLINE: Duration = Duration::from_secs(20);

/// Sends `code` on a stream that is already connected. The outcome's text never holds the code.
pub async fn send_code(stream: Stream, server: &Server, code: &Code, name: &str) -> Outcome {
    let head =
        Request::builder().method(Method::POST).uri(server.path(PAIR_PATH)).header(CONTENT_TYPE, "application/json");
    let body = json!({"code": code, "name": name}).to_string();
    let exchange = request(stream, server.authority(), head, body, MAX_REPLY_BYTES);

    // Without a reply we can't know whether the server got the request.
    let may_be_spent = true;
    match timeout(REPLY_DEADLINE, exchange).await {
        Ok(Ok(reply)) => Outcome::of(&reply, code),
        Ok(Err(error)) => Outcome::failed(error, may_be_spent),
        Err(_) => Outcome::failed(format!("no reply came within {} s", REPLY_DEADLINE.as_secs()), may_be_spent),
    }
}
