//! The JSON messages of a session.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::Token;
use super::close::Fatal;

pub const PAIR_PATH: &str = "/api/worker/pair";
pub const SESSION_PATH: &str = "/api/worker/ws";
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AgentMessage<'a> {
    Hello {
        token: &'a Token,
        version: &'a str,
        os: &'a str,
        gpu: &'a Gpu,
        runtime: &'a str,
        models: [&'a str; 0],
        timezone: &'a str,
    },
    Status(Status),
    Error {
        id: &'a RawValue,
        message: &'a str,
    },
}

impl<'a> AgentMessage<'a> {
    pub fn hello(token: &'a Token, gpu: &'a Gpu, host: &'a Host) -> Self {
        let (version, os, timezone) = (crate::VERSION, &host.os, &host.timezone);
        Self::Hello { token, version, os, gpu, runtime: "gpu", models: [], timezone }
    }

    pub fn decline(id: &'a RawValue) -> Self {
        Self::Error { id, message: "this worker version does not run workloads" }
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a message has only string keys")
    }
}

/// What `hello` says of the machine.
#[derive(Clone, Debug)]
pub struct Host {
    pub os: String,
    pub timezone: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Gpu {
    pub name: String,
    pub vendor: String,
    pub vram_mb: u64,
    pub driver: Option<String>,
    pub count: usize,
}

/// `None` goes out as `null`. That is our reading: the protocol doesn't say how to report an unknown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Status {
    pub gpu_util: Option<u8>,
    pub vram_used_mb: Option<u64>,
    pub temp_c: Option<i16>,
    pub busy: bool,
}

/// The owner's settings that the agent shows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct OwnerSettings {
    pub allocation: Option<f64>,
    pub lent_vram_mb: Option<f64>,
    pub paused: Option<bool>,
    pub auto_yield: Option<bool>,
}

#[derive(Debug)]
pub enum ServerMessage {
    Welcome(OwnerSettings),
    Job { id: Box<RawValue> },
    Cancel,
    Config(OwnerSettings),
    Error { code: String, message: String },
    Unknown,
    Malformed,
}

/// Fields stay raw, and the rest is skipped, so a job's workload is never built into a tree.
#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(rename = "type")]
    kind: String,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    config: Option<&'a RawValue>,
    #[serde(borrow)]
    code: Option<&'a RawValue>,
    #[serde(borrow)]
    message: Option<&'a RawValue>,
}

impl ServerMessage {
    pub const KINDS: [&str; 7] = ["welcome", "job", "cancel", "config", "error", "unknown", "malformed"];

    pub fn parse(text: &str) -> Self {
        let Some(envelope) = object::<Envelope>(text) else { return Self::Malformed };
        let settings = || object(envelope.config?.get());
        match envelope.kind.as_str() {
            // The server has accepted us, whatever it says about settings.
            "welcome" => Self::Welcome(settings().unwrap_or_default()),
            "job" => envelope.id.map_or(Self::Malformed, |id| Self::Job { id: id.to_owned() }),
            "cancel" => Self::Cancel,
            "config" => settings().map_or(Self::Malformed, Self::Config),
            "error" => Self::Error { code: or_default(envelope.code), message: or_default(envelope.message) },
            _ => Self::Unknown,
        }
    }

    pub fn fatal(&self) -> Option<Fatal> {
        match self {
            Self::Error { code, .. } if code == "unpaired" => Some(Fatal::Removed),
            Self::Error { code, .. } if code == "outdated" => Some(Fatal::Outdated),
            _ => None,
        }
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Welcome(_) => "welcome",
            Self::Job { .. } => "job",
            Self::Cancel => "cancel",
            Self::Config(_) => "config",
            Self::Error { .. } => "error",
            Self::Unknown => "unknown",
            Self::Malformed => "malformed",
        }
    }
}

/// Serde would also fill a struct from an array.
fn object<'a, T: Deserialize<'a>>(text: &'a str) -> Option<T> {
    text.trim_start().starts_with('{').then(|| serde_json::from_str(text).ok())?
}

fn or_default<T: DeserializeOwned + Default>(field: Option<&RawValue>) -> T {
    field.and_then(|raw| serde_json::from_str(raw.get()).ok()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{damaged, seeded};

    #[test]
    fn hello_is_what_the_protocol_shows() {
        let token = Token::parse("mw_x").unwrap();
        let gpu = Gpu { name: "A".into(), vendor: "amd".into(), vram_mb: 8, driver: Some("6.8".into()), count: 1 };
        let host = Host { os: "linux 6.8.0 x64".into(), timezone: "UTC".into() };

        let sent: Value = serde_json::from_str(&AgentMessage::hello(&token, &gpu, &host).to_json()).unwrap();

        let gpu = json!({"name": "A", "vendor": "amd", "vramMb": 8, "driver": "6.8", "count": 1});
        let expected = json!({"type": "hello", "token": "mw_x", "version": crate::VERSION, "os": "linux 6.8.0 x64",
            "gpu": gpu, "runtime": "gpu", "models": [], "timezone": "UTC"});
        assert_eq!(sent, expected);
    }

    #[test]
    fn an_unknown_reading_is_sent_as_null() {
        let status = Status { gpu_util: None, vram_used_mb: Some(3), temp_c: None, busy: true };
        let sent = AgentMessage::Status(status).to_json();
        assert_eq!(sent, r#"{"type":"status","gpuUtil":null,"vramUsedMb":3,"tempC":null,"busy":true}"#);
    }

    #[test]
    fn a_job_is_declined_with_its_id_as_it_came() {
        for id in [r#""j-1""#, "7", "123456789012345678901234567890", r#"{"a": 1.50}"#] {
            let ServerMessage::Job { id: parsed } = ServerMessage::parse(&format!(r#"{{"id":{id},"type":"job"}}"#))
            else {
                panic!("{id} is a job");
            };
            assert!(AgentMessage::decline(&parsed).to_json().starts_with(&format!(r#"{{"type":"error","id":{id},"#)));
        }
    }

    #[test]
    fn odd_input_is_named_for_what_it_is() {
        let deep = format!(r#"{{"type":"job","id":1,"workload":{}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
        let cases = [
            ("not json", "malformed"),
            (r#"["cancel",1,2,3,4]"#, "malformed"),
            ("{}", "malformed"),
            (r#"{"type":"job"}"#, "malformed"),
            (r#"{"type":"config","config":7}"#, "malformed"),
            (r#"{"type":"future","config":7}"#, "unknown"),
            (r#"{"type":"welcome","config":{"paused":"maybe"}}"#, "welcome"),
            (r#"{"type":"config","config":{"paused":true,"schedule":{}}}"#, "config"),
            (&deep, "job"),
        ];
        for (text, kind) in cases {
            assert_eq!(ServerMessage::parse(text).kind(), kind, "{:.60}", text);
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn whatever_is_declined_is_valid_json(bytes in damaged(r#"{"type":"job","id":["j",1],"config":{"paused":true}}"#)) {
            let text = String::from_utf8_lossy(&bytes);
            let message = ServerMessage::parse(&text);
            prop_assert!(ServerMessage::KINDS.contains(&message.kind()));
            if let ServerMessage::Job { id } = message {
                prop_assert!(text.contains(id.get()));
                prop_assert!(serde_json::from_str::<&RawValue>(&AgentMessage::decline(&id).to_json()).is_ok());
            }
        }
    }
}
