//! TLS on both sides: the authorities that a client trusts, and the certificate that a listener shows.

use std::io;
use std::path::Path;
use std::sync::Arc;

use anyhow::Context;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use rustls::server::NoServerSessionStorage;
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, ServerConfig, WantsVerifier, WantsVersions};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use super::{NetError, Stream};
use crate::config_loader::ConfigError;
use crate::os::files::{read_plain_file, without_byte_order_mark};

const MAX_PEM_BYTES: u64 = 4 << 20;

/// The system's root certificates, and those in `ca_file`.
#[derive(Clone)]
pub struct Trust(Arc<ClientConfig>);

impl Trust {
    /// For the key `ca_file`. It reads files, so it may block.
    pub fn load(ca_file: Option<&Path>) -> Result<Self, ConfigError> {
        Self::of_system_and(ca_file).map_err(|cause| {
            let path = ca_file.unwrap_or(Path::new("")).display();
            ConfigError(format!("`ca_file` {path}: {cause}; set it to a PEM file of CA certificates"))
        })
    }

    /// It fails only for a bad `ca_file`.
    pub fn of_system_and(ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            for certificate in read_certificates(path)? {
                roots.add(certificate)?;
            }
        }
        // Passed by reference, so that they are freed as one block, and not as holes between the roots that we keep.
        let system = rustls_native_certs::load_native_certs().certs;
        roots.add_parsable_certificates(system.iter().map(|certificate| CertificateDer::from(certificate.as_ref())));
        roots.roots.shrink_to_fit();

        let builder = with_ring(ClientConfig::builder_with_provider);
        let mut config = builder.with_root_certificates(roots).with_no_client_auth();
        // Sessions last for days, so a cache of tickets would only take up memory.
        config.resumption = Resumption::disabled();
        Ok(Self(Arc::new(config)))
    }

    /// Does the handshake. The caller sets the deadline.
    pub async fn secure(&self, host: &str, tcp: TcpStream) -> Result<Stream, NetError> {
        let name =
            ServerName::try_from(host.to_owned()).map_err(|error| NetError::tls(host, &io::Error::other(error)))?;
        // Boxed, so that a session's task doesn't keep room for a handshake for as long as it lives.
        let handshake = Box::pin(TlsConnector::from(self.0.clone()).connect(name, tcp));
        Ok(Box::new(handshake.await.map_err(|error| NetError::tls(host, &error))?))
    }
}

/// A listener's side, from two PEM files. It may block, and its error names the file at fault.
pub fn acceptor(certificate_file: &Path, key_file: &Path) -> anyhow::Result<TlsAcceptor> {
    let certificate_path = certificate_file.display();
    let key_path = key_file.display();
    let chain = read_certificates(certificate_file)
        .with_context(|| format!("cannot use the certificate {certificate_path}"))?;
    let key = read_key(key_file).with_context(|| format!("cannot use the key {key_path}"))?;
    let builder = with_ring(ServerConfig::builder_with_provider).with_no_client_auth();
    let mut config = builder
        .with_single_cert(chain, key)
        .with_context(|| format!("the certificate {certificate_path} and the key {key_path} don't make a pair"))?;
    // Few clients would resume, so a cache of sessions would only take up memory.
    config.session_storage = Arc::new(NoServerSessionStorage {});
    config.send_tls13_tickets = 0;
    Ok(TlsAcceptor::from(Arc::new(config)))
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc")]
fn with_ring<Side: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    builder(Arc::new(ring::default_provider())).with_safe_default_protocol_versions().expect("ring has TLS 1.2 and 1.3")
}

fn read_certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let pem = without_byte_order_mark(read_plain_file(path, MAX_PEM_BYTES)?)?;
    // The parser's own error may quote a line, and the file may hold the key too.
    let certificates: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&pem).collect();
    let certificates = certificates.ok().context("it is damaged or cut off")?;
    anyhow::ensure!(!certificates.is_empty(), "it holds no certificate");
    Ok(certificates)
}

fn read_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    let pem = without_byte_order_mark(read_plain_file(path, MAX_PEM_BYTES)?)?;
    PrivateKeyDer::from_pem_slice(&pem).ok().context("it holds no private key, or an encrypted one")
}
