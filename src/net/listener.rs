//! A small HTTP server that slow or many clients can't exhaust.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::Duration;

use futures_util::future::{FutureExt, LocalBoxFuture};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream, UnixListener, UnixStream};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::connector::Io;

const CLIENT_DEADLINE: Duration = Duration::from_secs(10);
const BACKLOG: u32 = 1024;
const MAX_HEAD_BYTES: usize = 16 << 10;
/// Clients leave this many descriptors to the rest of the program, or a quarter of the limit if that is more.
const FEWEST_SPARE_DESCRIPTORS: u64 = 16;
/// However short the descriptors are, a scrape and a health check can be served side by side.
const FEWEST_CLIENTS: usize = 2;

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

/// A client's connection of any kind.
pub type Client = Box<dyn Io + Send>;

/// A TCP or Unix socket that clients connect to.
pub trait Listener {
    type Stream: AsRawFd;

    async fn next_client(&self) -> io::Result<Self::Stream>;
}

impl Listener for TcpListener {
    type Stream = TcpStream;

    async fn next_client(&self) -> io::Result<TcpStream> {
        let (stream, _address) = self.accept().await?;
        let _ = stream.set_nodelay(true);
        Ok(stream)
    }
}

impl Listener for UnixListener {
    type Stream = UnixStream;

    async fn next_client(&self) -> io::Result<UnixStream> {
        let (stream, _address) = self.accept().await?;
        Ok(stream)
    }
}

/// Serves each client in a task of its own, for at most 10 s. Past `max_clients`, or when descriptors run short, the
/// oldest are dropped. So stuck clients can lock out neither a health check nor the agent's own files and sessions.
pub async fn accept<L: Listener, F: Future<Output = ()> + 'static>(
    listener: L,
    max_clients: usize,
    serve: impl Fn(L::Stream) -> F,
) {
    let mut clients = Clients::default();
    loop {
        let Ok(stream) = listener.next_client().await else {
            // Most likely out of descriptors, so trying again at once would only spin.
            clients.keep_newest(0);
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let allowed = if descriptors_are_short(&stream) { FEWEST_CLIENTS } else { max_clients };
        clients.keep_newest(allowed - 1);
        clients.add(serve(stream).boxed_local());
        // Lets this client be served before a flood of later ones pushes it out.
        tokio::task::yield_now().await;
    }
}

/// The kernel gives out the lowest free number, so all below the newest are in use.
fn descriptors_are_short(newest: &impl AsRawFd) -> bool {
    let Some(limit) = getrlimit(Resource::Nofile).current else { return false };
    let spare = FEWEST_SPARE_DESCRIPTORS.max(limit / 4);
    newest.as_raw_fd() as u64 + spare >= limit
}

/// Their tasks, the oldest first.
#[derive(Default)]
struct Clients(VecDeque<JoinHandle<()>>);

impl Clients {
    fn add(&mut self, serving: LocalBoxFuture<'static, ()>) {
        self.0.push_back(spawn_local(timeout(CLIENT_DEADLINE, serving).map(drop)));
    }

    fn keep_newest(&mut self, count: usize) {
        self.0.retain(|client| !client.is_finished());
        let excess = self.0.len().saturating_sub(count);
        for oldest in self.0.drain(..excess) {
            oldest.abort();
        }
    }
}

/// Answers one request, and then closes the connection unless the reply upgrades it.
pub async fn answer<Body: Into<Bytes> + 'static, F: Future<Output = Response<Body>> + 'static>(
    client: Client,
    respond: impl Fn(Request<Incoming>) -> F,
) {
    answer_any(client, &|request| respond(request).map(|response| response.map(Into::into)).boxed_local()).await;
}

type Responder<'a> = dyn Fn(Request<Incoming>) -> LocalBoxFuture<'static, Response<Bytes>> + 'a;

/// It has no type parameter, so that the program has one copy of hyper's server, and not one for each listener.
async fn answer_any(client: Client, respond: &Responder<'_>) {
    let service = service_fn(|request| {
        respond(request).map(|mut response| {
            response.headers_mut().entry("connection").or_insert(HeaderValue::from_static("close"));
            Ok::<_, Infallible>(response.map(Full::new))
        })
    });
    let connection = http1::Builder::new().max_buf_size(MAX_HEAD_BYTES).serve_connection(TokioIo::new(client), service);
    let _ = connection.with_upgrades().await;
}

pub fn reply(status: StatusCode, content_type: &'static str, body: impl Into<String>) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}
