//! What a reply to a pairing request means for the code.

use std::time::Duration;

use http::header::CONTENT_TYPE;
use http::{Response, StatusCode};
use serde_json::value::RawValue;

use super::{Code, Token, json, retry_after};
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

    /// Judges the reply to a request that sent `code`. The outcome's text holds neither the code nor a token.
    pub fn of(response: &Response<Vec<u8>>, code: &Code) -> Self {
        let reply = Reply::read(response);
        if reply.status.is_success()
            && let Some(token) = &reply.token
        {
            let worker_id = reply.worker_id.as_ref().map(|id| token.hidden_in(id));
            return Self::Paired { token: token.clone(), worker_id };
        }
        if reply.is_refusal() {
            let reason = reply.message.as_ref().or(reply.error.as_ref()).unwrap_or(&reply.body);
            return Self::Refused(format!("{} (HTTP {})", reply.quote(reason, code), reply.status.as_u16()));
        }
        Self::Failed {
            cause: format!(
                "the reply was HTTP {}, {:?}; {}",
                reply.status,
                reply.quote(&reply.body, code),
                reply.hint()
            ),
            retry_after: retry_after(response.headers()).map(|wait| wait.min(LONGEST_RETRY_AFTER)),
            may_be_spent: reply.may_have_spent_the_code(),
        }
    }
}

#[derive(Default)]
struct Reply {
    status: StatusCode,
    body: String,
    is_html: bool,
    token: Option<Token>,
    worker_id: Option<String>,
    message: Option<String>,
    error: Option<String>,
}

impl Reply {
    fn read(response: &Response<Vec<u8>>) -> Self {
        let body = match crate::byte_order_mark::decode(response.body()) {
            Some(marked) => marked.text,
            None => String::from_utf8_lossy(response.body()).into_owned(),
        };
        let content_type = response.headers().get(CONTENT_TYPE).and_then(|value| value.to_str().ok());
        let is_html = body.trim_start().starts_with('<') || content_type.is_some_and(|kind| kind.contains("html"));
        let mut reply = Self { status: response.status(), is_html, ..Self::default() };
        // The server never sends a token again, so one is kept even if the JSON breaks further on.
        json::for_each_field(&body, |name, value| reply.take_field(name, value));
        reply.body = body;
        reply
    }

    /// Of a repeated field, the last usable value counts.
    fn take_field(&mut self, name: &str, value: &RawValue) {
        let Some(text) = json::string(value) else { return };
        match name {
            "token" => {
                if let Some(token) = Token::parse(&text) {
                    self.token = Some(token);
                }
            }
            "workerId" => self.worker_id = Some(text),
            "message" => self.message = Some(text),
            "error" => self.error = Some(text),
            _ => {}
        }
    }

    /// Whether the server itself judged the code, and not a proxy or a portal.
    fn is_refusal(&self) -> bool {
        let means_try_later = matches!(self.status.as_u16(), 407 | 408 | 429);
        self.status.is_client_error() && !means_try_later && !self.is_html
    }

    fn may_have_spent_the_code(&self) -> bool {
        if self.status.is_success() {
            // A web page comes from a portal, which passed nothing on.
            return !self.is_html;
        }
        self.status.is_server_error() || self.status == StatusCode::REQUEST_TIMEOUT
    }

    fn hint(&self) -> &'static str {
        match self.status.as_u16() {
            300..400 => "redirects aren't followed, so check `server`, or sign in to the network",
            429 => "the server is busy",
            500..600 => "the server, or a proxy before it, is in trouble",
            _ if self.is_html => {
                "that is a web page, as from a proxy or a Wi-Fi portal, so check `server` and the network"
            }
            _ => "it holds no token, so check `server`",
        }
    }

    /// Makes part of the reply printable. Secrets are hidden first, as cutting the text could leave half of one.
    fn quote(&self, text: &str, code: &Code) -> String {
        let mut text = text.to_owned();
        code.hide_in(&mut text);
        match &self.token {
            Some(token) => token.hidden_in(&text),
            None => printable(&text),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(status: u16, headers: &[(&str, &str)], body: impl AsRef<[u8]>) -> Outcome {
        let mut reply = Response::builder().status(status);
        for (name, value) in headers {
            reply = reply.header(*name, *value);
        }
        Outcome::of(&reply.body(body.as_ref().to_vec()).unwrap(), &"K7QD-3MXA".parse().unwrap())
    }

    #[test]
    fn a_token_is_kept_whatever_else_the_reply_holds() {
        let paired = Outcome::Paired { token: Token::parse("mw_a").unwrap(), worker_id: None };
        assert_eq!(outcome(201, &[], r#"{"token":"mw_a","workerId":7,"later":[]}"#), paired);
    }

    #[test]
    fn no_odd_field_or_encoding_loses_the_token() {
        let deep = format!(r#"{{"name":{}{},"token":"mw_a"}}"#, "[".repeat(9000), "]".repeat(9000));
        let bodies: [&[u8]; 10] = [
            br#"{"name":"rig \ud83d","token":"mw_a"}"#,
            br#"{"\ud83d":1,"workerId":"\udc00","token":"mw_a"}"#,
            br#"{"name":1e999,"token":"mw_a"}"#,
            br#"{"token":"mw_old","token":"mw_a","token":null,"token":""}"#,
            br#"{"token":"mw_a","name":NaN}"#,
            br#"{"token":"mw_a","name":"cut"#,
            br#"{"token":"mw_a"} and more"#,
            b"{\"name\":\"caf\xe9\",\"token\":\"mw_a\"}",
            b"\xef\xbb\xbf{\"token\":\"mw_a\"}\r\n",
            deep.as_bytes(),
        ];
        for body in bodies {
            let outcome = outcome(200, &[], body);
            let is_kept = matches!(&outcome, Outcome::Paired { token, .. } if *token == Token::parse("mw_a").unwrap());
            assert!(is_kept, "{outcome:?}");
        }
    }

    #[test]
    fn no_part_of_the_code_or_a_token_is_quoted_wherever_the_text_is_cut() {
        for padding in 250..310 {
            let body = format!(r#"{{"error":"{}k7qd-3mxa s3cret","token":"s3cret"}}"#, "-".repeat(padding));
            for status in [400, 502] {
                let shown = format!("{:?}", outcome(status, &[], &body));
                assert!(!shown.contains("k7") && !shown.contains("s3"), "{shown}");
            }
        }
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
