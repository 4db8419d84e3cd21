//! The server's side of the protocol, as we read it, for rehearsals and the demo. It keeps nothing on disk.

mod device;
mod registry;
mod routes;
mod session;
pub mod simulated;

use std::cell::RefCell;
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub use self::device::Push;
pub use self::registry::{Happening, Registry};
use crate::net::listener::{Client, accept, answer};
use crate::net::tls::with_ring;
use crate::os::files::read_text;

const MAX_CLIENTS: usize = 4096;
const MAX_PEM_BYTES: u64 = 1 << 20;

pub type Sandbox = Rc<RefCell<Registry>>;

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, sandbox: Sandbox) {
    accept(listener, MAX_CLIENTS, |client| serve_client(client, tls.clone(), sandbox.clone())).await;
}

async fn serve_client(mut client: Client, tls: Option<TlsAcceptor>, sandbox: Sandbox) {
    if let Some(tls) = tls {
        let Ok(secured) = tls.accept(client).await else { return };
        client = Box::new(secured);
    }
    answer(client, |request| routes::route(sandbox.clone(), request)).await;
}

pub fn tls(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let unreadable = |path: &Path| format!("cannot read {} as PEM", path.display());
    let chain = read_chain(certificate).with_context(|| unreadable(certificate))?;
    let key = read_key(key).with_context(|| unreadable(key))?;
    let builder = with_ring(rustls::ServerConfig::builder_with_provider).with_no_client_auth();
    let config = builder.with_single_cert(chain, key).context("--tls-cert and --tls-key don't make a pair")?;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

fn read_chain(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let text = read_text(File::open(path)?, MAX_PEM_BYTES)?;
    Ok(CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<_, _>>()?)
}

fn read_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    let text = read_text(File::open(path)?, MAX_PEM_BYTES)?;
    Ok(PrivateKeyDer::from_pem_slice(text.as_bytes())?)
}
