//! TLS with as much checking of the server as `sslmode` asks for.

use std::error::Error;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres_rustls::MakeRustlsConnect;

/// What is verified in the server's certificate.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(crate) enum Checks {
    Nothing,
    Issuer,
    IssuerAndName,
}

#[derive(PartialEq)]
pub(crate) struct Tls {
    pub checks: Checks,
    /// A PEM file that takes the place of the system's roots.
    pub roots: Option<String>,
}

impl Tls {
    pub fn connector(&self) -> Result<MakeRustlsConnect, Box<dyn Error>> {
        let mut roots = RootCertStore::empty();
        match &self.roots {
            _ if self.checks == Checks::Nothing => {}
            Some(file) => {
                let certificates: Vec<_> = CertificateDer::pem_file_iter(file)
                    .and_then(Iterator::collect)
                    .map_err(|error| format!("cannot read `sslrootcert` {file}: {error}"))?;
                roots.add_parsable_certificates(certificates);
            }
            None => roots = lf_http::tls::system_roots(),
        }
        let builder = lf_http::tls::client_builder()?;
        let algorithms = builder.crypto_provider().signature_verification_algorithms;
        let verifier = Verifier { checks: self.checks, roots, algorithms };
        let config = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        Ok(MakeRustlsConnect::new(config.with_no_client_auth()))
    }
}

#[derive(Debug)]
struct Verifier {
    checks: Checks,
    roots: RootCertStore,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer<'_>,
        chain: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if self.checks >= Checks::Issuer {
            let (leaf, algorithms) = (ParsedCertificate::try_from(leaf)?, self.algorithms.all);
            verify_server_cert_signed_by_trust_anchor(&leaf, &self.roots, chain, now, algorithms)?;
            if self.checks == Checks::IssuerAndName {
                verify_server_name(&leaf, name)?;
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signed, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
