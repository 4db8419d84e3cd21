//! The protocol's two routes, and the operator's under `/sandbox`.

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{Push, Sandbox, session};
use crate::net::listener::reply;
use crate::net::{Stream, websocket};
use crate::protocol::messages::{PAIR_PATH, SESSION_PATH};

const MAX_BODY_BYTES: usize = 64 << 10;

pub async fn route(sandbox: Sandbox, request: Request<Incoming>) -> Response<String> {
    if request.uri().path() == SESSION_PATH {
        return upgrade(sandbox, request);
    }
    let (head, body) = request.into_parts();
    let Ok(body) = Limited::new(body, MAX_BODY_BYTES).collect().await else {
        return refuse(StatusCode::PAYLOAD_TOO_LARGE, "the body is over the limit of 64 KiB");
    };
    let body: Value = serde_json::from_slice(&body.to_bytes()).unwrap_or_default();
    let (mut registry, path) = (sandbox.borrow_mut(), head.uri.path());
    let mut push = |name, push| match registry.push(name, push) {
        true => accept(json!({"sent": true})),
        false => refuse(StatusCode::NOT_FOUND, "no connected device has that name or worker id"),
    };
    match (head.method.as_str(), &Vec::from_iter(path.split('/').skip(1))[..]) {
        ("POST", ["sandbox", "devices", name, "job"]) => push(name, Push::Job),
        ("POST", ["sandbox", "devices", name, "config"]) => match body {
            Value::Object(update) => push(name, Push::Config(update)),
            _ => refuse(StatusCode::BAD_REQUEST, r#"send a JSON object, such as {"paused": true}"#),
        },
        ("POST", ["sandbox", "devices", name, "close", code]) => match code.parse() {
            Ok(code) if CloseCode::from(code).is_allowed() => push(name, Push::Close(code)),
            _ => refuse(StatusCode::BAD_REQUEST, "a close frame can carry 1000 to 1003, 1007 to 1013, or 3000 to 4999"),
        },
        ("DELETE", ["sandbox", "devices", name]) => match registry.remove(name) {
            true => accept(json!({"removed": true})),
            false => refuse(StatusCode::NOT_FOUND, "no device has that name or worker id"),
        },
        ("GET", ["sandbox", "devices"]) => accept(json!(registry.devices())),
        ("GET", ["sandbox", "pairings"]) => accept(json!(registry.pairings)),
        ("POST", ["sandbox", "codes"]) => accept(json!({"code": registry.issue_code()})),
        ("POST", _) if path == PAIR_PATH => {
            let [code, name] = ["code", "name"].map(|field| body[field].as_str().unwrap_or_default());
            registry.pair(code, name).map_or_else(|| refuse(StatusCode::BAD_REQUEST, "invalid or expired code"), accept)
        }
        _ => refuse(StatusCode::NOT_FOUND, "no such route; `meris-agent sandbox --help` lists them"),
    }
}

fn upgrade(sandbox: Sandbox, request: Request<Incoming>) -> Response<String> {
    let Ok(response) = create_response_with_body(&request, String::new) else {
        return refuse(StatusCode::UPGRADE_REQUIRED, "this route takes a WebSocket");
    };
    tokio::task::spawn_local(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let stream: Stream = Box::new(TokioIo::new(upgraded));
        session::serve(
            sandbox,
            WebSocketStream::from_raw_socket(stream, Role::Server, Some(websocket::config())).await.into(),
        )
        .await;
    });
    response
}

fn accept(body: Value) -> Response<String> {
    reply(StatusCode::OK, "application/json", format!("{body}\n"))
}

fn refuse(status: StatusCode, error: &str) -> Response<String> {
    reply(status, "application/json", format!("{}\n", json!({"error": error})))
}
