//! Which proxy the environment names for the server.
//!
//! hyper's matcher skips a URL that it can't parse, and may take part of a password for the host. So each URL is
//! checked here first. No error shows any of a URL, as we can't tell which part of a bad one is the password.

use hyper::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use crate::config_loader::ConfigError;
use meris_core::config::Server;

// Of each list, the first variable that has a value counts.
const FOR_HTTPS: [&str; 4] = ["HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy"];
const FOR_HTTP: [&str; 4] = ["HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
const EXEMPTIONS: [&str; 2] = ["NO_PROXY", "no_proxy"];

/// What a URL's user and password may hold unencoded, beside letters and digits (RFC 3986, 3.2.1).
const PLAIN_PUNCTUATION: &str = "-._~!$&'()*+,;=:";

pub fn from_environment(server: &Server) -> Result<Option<Intercept>, ConfigError> {
    choose(server, |name| match std::env::var_os(name) {
        Some(value) => value.to_string_lossy().into_owned(),
        None => String::new(),
    })
}

/// `variable` gives the value of an environment variable, which is empty if it is unset.
fn choose(server: &Server, variable: impl Fn(&str) -> String) -> Result<Option<Intercept>, ConfigError> {
    let exemptions = values(&EXEMPTIONS, &variable);
    let is_exempt = exemptions.first().is_some_and(|(_, hosts)| is_listed(server, hosts));
    if server.is_loopback() || is_exempt {
        return Ok(None);
    }

    for (name, url) in values(&[FOR_HTTPS, FOR_HTTP].concat(), &variable) {
        if !is_well_formed(&url) {
            return Err(ConfigError(format!(
                "{name} is not a valid proxy URL (not shown, as it may hold a password); write it as \
                 http://USER:PASSWORD@HOST:PORT, and percent-encode the user and password, as in %40 for @"
            )));
        }
    }

    let names = if server.is_secure() { FOR_HTTPS } else { FOR_HTTP };
    let candidates = values(&names, &variable);
    let Some((name, url)) = candidates.first() else { return Ok(None) };
    match Matcher::builder().all(url.clone()).build().intercept(&server.uri()) {
        Some(proxy) if proxy.uri().scheme_str() == Some("http") => Ok(Some(proxy)),
        _ => Err(ConfigError(format!("the proxy in {name} is not supported; set {} to an http:// one", names[0]))),
    }
}

/// The name and value of each of these variables that has one.
fn values(names: &[&'static str], variable: impl Fn(&str) -> String) -> Vec<(&'static str, String)> {
    let all = names.iter().map(|&name| (name, variable(name).trim().to_owned()));
    all.filter(|(_, value)| !value.is_empty()).collect()
}

/// Whether a `NO_PROXY` list covers the server. hyper only tells by withholding a proxy, so it gets a placeholder.
fn is_listed(server: &Server, hosts: &str) -> bool {
    let matcher = Matcher::builder().all("http://placeholder.invalid").no(hosts).build();
    matcher.intercept(&server.uri()).is_none()
}

/// `[SCHEME://][USER[:PASSWORD]@]HOST[:PORT][/PATH]`, with nothing that could be read in two ways.
fn is_well_formed(url: &str) -> bool {
    let Ok(uri) = url.parse::<Uri>() else { return false };
    let Some(authority) = uri.authority() else { return false };
    let (credentials, address) = authority.as_str().rsplit_once('@').unwrap_or(("", authority.as_str()));

    // An unencoded `/`, `?` or `#` ends the authority early, which leaves the real host's `@` outside it.
    let is_cut_short = url.matches('@').count() != authority.as_str().matches('@').count();
    let has_valid_port = address == authority.host() || authority.port_u16().is_some();
    !is_cut_short && is_percent_encoded(credentials) && !authority.host().is_empty() && has_valid_port
}

fn is_percent_encoded(text: &str) -> bool {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || c == '%' || PLAIN_PUNCTUATION.contains(c);
    let starts_with_two_hex_digits = |rest: &str| rest.bytes().take(2).filter(u8::is_ascii_hexdigit).count() == 2;
    text.chars().all(is_allowed) && text.split('%').skip(1).all(starts_with_two_hex_digits)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    const SERVER: &str = "https://meris.test";

    fn proxy(server: &str, variables: &[(&str, &str)]) -> Result<Option<Intercept>, String> {
        let server = Server::try_from(server.to_owned()).unwrap();
        let variables = BTreeMap::from_iter(variables.iter().copied());
        choose(&server, |name| variables.get(name).unwrap_or(&"").to_string()).map_err(|error| error.to_string())
    }

    fn address(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        proxy(server, variables).unwrap().map(|proxy| proxy.uri().authority().unwrap().to_string())
    }

    #[test]
    fn the_usual_spellings_of_a_proxy_work() {
        let cases = [
            ("http://gate:3128", "gate:3128"),
            ("HTTP://gate:3128/\r\n", "gate:3128"),
            ("gate:3128", "gate:3128"),
            ("lab:word@gate:3128", "gate:3128"),
            ("http://lab@gate", "gate"),
            ("http://lab:a:b!$&*@[::1]:3128", "[::1]:3128"),
        ];
        for (url, expected) in cases {
            assert_eq!(address(SERVER, &[("HTTPS_PROXY", url)]).unwrap(), expected);
        }
    }

    #[test]
    fn an_encoded_password_is_sent_decoded() {
        let proxy = proxy(SERVER, &[("HTTPS_PROXY", "http://lab:a%40b%2F@gate:3128")]).unwrap().unwrap();
        // The Base64 of "lab:a@b/".
        assert_eq!(proxy.basic_auth().unwrap(), "Basic bGFiOmFAYi8=");
    }

    #[test]
    fn a_password_that_is_not_encoded_is_refused_and_not_shown_in_any_variable() {
        let mut urls = vec!["http://alice:sesame".to_owned(), "http://alice:sesame@".to_owned()];
        for character in "@#/? ^%[]\\\"<>{}|`é\n".chars() {
            urls.push(format!("http://alice:sesame{character}sesame@gate:3128"));
            urls.push(format!("http://alice:1234{character}sesame@gate:3128"));
            urls.push(format!("alice:{character}sesame@gate:3128"));
        }
        for name in [FOR_HTTPS, FOR_HTTP].concat() {
            for url in &urls {
                let error = proxy(SERVER, &[(name, url)]).expect_err(url);
                assert!(error.contains(name), "{error}");
                assert!(["alice", "sesame", "1234", "gate"].iter().all(|part| !error.contains(part)), "{error}");
            }
        }
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_never_skipped() {
        for url in ["socks5://gate:1080", "https://gate", "htp://gate", "http://gate:99999", "“http://gate”", "/"] {
            assert!(proxy(SERVER, &[("HTTPS_PROXY", url), ("ALL_PROXY", "http://other")]).is_err(), "{url}");
        }
    }

    #[test]
    fn the_first_variable_with_a_value_for_the_servers_scheme_counts() {
        let variables =
            [("HTTPS_PROXY", ""), ("https_proxy", "secure"), ("HTTP_PROXY", "plain"), ("ALL_PROXY", "socks5://all")];
        assert_eq!(address(SERVER, &variables).unwrap(), "secure");
        assert_eq!(address("http://meris.test", &variables).unwrap(), "plain");
        assert_eq!(address(SERVER, &[("all_proxy", "all")]).unwrap(), "all");
        assert_eq!(address(SERVER, &[("HTTP_PROXY", "plain")]), None);
    }

    #[test]
    fn a_server_on_loopback_or_in_no_proxy_needs_no_valid_proxy() {
        let broken = ("HTTPS_PROXY", "http://lab:a b@gate");
        assert_eq!(address("https://127.0.0.1", &[broken]), None);
        assert_eq!(address(SERVER, &[broken, ("no_proxy", "localhost, .test")]), None);
        assert!(proxy(SERVER, &[broken, ("NO_PROXY", "other.test")]).is_err());
    }
}
