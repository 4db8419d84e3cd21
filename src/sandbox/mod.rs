//! The server's side of the protocol, as we read it, for rehearsals and the demo. It keeps nothing on disk.

mod registry;
mod routes;
mod session;
pub mod simulated;

use std::cell::RefCell;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

pub use self::registry::{Happening, Push, Registry};
use crate::net::listener::{accept, answer};
use crate::net::tls::with_ring;

const MAX_CLIENTS: usize = 4096;

pub type Sandbox = Rc<RefCell<Registry>>;

pub async fn serve(listener: TcpListener, tls: Option<TlsAcceptor>, sandbox: Sandbox) {
    accept(listener, MAX_CLIENTS, |stream| {
        let (tls, sandbox) = (tls.clone(), sandbox.clone());
        let respond = move |request| routes::route(sandbox.clone(), request);
        async move {
            let _ = stream.set_nodelay(true);
            let Some(tls) = tls else { return answer(stream, respond).await };
            if let Ok(stream) = tls.accept(stream).await {
                answer(stream, respond).await;
            }
        }
    })
    .await;
}

pub fn tls(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let unreadable = |path: &Path| format!("cannot read {} as PEM", path.display());
    let chain = CertificateDer::pem_file_iter(certificate)
        .and_then(Iterator::collect)
        .with_context(|| unreadable(certificate))?;
    let key = PrivateKeyDer::from_pem_file(key).with_context(|| unreadable(key))?;
    let config =
        with_ring(rustls::ServerConfig::builder_with_provider).with_no_client_auth().with_single_cert(chain, key);
    Ok(Arc::new(config.context("--tls-cert and --tls-key don't make a pair")?).into())
}
