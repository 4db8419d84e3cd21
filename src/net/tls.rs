//! Whom we trust.

use std::path::Path;
use std::sync::Arc;

use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, WantsVerifier, WantsVersions};
use tokio_rustls::TlsConnector;

use crate::config::ConfigError;
use crate::files::read_text_file;

const MAX_CA_FILE_BYTES: u64 = 4 << 20;

/// The system's roots and those in `ca_file`.
pub fn connector(ca_file: Option<&Path>) -> Result<TlsConnector, ConfigError> {
    let mut roots = RootCertStore::empty();
    if let Some(path) = ca_file {
        add_file(&mut roots, path).map_err(|cause| {
            ConfigError(format!("`ca_file` {}: {cause}; set it to a PEM file of CA certificates", path.display()))
        })?;
    }
    // Lent, so that they are freed as one block that can be handed back, and not as holes between the roots.
    let system = rustls_native_certs::load_native_certs().certs;
    roots.add_parsable_certificates(system.iter().map(|certificate| CertificateDer::from(certificate.as_ref())));
    let mut config = with_ring(ClientConfig::builder_with_provider).with_root_certificates(roots).with_no_client_auth();
    // Sessions last for days, so a cache of tickets would only take up memory.
    config.resumption = Resumption::disabled();
    Ok(Arc::new(config).into())
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc")]
pub fn with_ring<Side: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    builder(Arc::new(ring::default_provider())).with_safe_default_protocol_versions().expect("ring has TLS 1.2 and 1.3")
}

fn add_file(roots: &mut RootCertStore, path: &Path) -> anyhow::Result<()> {
    for certificate in CertificateDer::pem_slice_iter(read_text_file(path, MAX_CA_FILE_BYTES)?.as_bytes()) {
        roots.add(certificate?)?;
    }
    anyhow::ensure!(!roots.is_empty(), "it holds no certificate");
    Ok(())
}
