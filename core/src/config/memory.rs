//! How much memory in use makes a GPU busy.

use std::str::FromStr;

use serde::{Deserialize, Serialize};

const MIB: f64 = (1 << 20) as f64;
const AUTO_BYTES: u64 = 3 << 30;
const AUTO_PERCENT: f64 = 75.0;
/// Far beyond any GPU, and small enough that an `f64` holds each number of bytes exactly.
const MAX_BYTES: f64 = (1u64 << 50) as f64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum MemoryLimit {
    Off,
    /// 3 GiB, or three quarters of a GPU that is too small for that.
    Auto,
    Bytes(u64),
    /// Of the GPU's own memory.
    Percent(f64),
}

impl MemoryLimit {
    /// `None` when it is off, or is a share of a total that isn't known.
    pub fn bytes(&self, gpu_total: Option<u64>) -> Option<u64> {
        match *self {
            Self::Off => None,
            Self::Auto => {
                let share = Self::Percent(AUTO_PERCENT).bytes(gpu_total);
                Some(share.unwrap_or(AUTO_BYTES).min(AUTO_BYTES))
            }
            Self::Bytes(bytes) => Some(bytes),
            Self::Percent(percent) => {
                let total = gpu_total.filter(|total| *total > 0)?;
                Some((total as f64 * percent / 100.0).ceil() as u64)
            }
        }
    }
}

impl FromStr for MemoryLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if text == "off" {
            return Ok(Self::Off);
        }
        if text == "auto" {
            return Ok(Self::Auto);
        }
        let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
        let number = &text[..text.len() - unit.len()];
        let not_a_size = || format!("{text:?} is not a number with MiB, GiB, MB, GB or %");
        let number: f64 = number.parse().map_err(|_| not_a_size())?;
        if number == 0.0 {
            return Err("zero would make every GPU busy all the time".into());
        }
        if unit.trim() == "%" {
            if number > 100.0 {
                return Err(format!("{text:?} is over 100%"));
            }
            return Ok(Self::Percent(number));
        }
        let bytes = number * unit_in_bytes(unit.trim()).ok_or_else(not_a_size)?;
        if bytes > MAX_BYTES {
            return Err(format!("{text:?} is over 1,024 TiB"));
        }
        Ok(Self::Bytes(bytes.ceil() as u64))
    }
}

fn unit_in_bytes(unit: &str) -> Option<f64> {
    match unit {
        "b" => Some(1.0),
        "kb" | "k" => Some(1e3),
        "mb" | "m" => Some(1e6),
        "gb" | "g" => Some(1e9),
        "tb" | "t" => Some(1e12),
        "kib" | "ki" => Some(1024.0),
        "mib" | "mi" => Some(MIB),
        "gib" | "gi" => Some(MIB * 1024.0),
        "tib" | "ti" => Some(MIB * MIB),
        _ => None,
    }
}

impl TryFrom<String> for MemoryLimit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<MemoryLimit> for String {
    fn from(limit: MemoryLimit) -> Self {
        match limit {
            MemoryLimit::Off => "off".into(),
            MemoryLimit::Auto => "auto".into(),
            MemoryLimit::Bytes(bytes) if bytes % (1 << 30) == 0 => format!("{}GiB", bytes >> 30),
            MemoryLimit::Bytes(bytes) if bytes % (1 << 20) == 0 => format!("{}MiB", bytes >> 20),
            MemoryLimit::Bytes(bytes) => format!("{bytes}B"),
            MemoryLimit::Percent(percent) => format!("{percent}%"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bytes(text: &str, gpu_total: Option<u64>) -> Option<u64> {
        text.parse::<MemoryLimit>().unwrap().bytes(gpu_total)
    }

    #[test]
    fn a_limit_is_a_size_a_share_or_off() {
        assert_eq!(bytes("3GiB", None), Some(3 << 30));
        assert_eq!(bytes("3 GB", None), Some(3_000_000_000));
        assert_eq!(bytes("0.5\u{a0}Gi", None), Some(512 << 20));
        assert_eq!(bytes("25 %", Some(8 << 30)), Some(2 << 30));
        assert_eq!(bytes("25%", None), None);
        assert_eq!(bytes("OFF", Some(8 << 30)), None);
    }

    #[test]
    fn auto_is_three_gib_or_three_quarters_of_a_small_gpu() {
        assert_eq!(bytes("auto", Some(2 << 30)), Some(1536 << 20));
        assert_eq!(bytes("auto", Some(4 << 30)), Some(3 << 30));
        assert_eq!(bytes("auto", Some(80 << 30)), Some(3 << 30));
        assert_eq!(bytes("auto", None), Some(3 << 30));
    }

    #[test]
    fn a_limit_reads_back_as_it_is_written() {
        for text in ["off", "auto", "3GiB", "0.5GiB", "3GB", "0.1B", "1024TiB", "33.3%", "0.00000001%"] {
            let limit: MemoryLimit = text.parse().unwrap();
            assert_eq!(String::from(limit).parse(), Ok(limit), "{text}");
        }
    }

    #[test]
    fn what_is_no_clear_size_is_refused() {
        for text in ["", "3", "0GiB", "0%", "101%", "-1GiB", "3,5 GB", "1,024MiB", "lots", "1.2.3GB", "1025TiB"] {
            assert!(text.parse::<MemoryLimit>().is_err(), "{text}");
        }
    }
}
