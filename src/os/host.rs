//! Facts about this machine, and its limits.

use std::path::Path;

use jiff::tz::{TimeZone, TimeZoneDatabase};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use sysinfo::{MemoryRefreshKind, System};

use crate::os::files::{read_plain_file, read_text_file};
use meris_core::config::Config;
use meris_core::protocol::messages::Host;

pub const ZONE_FILE: &str = "/etc/localtime";
const MAX_ZONE_FILE_BYTES: u64 = 1 << 20;

pub fn name() -> String {
    System::host_name().unwrap_or_default()
}

pub fn memory_bytes() -> u64 {
    let mut system = System::new();
    system.refresh_memory_specifics(MemoryRefreshKind::nothing().with_ram());
    system.total_memory()
}

/// Differs after each reboot. Where it can't be read, every boot looks the same, and nothing ends with one.
pub fn boot_id() -> String {
    // The unit sets this. In a container, a confined service sees the host's id, while commands see the container's.
    if let Ok(id) = std::env::var("SYSTEMD_BOOT_ID") {
        return id;
    }
    let id = read_text_file(Path::new("/proc/sys/kernel/random/boot_id"), 1024).unwrap_or_default();
    // systemd writes it without hyphens.
    id.trim().replace('-', "")
}

/// Each session is a socket, and the usual soft limit is 1,024.
pub fn allow_many_sockets() {
    let limit = getrlimit(Resource::Nofile);
    // `None` means no limit.
    let wanted = limit.maximum.unwrap_or(u64::MAX).min(8192);
    if limit.current.is_some_and(|current| current < wanted) {
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}

pub fn describe() -> Host {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "x64",
        "aarch64" => "arm64",
        other => other,
    };
    let os = format!("linux {} {architecture}", System::kernel_version().unwrap_or_else(|| "unknown".into()));
    Host { os, timezone: zone_name(std::env::var("TZ").ok().as_deref()) }
}

/// The IANA name of this host's time zone, which `hello` sends. `tz_variable` is the value of `TZ`.
pub fn zone_name(tz_variable: Option<&str>) -> String {
    let from_variable = tz_variable.and_then(iana_name);
    let from_link = || name_in_link(ZONE_FILE);
    let from_file = || iana_name(&read_text_file(Path::new("/etc/timezone"), 1024).ok()?);
    from_variable.or_else(from_link).or_else(from_file).unwrap_or_else(|| "UTC".into())
}

/// The system's zone files come first, as they get updates. The built-in copy serves where there are none.
pub fn find_zone(name: &str) -> Option<TimeZone> {
    // A database of our own, as the shared one keeps the name of every zone in memory for good.
    let zone = TimeZoneDatabase::from_env().get(name).or_else(|_| TimeZoneDatabase::bundled().get(name)).ok()?;
    if zone.is_unknown() { None } else { Some(zone) }
}

/// This host's zone as `date` has it, which may have no name. `None` if `tz_variable`, the value of `TZ`, is unknown.
pub fn zone(tz_variable: Option<&str>) -> Option<TimeZone> {
    // `TimeZone::try_system` would keep the name of every zone in memory, and its answer for minutes.
    let Some(text) = tz_variable else {
        return zone_in_file(ZONE_FILE).or_else(|| find_zone(&zone_name(None)));
    };
    let by_name = find_zone(iana_name(text).as_deref().unwrap_or(text));
    by_name.or_else(|| TimeZone::posix(text).ok()).or_else(|| zone_in_file(text.trim_start_matches(':')))
}

/// A file that is no link to a named zone goes by its own path.
fn zone_in_file(path: &str) -> Option<TimeZone> {
    let bytes = read_plain_file(Path::new(path), MAX_ZONE_FILE_BYTES).ok()?;
    TimeZone::tzif(name_in_link(path).as_deref().unwrap_or(path), &bytes).ok()
}

fn name_in_link(path: &str) -> Option<String> {
    iana_name(std::fs::read_link(path).ok()?.to_str()?)
}

/// The zone in which a command reads and shows times: `lend.timezone`, or else the host's.
pub fn local_zone(config: Option<&Config>) -> TimeZone {
    if let Some(config) = config
        && config.lend.timezone.is_some()
    {
        return config.lend.zone().clone();
    }
    zone(std::env::var("TZ").ok().as_deref()).unwrap_or(TimeZone::UTC)
}

/// `TZ` may also be a path, or a POSIX rule such as `CET-1CEST,M3.5.0,M10.5.0/3`, which has no IANA name.
fn iana_name(text: &str) -> Option<String> {
    let name = text.trim().trim_start_matches(':').rsplit("zoneinfo/").next()?;
    let name = name.trim_start_matches("posix/");
    let plain = name.starts_with(|c: char| c.is_ascii_uppercase())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "/_+-".contains(c));
    let is_rule = !name.contains('/') && name.contains(|c: char| c.is_ascii_digit());
    if plain && !is_rule { Some(name.to_owned()) } else { None }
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
