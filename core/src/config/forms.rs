//! How serde reads and writes the values whose form in the file isn't their type's own.

/// `"90s"`.
pub mod duration {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::config::{format_duration, parse_duration};

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
        parse_duration(&String::deserialize(input)?).map_err(D::Error::custom)
    }

    pub fn serialize<S: Serializer>(duration: &Duration, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&format_duration(*duration))
    }
}

/// `"90d"` or `"off"`.
pub mod duration_or_off {
    use std::time::Duration;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::config::{format_duration, parse_duration};

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Duration>, D::Error> {
        match String::deserialize(input)?.as_str() {
            "off" => Ok(None),
            text => parse_duration(text).map(Some).map_err(D::Error::custom),
        }
    }

    pub fn serialize<S: Serializer>(duration: &Option<Duration>, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&duration.map_or("off".to_owned(), format_duration))
    }
}

/// `"127.0.0.1:9477"` or `"off"`.
pub mod address_or_off {
    use std::net::SocketAddr;

    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
        let text = String::deserialize(input)?;
        if text == "off" {
            return Ok(None);
        }
        text.parse().map(Some).map_err(|_| D::Error::custom(format!("{text:?} is not an IP address with a port")))
    }

    pub fn serialize<S: Serializer>(address: &Option<SocketAddr>, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&address.map_or("off".to_owned(), |address| address.to_string()))
    }
}

/// `80` or `"off"`.
pub mod number_or_off {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};
    use serde_json::Value;

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<f64>, D::Error> {
        match Value::deserialize(input)? {
            Value::Number(number) => Ok(number.as_f64()),
            Value::String(text) if text == "off" => Ok(None),
            other => Err(D::Error::custom(format!("found {other}"))),
        }
    }

    pub fn serialize<S: Serializer>(number: &Option<f64>, output: S) -> Result<S::Ok, S::Error> {
        match number {
            Some(number) => output.serialize_f64(*number),
            None => output.serialize_str("off"),
        }
    }
}

/// `"Sat-Sun"` or `"always"`.
pub mod schedule_or_always {
    use serde::de::Error;
    use serde::{Deserialize, Deserializer, Serializer};

    use crate::config::Schedule;

    pub fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<Option<Schedule>, D::Error> {
        let text = String::deserialize(input)?;
        if text.eq_ignore_ascii_case("always") {
            return Ok(None);
        }
        text.parse().map(Some).map_err(D::Error::custom)
    }

    pub fn serialize<S: Serializer>(schedule: &Option<Schedule>, output: S) -> Result<S::Ok, S::Error> {
        output.serialize_str(&schedule.as_ref().map_or("always".to_owned(), Schedule::to_string))
    }
}
