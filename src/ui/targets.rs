//! The hosts that `fleet` and `top` ask, as people type and save them.

use std::net::Ipv6Addr;
use std::str::FromStr;

use serde::Deserialize;

use meris_core::text::{printable, printable_up_to};

pub const MAX_TARGETS: usize = 10_000;
pub const MAX_FILE_BYTES: u64 = 4 << 20;
const DEFAULT_PORT: u16 = 9477;
const MAX_TARGET_CHARS: usize = 300;
const MAX_NAME_CHARS: usize = 128;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    /// As it was written.
    pub given: String,
    /// What the views call it: its `instance` label, or else as it was written.
    pub name: String,
    /// A name or an address, without brackets.
    pub host: String,
    pub port: u16,
    /// `None` where it was written with none.
    pub scheme: Option<Scheme>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scheme {
    Http,
    Https,
}

impl Target {
    pub fn speaks_tls(&self) -> bool {
        self.scheme == Some(Scheme::Https)
    }

    /// `host:port`, as a URL has it.
    pub fn authority(&self) -> String {
        if self.host.contains(':') {
            format!("[{}]:{}", self.host, self.port)
        } else {
            format!("{}:{}", self.host, self.port)
        }
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let given = text.trim();
        let (scheme, authority) = split_url(given);
        let is_plain_text = given.len() <= MAX_TARGET_CHARS && given.chars().all(|c| c.is_ascii_graphic());
        let Some((host, port)) = host_and_port(authority).filter(|_| is_plain_text) else {
            return Err(format!(
                "\"{}\" is not HOST or HOST:PORT; write it like rig-07, 10.0.0.7:9477, [fd00::7]:9477 or https://rig-07",
                printable(given)
            ));
        };
        Ok(Self { given: given.into(), name: given.into(), host: host.into(), port, scheme })
    }
}

fn host_and_port(authority: &str) -> Option<(&str, u16)> {
    if is_ipv6(authority) {
        return Some((authority, DEFAULT_PORT));
    }
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, port.parse().ok().filter(|port| *port > 0)?),
        _ => (authority, DEFAULT_PORT),
    };
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) if is_ipv6(address) => Some((address, port)),
        None if is_name(host) => Some((host, port)),
        _ => None,
    }
}

/// The scheme and the authority. People paste the address of the metrics page, so a path is ignored.
fn split_url(text: &str) -> (Option<Scheme>, &str) {
    let Some((scheme, rest)) = text.split_once("://") else { return (None, text) };
    let authority = rest.split('/').next().unwrap_or(rest);
    match scheme.to_ascii_lowercase().as_str() {
        "http" => (Some(Scheme::Http), authority),
        "https" => (Some(Scheme::Https), authority),
        _ => (None, text),
    }
}

/// A link-local address ends in its interface, like `fe80::7%eth0`.
fn is_ipv6(text: &str) -> bool {
    match text.split_once('%') {
        Some((address, interface)) => address.parse::<Ipv6Addr>().is_ok() && is_name(interface),
        None => text.parse::<Ipv6Addr>().is_ok(),
    }
}

fn is_name(text: &str) -> bool {
    text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '.' | '_'))
}

/// A list of hosts with `#` comments, or a Prometheus targets file in JSON.
pub fn parse_file(text: &str) -> Result<Vec<Target>, String> {
    if is_json(text) { parse_json(text) } else { parse_list(text) }
}

/// A list may start with a bracket too: `[::1]:9477`.
fn is_json(text: &str) -> bool {
    match text.trim_start().strip_prefix('[') {
        Some(rest) => rest.trim_start().starts_with(['{', '"', ']']),
        None => text.trim_start().starts_with('{'),
    }
}

fn parse_list(text: &str) -> Result<Vec<Target>, String> {
    let mut targets = Vec::new();
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let content = line.split('#').next().unwrap_or_default();
        let words = content.split(|c: char| c.is_whitespace() || matches!(c, ',' | ';' | '"' | '\''));
        for word in words.filter(|word| !word.is_empty()) {
            targets.push(word.parse().map_err(|error| format!("line {number}: {error}"))?);
        }
    }
    Ok(targets)
}

#[derive(Deserialize)]
struct Group {
    targets: Vec<String>,
    #[serde(default)]
    labels: Labels,
}

#[derive(Default, Deserialize)]
struct Labels {
    instance: Option<String>,
    #[serde(rename = "__scheme__")]
    scheme: Option<Scheme>,
}

fn parse_json(text: &str) -> Result<Vec<Target>, String> {
    let groups: Vec<Group> = serde_json::from_str(text).map_err(|error| {
        format!(r#"{}; write it like [{{"targets": ["rig-07:9477"]}}]"#, printable(&error.to_string()))
    })?;
    let mut targets = Vec::new();
    for group in groups {
        // A label that several hosts share would make their rows look alike.
        let instance = group.labels.instance.filter(|name| group.targets.len() == 1 && !name.trim().is_empty());
        for text in &group.targets {
            let mut target: Target = text.parse()?;
            target.scheme = target.scheme.or(group.labels.scheme);
            if let Some(instance) = &instance {
                target.name = printable_up_to(instance, MAX_NAME_CHARS);
            }
            targets.push(target);
        }
    }
    Ok(targets)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authorities(file: &str) -> Vec<String> {
        parse_file(file).unwrap().iter().map(Target::authority).collect()
    }

    #[test]
    fn a_host_without_a_port_gets_the_default_one() {
        let cases = [
            ("rig-07", "rig-07:9477"),
            ("Rig-07.lab.:80", "Rig-07.lab.:80"),
            ("10.0.0.7", "10.0.0.7:9477"),
            ("fd00::7", "[fd00::7]:9477"),
            ("[fd00::7]", "[fd00::7]:9477"),
            ("[fd00::7]:80", "[fd00::7]:80"),
            ("fe80::7%eth0", "[fe80::7%eth0]:9477"),
            ("http://rig-07:9500/metrics", "rig-07:9500"),
        ];
        for (given, authority) in cases {
            assert_eq!(given.parse::<Target>().unwrap().authority(), authority);
        }
    }

    #[test]
    fn what_is_no_host_is_refused_with_an_example() {
        let cases = ["", "rig:", ":80", "rig:0", "rig:65536", "[rig]", "[::1", "a@rig", "ftp://rig", "10.0.0.0/24"];
        for given in cases.into_iter().chain(["rig\x1b[2J", "http://rig/\x1b[2J", &"a".repeat(400)]) {
            let error = given.parse::<Target>().unwrap_err();
            assert!(error.contains("like rig-07") && !error.contains('\x1b'), "{given:?}: {error}");
        }
    }

    #[test]
    fn a_list_may_have_comments_any_line_ending_and_several_hosts_on_a_line() {
        let file = "[::1]:80 # first\r\n\r\n# rack 2\ra, \"b:81\";c\td\n";
        assert_eq!(authorities(file), ["[::1]:80", "a:9477", "b:81", "c:9477", "d:9477"]);
    }

    #[test]
    fn a_bad_line_is_named_by_its_number() {
        assert!(parse_file("a\r\nb\r\n[workers]\r\n").unwrap_err().starts_with("line 3: \"[workers]\" is not HOST"));
    }

    #[test]
    fn a_prometheus_targets_file_names_a_host_by_its_instance_label() {
        let file = r#" [
            {"targets": ["10.0.0.7:9477"], "labels": {"instance": "rig-07", "rack": "2"}},
            {"targets": ["a", "b"], "labels": {"instance": "shared"}}
        ]"#;
        let names: Vec<String> = parse_file(file).unwrap().into_iter().map(|target| target.name).collect();
        assert_eq!(names, ["rig-07", "a", "b"]);
        assert_eq!(authorities(file), ["10.0.0.7:9477", "a:9477", "b:9477"]);
    }

    #[test]
    fn tls_is_asked_for_by_a_url_or_by_the_scheme_label() {
        let file =
            r#"[{"targets": ["a", "http://b"], "labels": {"__scheme__": "https"}}, {"targets": ["HTTPS://c/", "d"]}]"#;
        assert_eq!(
            Vec::from_iter(parse_file(file).unwrap().iter().map(Target::speaks_tls)),
            [true, false, true, false]
        );
    }

    #[test]
    fn json_of_another_shape_is_refused_with_an_example() {
        for file in [r#"{"hosts": []}"#, r#"[{"targets": ["a"]},]"#, r#"["a"]"#] {
            assert!(parse_file(file).unwrap_err().contains(r#"like [{"targets""#), "{file}");
        }
    }
}
