//! A small HTTP server that slow or many clients can't exhaust.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use tokio::net::{TcpListener, TcpSocket, UnixListener};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::connector::Io;

const CLIENT_DEADLINE: Duration = Duration::from_secs(10);
const BACKLOG: u32 = 1024;
const MAX_HEAD_BYTES: usize = 16 << 10;

/// `[::]` means IPv4 too, whatever the system's default, and IPv4 alone on a kernel without IPv6.
pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match new_socket(address) {
        Ok(socket) => socket,
        Err(error) if address.ip() == Ipv6Addr::UNSPECIFIED && is_unsupported_family(&error) => {
            return bind(SocketAddr::from((Ipv4Addr::UNSPECIFIED, address.port())));
        }
        Err(error) => return Err(error),
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

fn new_socket(address: SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() {
        return TcpSocket::new_v4();
    }
    let socket = TcpSocket::new_v6()?;
    rustix::net::sockopt::set_ipv6_v6only(&socket, false)?;
    Ok(socket)
}

fn is_unsupported_family(error: &io::Error) -> bool {
    Errno::from_io_error(error) == Some(Errno::AFNOSUPPORT)
}

/// A client's connection of any kind. Behind `dyn`, the program has one copy of hyper's server, not one for each kind.
pub type Client = Box<dyn Io + Send>;

/// A TCP or Unix socket that clients connect to.
pub trait Listener {
    async fn next_client(&self) -> io::Result<Client>;
}

impl Listener for TcpListener {
    async fn next_client(&self) -> io::Result<Client> {
        let (stream, _address) = self.accept().await?;
        let _ = stream.set_nodelay(true);
        Ok(Box::new(stream))
    }
}

impl Listener for UnixListener {
    async fn next_client(&self) -> io::Result<Client> {
        let (stream, _address) = self.accept().await?;
        Ok(Box::new(stream))
    }
}

/// Serves each client in a task of its own, for at most 10 s.
/// Past `max_clients` the oldest is dropped, so that stuck clients can't lock out a health check.
pub async fn accept<F: Future<Output = ()> + 'static>(
    listener: impl Listener,
    max_clients: usize,
    serve: impl Fn(Client) -> F,
) {
    let mut clients: VecDeque<JoinHandle<_>> = VecDeque::new();
    loop {
        let Ok(stream) = listener.next_client().await else {
            // Most likely out of descriptors, so trying again at once would only spin.
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        clients.retain(|client| !client.is_finished());
        if clients.len() >= max_clients {
            let oldest = clients.pop_front().expect("`max_clients` is at least 1");
            oldest.abort();
        }
        clients.push_back(spawn_local(timeout(CLIENT_DEADLINE, serve(stream))));
        // Lets this client be served before a flood of later ones pushes it out.
        tokio::task::yield_now().await;
    }
}

/// Answers one request, and then closes the connection unless the reply upgrades it.
pub async fn answer<F: Future<Output = Response<String>> + 'static>(
    stream: Client,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    let service = service_fn(|request| {
        let response = respond(request);
        async move {
            let mut response = response.await;
            response.headers_mut().entry("connection").or_insert(HeaderValue::from_static("close"));
            Ok::<_, Infallible>(response)
        }
    });
    let connection = http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(stream), service);
    let _ = connection.with_upgrades().await;
}

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
