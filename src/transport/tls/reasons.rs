//! TLS failures as sentences. `EACCES` means that our own check of a certificate failed.

use rustls::{AlertDescription as Alert, CertificateError as Defect, InvalidMessage};

use crate::error;
use crate::error::{Clue, Error};
use crate::options::Opt;

pub fn explain(failure: &rustls::Error, handshaking: bool) -> Error {
    use rustls::Error::*;
    let error = match failure {
        InvalidCertificate(_) => error!(EACCES, "the peer's certificate {}", defect(failure)),
        NoCertificatesPresented => {
            error!(EACCES, "the peer sent no certificate, and one is required")
        }
        AlertReceived(Alert::CertificateRequired) => {
            error!(EPROTO, "the peer requires a client certificate ({})", Opt::TlsCert)
        }
        AlertReceived(alert) if is_about_our_certificate(failure) => {
            error!(EPROTO, "the peer refused our certificate (TLS alert {alert:?})")
        }
        AlertReceived(alert) => error!(EPROTO, "the peer gave up (TLS alert {alert:?})"),
        InvalidMessage(
            self::InvalidMessage::InvalidContentType | self::InvalidMessage::UnknownProtocolVersion,
        ) if handshaking => error!(EPROTO, "the peer does not speak TLS"),
        PeerIncompatible(why) => {
            error!(EPROTO, "the peer shares no TLS version or algorithm with us ({why:?})")
        }
        _ => error!(EPROTO, "TLS failed: {failure}"),
    };
    let is_about_theirs = matches!(failure, InvalidCertificate(_) | NoCertificatesPresented);
    match is_about_theirs || is_about_our_certificate(failure) {
        true => error.with_clue(Clue::Certificate),
        false => error,
    }
}

pub fn is_about_our_certificate(failure: &rustls::Error) -> bool {
    matches!(
        failure,
        rustls::Error::AlertReceived(
            Alert::BadCertificate
                | Alert::UnsupportedCertificate
                | Alert::CertificateRevoked
                | Alert::CertificateExpired
                | Alert::CertificateUnknown
                | Alert::CertificateRequired
                | Alert::UnknownCA
                | Alert::AccessDenied
                | Alert::DecryptError
        )
    )
}

/// Completes the sentence "the certificate ...".
pub fn defect(failure: &rustls::Error) -> String {
    let rustls::Error::InvalidCertificate(defect) = failure else {
        return format!("is unusable: {failure}");
    };
    match (defect, path_error(failure)) {
        (Defect::UnknownIssuer, _) => {
            format!("comes from an unknown authority (see {})", Opt::TlsCa)
        }
        (Defect::BadSignature, _) => format!("has a wrong signature (see {})", Opt::TlsCa),
        (Defect::Expired | Defect::ExpiredContext { .. }, _) => "has expired".into(),
        (Defect::NotValidYet | Defect::NotValidYetContext { .. }, _) => "is not valid yet".into(),
        (Defect::NotValidForNameContext { expected, presented }, _) => {
            let why = if presented.is_empty() { ": it has no subjectAltName" } else { "" };
            format!("is not for the host name {}{why}", expected.to_str())
        }
        (_, Some(webpki::Error::CaUsedAsEndEntity)) => {
            "is self-signed or an authority's (CA:TRUE), and not trusted as a peer's own".into()
        }
        (_, Some(webpki::Error::UnsupportedCertVersion)) => {
            "is not X.509 version 3; issue it with a subjectAltName".into()
        }
        _ => format!("is unusable: {defect}"),
    }
}

/// The path builder's own objection, where rustls has no name for it.
pub fn path_error(failure: &rustls::Error) -> Option<&webpki::Error> {
    match failure {
        rustls::Error::InvalidCertificate(Defect::Other(other)) => other.0.downcast_ref(),
        _ => None,
    }
}
