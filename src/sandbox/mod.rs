//! The server's side of the protocol, as we read it, for rehearsals and the demo. It keeps nothing on disk.

mod device;
mod registry;
mod routes;
mod session;
pub mod simulated;

use std::cell::RefCell;
use std::rc::Rc;

use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub use self::device::Push;
pub use self::registry::{Happening, Registry};
use crate::net::listener::{Client, accept, answer};

const MAX_CLIENTS: usize = 4096;

pub type Sandbox = Rc<RefCell<Registry>>;

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, sandbox: Sandbox) {
    accept(listener, MAX_CLIENTS, |stream| serve_client(Box::new(stream), tls.clone(), sandbox.clone())).await;
}

async fn serve_client(mut client: Client, tls: Option<TlsAcceptor>, sandbox: Sandbox) {
    if let Some(tls) = tls {
        let Ok(secured) = tls.accept(client).await else { return };
        client = Box::new(secured);
    }
    answer(client, |request| routes::route(sandbox.clone(), request)).await;
}
