//! The protocol's two routes, and the operator's under `/sandbox`.

use http_body_util::{BodyExt, Limited};
use hyper::body::Incoming;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;

use super::{Push, Registry, Sandbox, session};
use crate::net::listener::reply;
use crate::net::websocket::Socket;
use meris_core::protocol::messages::{PAIR_PATH, SESSION_PATH};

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
    let registry = &mut sandbox.borrow_mut();
    let path = head.uri.path();
    let segments: Vec<&str> = path.split('/').skip(1).collect();
    match (head.method.as_str(), &segments[..]) {
        ("POST", _) if path == PAIR_PATH => pair(registry, &body),
        ("POST", ["sandbox", "codes"]) => ok(json!({"code": registry.issue_code()})),
        ("GET", ["sandbox", "devices"]) => ok(json!(registry.devices())),
        ("GET", ["sandbox", "pairings"]) => ok(json!(registry.pairings)),
        ("POST", ["sandbox", "devices", name, "job"]) => push(registry, name, Push::Job),
        ("POST", ["sandbox", "devices", name, "config"]) => push_config(registry, name, body),
        ("POST", ["sandbox", "devices", name, "close", code]) => push_close(registry, name, code),
        ("DELETE", ["sandbox", "devices", name]) => remove(registry, name),
        _ => refuse(StatusCode::NOT_FOUND, "no such route; `meris-agent sandbox --help` lists them"),
    }
}

fn pair(registry: &mut Registry, body: &Value) -> Response<String> {
    let code = body["code"].as_str().unwrap_or_default();
    let name = body["name"].as_str().unwrap_or_default();
    match registry.pair(code, name) {
        Some(device) => ok(device),
        None => refuse(StatusCode::BAD_REQUEST, "invalid or expired code"),
    }
}

fn push_config(registry: &mut Registry, name: &str, body: Value) -> Response<String> {
    match body {
        Value::Object(update) => push(registry, name, Push::Config(update)),
        _ => refuse(StatusCode::BAD_REQUEST, r#"send a JSON object, such as {"paused": true}"#),
    }
}

fn push_close(registry: &mut Registry, name: &str, code: &str) -> Response<String> {
    match code.parse() {
        Ok(code) if CloseCode::from(code).is_allowed() => push(registry, name, Push::Close(code)),
        _ => refuse(StatusCode::BAD_REQUEST, "a close frame can carry 1000 to 1003, 1007 to 1013, or 3000 to 4999"),
    }
}

fn push(registry: &mut Registry, name: &str, push: Push) -> Response<String> {
    let was_sent = registry.push(name, push);
    if !was_sent {
        return refuse(StatusCode::NOT_FOUND, "no connected device has that name or worker id");
    }
    ok(json!({"sent": true}))
}

fn remove(registry: &mut Registry, name: &str) -> Response<String> {
    let was_removed = registry.remove(name);
    if !was_removed {
        return refuse(StatusCode::NOT_FOUND, "no device has that name or worker id");
    }
    ok(json!({"removed": true}))
}

fn upgrade(sandbox: Sandbox, request: Request<Incoming>) -> Response<String> {
    let Ok(response) = create_response_with_body(&request, String::new) else {
        return refuse(StatusCode::UPGRADE_REQUIRED, "this route takes a WebSocket");
    };
    tokio::task::spawn_local(async move {
        let Ok(upgraded) = hyper::upgrade::on(request).await else { return };
        let socket = Socket::accepted(Box::new(TokioIo::new(upgraded))).await;
        session::serve(sandbox, socket).await;
    });
    response
}

fn ok(body: Value) -> Response<String> {
    reply(StatusCode::OK, "application/json", format!("{body}\n"))
}

fn refuse(status: StatusCode, error: &str) -> Response<String> {
    reply(status, "application/json", format!("{}\n", json!({"error": error})))
}
