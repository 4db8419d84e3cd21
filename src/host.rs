//! Facts about this machine, and its limits.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, System};

use crate::protocol::messages::Host;

pub fn name() -> String {
    System::host_name().unwrap_or_default()
}

pub fn memory_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.total_memory()
}

/// Each session is a socket, and the usual soft limit is 1,024.
pub fn allow_many_sockets() {
    let limit = getrlimit(Resource::Nofile);
    let current = limit.current.max(limit.maximum.map(|maximum| maximum.min(8192)));
    let _ = setrlimit(Resource::Nofile, Rlimit { current, ..limit });
}

pub fn describe() -> Host {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    let os = format!("linux {} {architecture}", System::kernel_version().unwrap_or_else(|| "unknown".into()));
    let from_variable = std::env::var("TZ").ok().and_then(|variable| iana_name(&variable));
    let timezone = from_variable.or_else(|| iana_name(&iana_time_zone::get_timezone().ok()?));
    Host { os, timezone: timezone.unwrap_or_else(|| "UTC".into()) }
}

/// `TZ` may also be a path, or a POSIX rule such as `CET-1CEST,M3.5.0,M10.5.0/3`, which has no IANA name.
fn iana_name(text: &str) -> Option<String> {
    let name = text.trim().trim_start_matches(':').rsplit("zoneinfo/").next()?;
    let plain = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
    let is_rule = !name.contains('/') && name.contains(|c: char| c.is_ascii_digit());
    (plain && !is_rule).then(|| name.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_iana_name_is_taken_from_tz() {
        for text in ["Europe/Paris", ":Europe/Paris", "/usr/share/zoneinfo/Europe/Paris"] {
            assert_eq!(iana_name(text).as_deref(), Some("Europe/Paris"));
        }
        assert_eq!(iana_name("Etc/GMT+5").as_deref(), Some("Etc/GMT+5"));
        for text in ["", ":/etc/localtime", "CET-1CEST,M3.5.0,M10.5.0/3", "JST-9"] {
            assert_eq!(iana_name(text), None, "{text}");
        }
    }
}
