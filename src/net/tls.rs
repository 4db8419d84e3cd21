//! The certificate authorities that the agent trusts.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use rustix::fs::OFlags;
use rustls::client::Resumption;
use rustls::crypto::{CryptoProvider, ring};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, ConfigBuilder, ConfigSide, RootCertStore, WantsVerifier, WantsVersions};
use tokio_rustls::TlsConnector;

use crate::config_loader::ConfigError;
use crate::os::files::{open_plain_file, read_text};

const MAX_CA_FILE_BYTES: u64 = 4 << 20;

/// The system's root certificates, and those in `ca_file`.
#[derive(Clone)]
pub struct Trust(Arc<ClientConfig>);

impl Trust {
    /// Reads files, so it may block.
    pub fn load(ca_file: Option<&Path>) -> Result<Self, ConfigError> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = ca_file {
            add_file(&mut roots, path).map_err(|cause| {
                ConfigError(format!("`ca_file` {}: {cause}; set it to a PEM file of CA certificates", path.display()))
            })?;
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

    pub(super) fn connector(&self) -> TlsConnector {
        TlsConnector::from(self.0.clone())
    }
}

#[allow(deprecated, reason = "ring lacks post-quantum key exchange, but is far smaller than aws-lc")]
pub fn with_ring<Side: ConfigSide>(
    builder: fn(Arc<CryptoProvider>) -> ConfigBuilder<Side, WantsVersions>,
) -> ConfigBuilder<Side, WantsVerifier> {
    builder(Arc::new(ring::default_provider())).with_safe_default_protocol_versions().expect("ring has TLS 1.2 and 1.3")
}

fn add_file(roots: &mut RootCertStore, path: &Path) -> anyhow::Result<()> {
    // A pipe may never deliver, and can't be read again when the file changes.
    let file = open_plain_file(path, File::options().read(true), OFlags::empty())?;
    let text = read_text(file, MAX_CA_FILE_BYTES)?;
    for certificate in CertificateDer::pem_slice_iter(text.as_bytes()) {
        roots.add(certificate?)?;
    }
    anyhow::ensure!(!roots.is_empty(), "it holds no certificate");
    Ok(())
}
