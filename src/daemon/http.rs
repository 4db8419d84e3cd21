//! The routes that the port and the local socket share. Each asks the loop, so none answers while the loop is stuck,
//! and none calls a driver.

use hyper::http::request::Parts;
use hyper::{Method, Response, StatusCode};
use tokio::sync::Mutex;

use super::inbox::{Inbox, Input};
use crate::net::listener::reply;
use crate::observe::{logs, metrics};
use meris_core::status::Audience;

pub const TEXT: &str = "text/plain; charset=utf-8";
const METRICS: &str = "text/plain; version=0.0.4; charset=utf-8";

/// Reports are made one at a time, so that a crowd of scrapers has no more of the thread than one session has.
static REPORTING: Mutex<()> = Mutex::const_new(());

pub async fn route(inbox: &Inbox, audience: Audience, head: &Parts) -> Response<String> {
    let response = try_route(inbox, audience, &head.method, head.uri.path()).await;
    response.unwrap_or_else(|| reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, "the agent is stopping\n"))
}

/// `None` once the loop has ended.
async fn try_route(inbox: &Inbox, audience: Audience, method: &Method, path: &str) -> Option<Response<String>> {
    let status = async || Some(inbox.view().await?.for_audience(audience));
    if method != Method::GET && method != Method::HEAD {
        return Some(reply(StatusCode::METHOD_NOT_ALLOWED, TEXT, "only GET\n"));
    }
    match path {
        "/healthz" => {
            // Any answer shows that the loop runs.
            inbox.ask(Input::AskReadiness).await?;
            Some(reply(StatusCode::OK, TEXT, "ok\n"))
        }
        "/readyz" => Some(readiness(&audience.reasons_not_ready(inbox.ask(Input::AskReadiness).await?))),
        "/metrics" => {
            let _turn = REPORTING.lock().await;
            let text = metrics::render(&status().await?, logs::dropped_lines()).await;
            Some(reply(StatusCode::OK, METRICS, text))
        }
        "/status" => {
            let _turn = REPORTING.lock().await;
            let json = serde_json::to_string(&status().await?).expect("a status has only string keys");
            Some(reply(StatusCode::OK, "application/json", json + "\n"))
        }
        _ => Some(reply(StatusCode::NOT_FOUND, TEXT, "the routes are /metrics, /healthz, /readyz and /status\n")),
    }
}

fn readiness(reasons_not_ready: &[String]) -> Response<String> {
    if reasons_not_ready.is_empty() {
        return reply(StatusCode::OK, TEXT, "ready\n");
    }
    reply(StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons_not_ready.join("\n") + "\n")
}
