//! What a reply to a pairing request means for the code.

use std::time::Duration;

use hyper::header::CONTENT_TYPE;
use hyper::{Response, StatusCode};
use serde_json::Value;

use crate::protocol::{Token, retry_after};
use crate::text::printable;

const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(3600);

#[derive(Debug, PartialEq)]
pub enum Outcome {
    Paired {
        token: Token,
        worker_id: Option<String>,
    },
    /// The server judged the code, and said this.
    Refused(String),
    /// Nothing was learnt about the code.
    Failed {
        cause: String,
        retry_after: Option<Duration>,
        /// The server may have made a device whose token we didn't get.
        may_be_spent: bool,
    },
}

impl Outcome {
    pub fn failed(cause: impl ToString, may_be_spent: bool) -> Self {
        Self::Failed { cause: cause.to_string(), retry_after: None, may_be_spent }
    }

    pub fn of(reply: &Response<Vec<u8>>) -> Self {
        let (status, body) = (reply.status(), String::from_utf8_lossy(reply.body()));
        let json: Value = serde_json::from_str(&body).unwrap_or_default();
        if let Some(token) = json["token"].as_str().and_then(Token::parse).filter(|_| status.is_success()) {
            let worker_id = json["workerId"].as_str().map(|id| token.hidden_in(id));
            return Self::Paired { token, worker_id };
        }
        let header = |name| reply.headers().get(name)?.to_str().ok();
        let is_html =
            body.trim_start().starts_with('<') || header(CONTENT_TYPE).is_some_and(|kind| kind.contains("html"));
        let not_now = matches!(status.as_u16(), 407 | 408 | 429);
        if status.is_client_error() && !not_now && !is_html {
            let reason = ["message", "error"].into_iter().find_map(|field| json[field].as_str()).unwrap_or(&body);
            return Self::Refused(format!("{} (HTTP {})", printable(reason), status.as_u16()));
        }
        let hint = match status {
            _ if status.is_redirection() => "redirects aren't followed, so check `server`, or sign in to the network",
            StatusCode::TOO_MANY_REQUESTS => "the server is busy",
            _ if status.is_server_error() => "the server, or a proxy before it, is in trouble",
            _ if is_html => "that is a web page, as from a proxy or a Wi-Fi portal, so check `server` and the network",
            _ => "it holds no token, so check `server`",
        };
        Self::Failed {
            cause: format!("the reply was HTTP {status}, {:?}; {hint}", printable(&body)),
            retry_after: retry_after(reply.headers()).map(|wait| wait.min(LONGEST_RETRY_AFTER)),
            may_be_spent: status.is_server_error()
                || status == StatusCode::REQUEST_TIMEOUT
                || status.is_success() && !is_html,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(status: u16, headers: &[(&str, &str)], body: &str) -> Outcome {
        let reply =
            headers.iter().fold(Response::builder().status(status), |reply, (name, value)| reply.header(*name, *value));
        Outcome::of(&reply.body(body.into()).unwrap())
    }

    #[test]
    fn a_token_is_kept_whatever_else_the_reply_holds() {
        let paired = Outcome::Paired { token: Token::parse("mw_a").unwrap(), worker_id: None };
        assert_eq!(outcome(201, &[], r#"{"token":"mw_a","workerId":7,"later":[]}"#), paired);
    }

    #[test]
    fn a_refusal_carries_the_servers_reason() {
        assert_eq!(
            outcome(400, &[], r#"{"error":"expired\ncode"}"#),
            Outcome::Refused("expired code (HTTP 400)".into())
        );
        assert_eq!(outcome(403, &[], "no"), Outcome::Refused("no (HTTP 403)".into()));
    }

    #[test]
    fn a_busy_server_a_proxy_or_a_portal_is_no_refusal() {
        let cases = [
            (429, "{}", false),
            (407, "", false),
            (403, "\n<!doctype html>", false),
            (302, "", false),
            (200, "<html>Sign in", false),
            (408, "", true),
            (502, "<html>", true),
            (200, r#"{"token":"mw_cut"#, true),
        ];
        for (status, body, doubt) in cases {
            let Outcome::Failed { cause, may_be_spent, .. } = outcome(status, &[], body) else { panic!("{status}") };
            assert!(may_be_spent == doubt && !cause.contains("mw_"), "{cause}");
        }
    }

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_an_hour() {
        for (value, seconds) in [("6", 6), ("Fri, 01 Jan 2027 00:01:30 GMT", 90), ("99999999999", 3600)] {
            let outcome = outcome(429, &[("retry-after", value), ("date", "Fri, 01 Jan 2027 00:00:00 GMT")], "");
            assert!(matches!(outcome, Outcome::Failed { retry_after: Some(wait), .. } if wait.as_secs() == seconds));
        }
    }
}
