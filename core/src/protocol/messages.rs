//! The JSON messages of a session.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::close::Fatal;
use super::{Token, json};
use crate::text::on_one_line;

pub const PAIR_PATH: &str = "/api/worker/pair";
pub const SESSION_PATH: &str = "/api/worker/ws";
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;
/// A job's `id` is sent back, so a long one would sit in the write buffer of a server that doesn't read.
const MAX_JOB_ID_BYTES: usize = 4 << 10;
/// 1 PiB, which is far more than any host has.
const MAX_LENT_VRAM_MB: f64 = (1 << 30) as f64;

#[derive(Debug, Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum AgentMessage<'a> {
    Hello {
        token: &'a Token,
        version: &'a str,
        os: &'a str,
        gpu: &'a HelloGpu,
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
    pub fn hello(token: &'a Token, gpu: &'a HelloGpu, host: &'a Host) -> Self {
        Self::Hello {
            token,
            version: crate::VERSION,
            os: &host.os,
            gpu,
            runtime: "gpu",
            models: [],
            timezone: &host.timezone,
        }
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
pub struct HelloGpu {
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

/// What the owner has set in the dashboard. `None` is a field that was left out, or that has an impossible value.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct OwnerSettings {
    /// In percent.
    pub allocation: Option<f64>,
    pub lent_vram_mb: Option<f64>,
    pub paused: Option<bool>,
    pub auto_yield: Option<bool>,
}

impl OwnerSettings {
    /// `None` if `config` is not an object.
    fn parse(config: &RawValue) -> Option<Self> {
        let mut settings = Self::default();
        let is_object = json::for_each_field(config.get(), |name, value| match name {
            "allocation" => settings.allocation = json::number_up_to(value, 100.0),
            "lentVramMb" => settings.lent_vram_mb = json::number_up_to(value, MAX_LENT_VRAM_MB),
            "paused" => settings.paused = json::boolean(value),
            "autoYield" => settings.auto_yield = json::boolean(value),
            _ => {}
        });
        if is_object { Some(settings) } else { None }
    }
}

#[derive(Debug)]
pub enum ServerMessage {
    Welcome(OwnerSettings),
    Job {
        id: Box<RawValue>,
    },
    Cancel,
    Config(OwnerSettings),
    /// Both texts are one line of at most 4 KiB. They may quote the token, so show them with [`Token::hidden_in`].
    Error {
        code: String,
        message: String,
    },
    Unknown,
    Malformed,
}

/// The fields that any type of message may have, not yet parsed. Of a repeated field the last counts, as in JavaScript.
#[derive(Default)]
struct Envelope<'a> {
    kind: Option<&'a RawValue>,
    id: Option<&'a RawValue>,
    config: Option<&'a RawValue>,
    code: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
}

impl<'a> Envelope<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let mut envelope = Self::default();
        let is_object = json::for_each_field(text, |name, value| match name {
            "type" => envelope.kind = Some(value),
            "id" => envelope.id = Some(value),
            "config" => envelope.config = Some(value),
            "code" => envelope.code = Some(value),
            "message" => envelope.message = Some(value),
            _ => {}
        });
        if is_object { Some(envelope) } else { None }
    }

    /// `None` if a field that the message's type needs is missing or unusable.
    fn into_message(self) -> Option<ServerMessage> {
        let message = match json::string(self.kind?)?.as_str() {
            // The server has accepted us, whatever it says about settings.
            "welcome" => ServerMessage::Welcome(self.config.and_then(OwnerSettings::parse).unwrap_or_default()),
            "job" => ServerMessage::Job { id: job_id(self.id?)? },
            "cancel" => ServerMessage::Cancel,
            "config" => ServerMessage::Config(OwnerSettings::parse(self.config?)?),
            "error" => ServerMessage::Error { code: error_text(self.code), message: error_text(self.message) },
            _ => ServerMessage::Unknown,
        };
        Some(message)
    }
}

fn job_id(id: &RawValue) -> Option<Box<RawValue>> {
    if id.get() == "null" || id.get().len() > MAX_JOB_ID_BYTES {
        return None;
    }
    Some(id.to_owned())
}

fn error_text(field: Option<&RawValue>) -> String {
    on_one_line(&field.and_then(json::string).unwrap_or_default())
}

impl ServerMessage {
    pub const KINDS: [&str; 7] = ["welcome", "job", "cancel", "config", "error", "unknown", "malformed"];

    pub fn parse(text: &str) -> Self {
        Envelope::parse(text).and_then(Envelope::into_message).unwrap_or(Self::Malformed)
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

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use serde_json::{Value, json};

    use super::*;
    use crate::testing::{damaged, seeded};

    #[test]
    fn hello_is_what_the_protocol_shows() {
        let token = Token::parse("mw_x").unwrap();
        let gpu = HelloGpu { name: "A".into(), vendor: "amd".into(), vram_mb: 8, driver: Some("6.8".into()), count: 1 };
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

    fn settings(config: &str) -> OwnerSettings {
        match ServerMessage::parse(&format!(r#"{{"type":"config","config":{config}}}"#)) {
            ServerMessage::Config(settings) => settings,
            other => panic!("{config:.60} gave {other:?}"),
        }
    }

    /// Valid JSON that no field can use, some of which an ordinary parser refuses.
    fn odd_values() -> Vec<String> {
        let mut values =
            [r#""50""#, r#""\ud83d""#, "1e999", "-1", "null", "[1]", r#"{"\udc00":1}"#].map(String::from).to_vec();
        values.push("[".repeat(10_000) + &"]".repeat(10_000));
        values
    }

    #[test]
    fn an_odd_setting_is_unknown_and_hides_no_other() {
        let all = OwnerSettings {
            allocation: Some(12.5),
            lent_vram_mb: Some(8.0),
            paused: Some(true),
            auto_yield: Some(false),
        };
        let cases = [
            ("allocation", OwnerSettings { allocation: None, ..all }),
            ("lentVramMb", OwnerSettings { lent_vram_mb: None, ..all }),
            ("paused", OwnerSettings { paused: None, ..all }),
            ("autoYield", OwnerSettings { auto_yield: None, ..all }),
            (r"new \ud83d", all),
        ];
        for (name, expected) in cases {
            for odd in odd_values() {
                let config =
                    format!(r#"{{"allocation":12.5,"lentVramMb":8,"paused": true ,"autoYield":false,"{name}":{odd}}}"#);
                assert_eq!(settings(&config), expected, "{config:.120}");
            }
        }
    }

    #[test]
    fn impossible_figures_are_unknown() {
        assert_eq!(settings(r#"{"allocation":100.5,"lentVramMb":1e308}"#), OwnerSettings::default());
        let limits = settings(r#"{"allocation":1e2,"lentVramMb":0}"#);
        assert_eq!(limits.allocation, Some(100.0));
        assert_eq!(limits.lent_vram_mb, Some(0.0));
    }

    #[test]
    fn an_odd_or_repeated_field_hides_no_fatal_error() {
        for name in ["type", "code", "message", "id", "config", r"\ud83d"] {
            for odd in odd_values() {
                let text = format!(r#"{{"{name}":{odd},"type":"error","code":"unpaired"}}"#);
                assert_eq!(ServerMessage::parse(&text).fatal(), Some(Fatal::Removed), "{text:.60}");
            }
        }
    }

    #[test]
    fn a_job_whose_id_is_over_the_limit_is_malformed() {
        let kind =
            |length: usize| ServerMessage::parse(&format!(r#"{{"type":"job","id":{}}}"#, "7".repeat(length))).kind();
        assert_eq!(kind(4096), "job");
        assert_eq!(kind(4097), "malformed");
    }

    #[test]
    fn an_error_is_cut_to_one_line_and_no_cut_reveals_part_of_the_token() {
        let secret = "Z".repeat(999) + "Q";
        let token = Token::parse(&secret).unwrap();
        for padding in (0..300).chain(3000..4200).step_by(13) {
            for filler in [" ", "-"] {
                let sent = format!("a\nb{}{}", filler.repeat(padding), secret.repeat(9));
                let parsed = ServerMessage::parse(&json!({"type": "error", "message": sent}).to_string());
                let ServerMessage::Error { message, .. } = parsed else { panic!("{parsed:?}") };
                assert!(message.starts_with("a b") && message.len() < 4200);
                assert!(!token.hidden_in(&message).contains('Z'), "after {padding} of {filler:?}");
            }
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
