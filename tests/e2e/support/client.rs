//! Just enough of an HTTP client.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpStream};

use super::PATIENCE;

/// The status and body of the reply to a `route` such as `GET /metrics`.
pub fn try_ask(address: SocketAddr, route: &str, body: &str) -> io::Result<(u16, String)> {
    try_ask_with(address, route, &[], body)
}

pub fn try_ask_with(address: SocketAddr, route: &str, headers: &[&str], body: &str) -> io::Result<(u16, String)> {
    let (mut stream, mut reply) = (TcpStream::connect(address)?, String::new());
    stream.set_read_timeout(Some(PATIENCE))?;
    let head = format!("{route} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\nContent-Length: {}", body.len());
    let headers = String::from_iter(headers.iter().map(|header| format!("\r\n{header}")));
    stream.write_all(format!("{head}{headers}\r\n\r\n{body}").as_bytes())?;
    stream.read_to_string(&mut reply)?;
    let (head, body) = reply.split_once("\r\n\r\n").ok_or(io::ErrorKind::UnexpectedEof)?;
    Ok((head.split(' ').nth(1).unwrap().parse().unwrap(), body.to_owned()))
}

#[track_caller]
pub fn ask(address: SocketAddr, route: &str, body: &str) -> (u16, String) {
    try_ask(address, route, body).unwrap_or_else(|error| panic!("{route} on {address}: {error}"))
}
