//! How a client judges a server's certificate.

use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::files::{self, Authorities};
use super::reasons::path_error;
use super::system;
use crate::error;
use crate::error::Result;
use crate::options::{Opt, Options};

#[derive(Debug)]
pub struct ServerVerifier {
    /// `None` accepts any certificate.
    trust: Option<Trust>,
    algorithms: WebPkiSupportedAlgorithms,
}

#[derive(Debug)]
struct Trust {
    own: Option<Authorities>,
    system: Option<Arc<RootCertStore>>,
}

impl ServerVerifier {
    pub fn new(options: &Options, algorithms: WebPkiSupportedAlgorithms) -> Result<Self> {
        Ok(Self { trust: options.tls_verify.then(|| Trust::new(options)).transpose()?, algorithms })
    }
}

impl Trust {
    fn new(options: &Options) -> Result<Self> {
        let path = &options.tls_ca;
        let own = (!path.is_empty()).then(|| files::authorities(path)).transpose()?;
        if own.is_none() && !options.tls_trust_system {
            let (verify, ca, system) = (Opt::TlsVerify, Opt::TlsCa, Opt::TlsTrustSystem);
            return Err(error!(EINVAL, "{verify} needs {ca} or {system}"));
        }
        let system = match options.tls_trust_system.then(system::roots).transpose() {
            Err(_) if own.is_some() => None,
            system => system?,
        };
        Ok(Self { own, system })
    }

    fn stores(&self) -> impl Iterator<Item = &RootCertStore> {
        self.own.iter().map(|own| &own.roots).chain(self.system.as_deref())
    }

    fn lists(&self, certificate: &CertificateDer<'_>) -> bool {
        self.own.as_ref().is_some_and(|own| own.certificates.contains(certificate))
    }
}

impl ServerCertVerifier for ServerVerifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        _ocsp_response: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(certificate)?;
        let unknown_issuer = Err(CertificateError::UnknownIssuer.into());
        let all = self.algorithms.all;
        let mut verdict = unknown_issuer.clone();
        for roots in trust.stores() {
            if verdict == unknown_issuer {
                verdict = verify_server_cert_signed_by_trust_anchor(
                    &parsed,
                    roots,
                    intermediates,
                    now,
                    all,
                );
            }
        }
        if let Err(failure) = verdict {
            // `openssl req -x509` marks a self-signed certificate as an authority. Listed in the
            // CA file, it vouches for itself. Its dates were checked before this objection arose.
            let is_authority = path_error(&failure) == Some(&webpki::Error::CaUsedAsEndEntity);
            if !(is_authority && trust.lists(certificate)) {
                return Err(failure);
            }
        }
        verify_server_name(&parsed, name)?;
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
