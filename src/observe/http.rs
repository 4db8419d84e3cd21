//! The read-only routes. None calls a driver.

use std::rc::Rc;

use hyper::{Method, Response, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::Mutex;

use super::metrics;
use super::snapshot::Snapshot;
use crate::net::listener::{accept, answer, reply};

const MAX_CLIENTS: usize = 64;
const TEXT: &str = "text/plain; charset=utf-8";

/// Reports are made one at a time, so that a crowd of scrapers has no more of the thread than one session has.
static REPORTING: Mutex<()> = Mutex::const_new(());

pub async fn serve(listener: TcpListener, snapshot: Rc<Snapshot>) {
    accept(listener, MAX_CLIENTS, |stream| {
        let snapshot = snapshot.clone();
        answer(stream, move |request| {
            let (snapshot, (head, _)) = (snapshot.clone(), request.into_parts());
            async move { route(&snapshot, &head.method, head.uri.path()).await }
        })
    })
    .await;
}

async fn route(snapshot: &Snapshot, method: &Method, path: &str) -> Response<String> {
    match path {
        _ if method != Method::GET && method != Method::HEAD => {
            reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET\n")
        }
        "/healthz" => reply(StatusCode::OK, TEXT, "ok\n"),
        "/readyz" => match snapshot.reasons_not_ready() {
            reasons if reasons.is_empty() => reply(StatusCode::OK, TEXT, "ready\n"),
            reasons => reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons.join("\n") + "\n"),
        },
        "/metrics" | "/status" => {
            let _turn = REPORTING.lock().await;
            tokio::task::yield_now().await;
            let report = snapshot.report();
            if path == "/metrics" {
                return reply(
                    StatusCode::OK,
                    "text/plain; version=0.0.4; charset=utf-8",
                    metrics::render(&report).await,
                );
            }
            reply(StatusCode::OK, "application/json", serde_json::to_string(&report).unwrap_or_default() + "\n")
        }
        _ => reply(StatusCode::NOT_FOUND, TEXT, "the routes are /metrics, /healthz, /readyz and /status\n"),
    }
}
