//! What a verified certificate says of its owner.

use std::net::IpAddr;

use pem::{EncodeConfig, LineEnding, Pem};
use x509_cert::certificate::{CertificateInner, Raw};
use x509_cert::der::Decode;
use x509_cert::ext::pkix::SubjectAltName;
use x509_cert::ext::pkix::name::GeneralName;

use crate::transport::Credential;

pub fn of(der: &[u8], which: Credential<'_>) -> Option<Vec<u8>> {
    if which == Credential::Certificate {
        let lines = EncodeConfig::new().set_line_ending(LineEnding::LF);
        return Some(pem::encode_config(&Pem::new("CERTIFICATE", der), lines).into_bytes());
    }
    // The strict profile refuses oddities, such as long serial numbers, that the verifier allows.
    let certificate = CertificateInner::<Raw>::from_der(der).ok()?;
    let fields = certificate.tbs_certificate();
    let text = match which {
        Credential::Subject => fields.subject().to_string(),
        Credential::CommonName => {
            plain(fields.subject().common_name().ok()??.value().into_owned())?
        }
        Credential::Names => {
            let (_critical, names) = fields.get_extension::<SubjectAltName>().ok()??;
            names.0.iter().filter_map(labelled).filter_map(plain).collect::<Vec<_>>().join("\n")
        }
        _ => return None,
    };
    Some(text.into_bytes())
}

fn labelled(name: &GeneralName) -> Option<String> {
    Some(match name {
        GeneralName::DnsName(name) => format!("DNS:{name}"),
        GeneralName::UniformResourceIdentifier(uri) => format!("URI:{uri}"),
        GeneralName::Rfc822Name(address) => format!("email:{address}"),
        GeneralName::IpAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes.as_bytes()).map(IpAddr::from);
            let v6 = <[u8; 16]>::try_from(bytes.as_bytes()).map(IpAddr::from);
            format!("IP:{}", v4.or(v6).ok()?)
        }
        _ => return None,
    })
}

/// A NUL or a line break would let one name pass for another.
fn plain(name: String) -> Option<String> {
    (!name.contains(char::is_control)).then_some(name)
}
