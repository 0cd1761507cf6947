//! TLS settings, from PEM files.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Context;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::config::TlsFiles;

/// Read on first need: a project with no HTTPS module never pays for them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

/// Trusts the system's roots and those in `ca`.
pub fn client(ca: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut roots = SYSTEM_ROOTS.clone();
    if let Some(ca) = ca {
        for certificate in certificates(ca)? {
            roots.add(certificate).with_context(|| format!("{} holds a bad root", ca.display()))?;
        }
    }
    let builder = ClientConfig::builder_with_provider(provider());
    Ok(builder
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

pub fn server(TlsFiles { cert, key }: &TlsFiles) -> anyhow::Result<ServerConfig> {
    let chain = certificates(cert)?;
    let private = PrivateKeyDer::from_pem_file(key)
        .with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
    let builder = ServerConfig::builder_with_provider(provider());
    (builder.with_safe_default_protocol_versions()?.with_no_client_auth())
        .with_single_cert(chain, private)
        .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))
}

/// Named, not left to the process's default: an application that links our client may hold two.
#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but builds with only a C compiler"
)]
fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    anyhow::ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}
