//! The server's address.

use std::fmt;
use std::net::IpAddr;

use http::Uri;
use serde::{Deserialize, Serialize};

/// Shown in one spelling however it was typed, since tokens are stored under it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Server {
    secure: bool,
    /// With the port, unless it is the scheme's default.
    authority: String,
    host: String,
    /// The URL's path, with no slash at its end.
    prefix: String,
}

impl Server {
    pub fn is_secure(&self) -> bool {
        self.secure
    }

    pub fn is_loopback(&self) -> bool {
        self.host == "localhost" || self.host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
    }

    /// The name or address, without IPv6's brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn authority(&self) -> &str {
        &self.authority
    }

    pub fn uri(&self) -> Uri {
        self.to_string().parse().expect("it was parsed as one")
    }

    pub fn path(&self, route: &str) -> String {
        format!("{}{route}", self.prefix)
    }

    pub fn websocket_url(&self, route: &str) -> String {
        format!("{}://{}{}", if self.secure { "wss" } else { "ws" }, self.authority, self.path(route))
    }
}

impl fmt::Display for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", if self.secure { "https" } else { "http" }, self.authority, self.prefix)
    }
}

impl From<Server> for String {
    fn from(server: Server) -> Self {
        server.to_string()
    }
}

impl TryFrom<String> for Server {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let uri: Uri = text.parse().map_err(|_| "it is not a URL")?;
        let secure = match uri.scheme_str() {
            Some("https") => true,
            Some("http") => false,
            _ => return Err("it must start with https:// or http://"),
        };
        if text.contains(['@', '?', '#']) {
            return Err("it can't hold a user, a query or a fragment");
        }
        let host = uri.host().filter(|host| !host.is_empty()).ok_or("it names no host")?.to_lowercase();
        let has_port = uri.authority().is_some_and(|authority| authority.as_str().len() > host.len());
        if has_port && uri.port_u16().is_none() {
            return Err("its port is not a number up to 65535");
        }
        let default_port = if secure { 443 } else { 80 };
        let authority = match uri.port_u16() {
            Some(port) if port != default_port => format!("{host}:{port}"),
            _ => host.clone(),
        };
        let host = host.trim_matches(['[', ']']).to_owned();
        let prefix = uri.path().trim_end_matches('/').to_owned();
        Ok(Self { secure, authority, host, prefix })
    }
}
