//! The JSON lines between the agent and a backend or plugin. `docs/plugins.md` is their manual.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Description, ProbeError, Reading};

pub const VERSION: u32 = 1;
pub const MAX_LINE_BYTES: usize = 256 << 10;
pub const MAX_GPUS: usize = 1024;
pub const MAX_KEY_BYTES: usize = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Op {
    List,
    Describe,
    Read,
}

/// `list` gets one line. `describe` and `read` get one for each GPU, in order.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub v: u32,
    pub op: Op,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[serde(rename = "cards")]
    pub gpus: Vec<String>,
    /// Let no GPU wait for another, nor the next request for this one. Plugins are never asked this.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub at_once: bool,
}

impl Request {
    pub fn new(op: Op, gpus: Vec<String>) -> Self {
        Self { v: VERSION, op, gpus, at_once: false }
    }
}

#[derive(Clone, Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "nearly every answer is a reading, so a box would save nothing")]
pub enum Answer {
    Listed(Vec<String>),
    Described(Description),
    Read(Reading),
    Error(ProbeError),
}

#[derive(Default, Serialize, Deserialize)]
struct Line {
    v: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "card")]
    gpu: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "cards")]
    gpus: Option<Vec<String>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<Description>,
    #[serde(skip_serializing_if = "Option::is_none")]
    reading: Option<Reading>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<ProbeError>,
}

impl Answer {
    /// Appends this answer about `gpu` to `out`, as one line.
    pub fn encode(self, gpu: Option<String>, out: &mut Vec<u8>) -> serde_json::Result<()> {
        let mut line = Line { v: VERSION, gpu, ..Line::default() };
        match self {
            Self::Listed(gpus) => line.gpus = Some(gpus),
            Self::Described(description) => line.description = Some(description),
            Self::Read(reading) => line.reading = Some(reading),
            Self::Error(error) => line.error = Some(error),
        }
        serde_json::to_writer(&mut *out, &line)?;
        out.push(b'\n');
        Ok(())
    }

    /// Reads the answer to `op` about `gpu`. The error tells the line's author what is wrong with it.
    pub fn decode(text: &[u8], op: Op, gpu: Option<&str>) -> Result<Self, String> {
        let line: Line = serde_json::from_slice(text).map_err(|error| name_the_field(text, &error))?;
        if line.v != VERSION {
            return Err(format!("\"v\" is {}, and this agent speaks version {VERSION}", line.v));
        }
        if gpu.is_some() && line.gpu.as_deref() != gpu {
            let gpu = gpu.unwrap_or_default();
            return Err(format!("\"card\" must be {gpu:?}: answer once for each GPU, in the order asked"));
        }
        if let Some(error) = line.error {
            return Ok(Self::Error(error));
        }
        let lacks = |field: &str| format!("it has neither \"{field}\" nor \"error\"");
        match op {
            Op::List => check_keys(line.gpus.ok_or_else(|| lacks("cards"))?).map(Self::Listed),
            Op::Describe => line.description.map(Self::Described).ok_or_else(|| lacks("description")),
            Op::Read => line.reading.map(Self::Read).ok_or_else(|| lacks("reading")),
        }
    }
}

/// Tracking the path costs allocations, so only a line that has already failed is parsed with it.
fn name_the_field(text: &[u8], error: &serde_json::Error) -> String {
    match serde_path_to_error::deserialize::<_, Line>(&mut serde_json::Deserializer::from_slice(text)) {
        Err(located) if error.is_data() => located.to_string(),
        _ => format!("it is not one JSON object: {error}"),
    }
}

fn check_keys(keys: Vec<String>) -> Result<Vec<String>, String> {
    if keys.len() > MAX_GPUS {
        return Err(format!("it lists {} GPUs, and the limit is {MAX_GPUS}", keys.len()));
    }
    let mut seen = BTreeSet::new();
    for key in &keys {
        if key.is_empty() || key.len() > MAX_KEY_BYTES || key.contains(char::is_control) {
            return Err(format!("a GPU's key must be 1 to {MAX_KEY_BYTES} bytes of printable text"));
        }
        if seen.contains(key) {
            return Err(format!("it lists {key:?} twice"));
        }
        seen.insert(key);
    }
    Ok(keys)
}
