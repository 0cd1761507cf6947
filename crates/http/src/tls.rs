//! The TLS configuration of every client and server in `lf`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use anyhow::Context;
use parking_lot::RwLock;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, WantsVerifier};

/// The PEM files of a TLS server.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TlsFiles {
    /// The certificate chain.
    pub cert: PathBuf,
    /// Its private key.
    pub key: PathBuf,
}

/// Loaded on first use, so that a project with no HTTPS module never reads them.
static SYSTEM_ROOTS: LazyLock<RootCertStore> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots
});

pub fn system_roots() -> RootCertStore {
    SYSTEM_ROOTS.clone()
}

/// A client's configuration, up to the choice of how to verify the server.
pub fn client_builder() -> Result<ConfigBuilder<ClientConfig, WantsVerifier>, rustls::Error> {
    ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()
}

/// Trusts the system's roots and those in `ca`.
pub fn client(ca: Option<&Path>) -> anyhow::Result<ClientConfig> {
    let mut roots = system_roots();
    if let Some(ca) = ca {
        for certificate in certificates(ca)? {
            roots.add(certificate).with_context(|| format!("{} holds a bad root", ca.display()))?;
        }
    }
    Ok(client_builder()?.with_root_certificates(roots).with_no_client_auth())
}

pub fn server(identity: Arc<Identity>) -> anyhow::Result<ServerConfig> {
    let builder =
        ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder.with_no_client_auth().with_cert_resolver(identity))
}

/// A server's certificate and key, which can be renewed while it serves.
#[derive(Debug)]
pub struct Identity(RwLock<Arc<CertifiedKey>>);

impl Identity {
    pub fn load(TlsFiles { cert, key }: &TlsFiles) -> anyhow::Result<Self> {
        let chain = certificates(cert)?;
        let private = PrivateKeyDer::from_pem_file(key)
            .with_context(|| format!("cannot read a PEM private key from {}", key.display()))?;
        let certified = CertifiedKey::from_der(chain, private, &provider())
            .with_context(|| format!("{} is not the key of {}", key.display(), cert.display()))?;
        Ok(Self(RwLock::new(certified.into())))
    }

    pub fn replace(&self, files: &TlsFiles) -> anyhow::Result<()> {
        *self.0.write() = Self::load(files)?.0.into_inner();
        Ok(())
    }
}

impl ResolvesServerCert for Identity {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(Arc::clone(&self.0.read()))
    }
}

/// Does not use the process's default provider: an application that links our client may have two.
/// ring lacks post-quantum key exchange, but builds with only a C compiler.
#[allow(deprecated)]
fn provider() -> Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let found: Vec<_> = CertificateDer::pem_file_iter(path)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read certificates from {}", path.display()))?;
    anyhow::ensure!(!found.is_empty(), "{} holds no PEM certificate", path.display());
    Ok(found)
}
