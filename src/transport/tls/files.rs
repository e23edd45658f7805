//! Certificates and keys from PEM files. Every failure names its file and shows none of it.

use std::fs::File;
use std::io::Read;

use pem::Pem;
use pkcs8::EncryptedPrivateKeyInfoRef;
use rustls::RootCertStore;
use rustls::crypto::CryptoProvider;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::sign::CertifiedKey;

use crate::error;
use crate::error::{Error, Result};
use crate::options::{Opt, Options};

/// Far above any bundle of authorities; it keeps a wrong path from filling memory.
const MAX_FILE_BYTES: u64 = 16 << 20;
/// How the label of every kind of key ends.
const KEY_LABEL: &str = "PRIVATE KEY";
const CONVERT: &str = "convert it with `openssl pkcs8 -topk8`";

#[derive(Debug)]
pub struct Authorities {
    pub certificates: Vec<CertificateDer<'static>>,
    pub roots: RootCertStore,
}

#[derive(Clone, Copy)]
struct PemFile<'a> {
    option: Opt,
    path: &'a str,
}

impl PemFile<'_> {
    fn fault(self, cause: impl std::fmt::Display) -> Error {
        error!(EINVAL, "{} {:?}: {cause}", self.option, self.path)
    }

    fn blocks(self) -> Result<Vec<Pem>> {
        let mut bytes = Vec::new();
        File::open(self.path)
            .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
            .map_err(|cause| self.fault(cause))?;
        if bytes.len() as u64 > MAX_FILE_BYTES {
            return Err(self.fault("the file is larger than 16 MiB"));
        }
        // The parser's own messages can quote the file.
        pem::parse_many(bytes).map_err(|_| self.fault("a PEM block in it is damaged"))
    }

    fn certificates(self) -> Result<Vec<CertificateDer<'static>>> {
        let blocks = self.blocks()?.into_iter().filter(|block| block.tag() == "CERTIFICATE");
        let certificates: Vec<_> = blocks.map(|block| block.into_contents().into()).collect();
        if certificates.is_empty() {
            return Err(
                self.fault("it holds no certificate as PEM (ASCII text with BEGIN CERTIFICATE)")
            );
        }
        Ok(certificates)
    }

    fn key(self, password: &str) -> Result<PrivateKeyDer<'static>> {
        let block = (self.blocks()?.into_iter().find(|block| block.tag().ends_with(KEY_LABEL)))
            .ok_or_else(|| self.fault("it holds no private key as PEM (ASCII text)"))?;
        if block.headers().get("Proc-Type").is_some() {
            return Err(self.fault(format_args!("the key has OpenSSL's old encryption; {CONVERT}")));
        }
        let der = match block.tag() {
            "ENCRYPTED PRIVATE KEY" => self.decrypt(block.contents(), password)?,
            _ => block.into_contents(),
        };
        der.try_into().map_err(|_| self.fault("the key is not PKCS#8, PKCS#1 or SEC1"))
    }

    fn decrypt(self, der: &[u8], password: &str) -> Result<Vec<u8>> {
        let option = Opt::TlsPassword;
        if password.is_empty() {
            return Err(self.fault(format_args!("the key is encrypted and {option} is not set")));
        }
        let encrypted = EncryptedPrivateKeyInfoRef::try_from(der)
            .map_err(|_| self.fault(format_args!("the key's encryption is unknown; {CONVERT}")))?;
        let key = (encrypted.decrypt(password))
            .map_err(|_| self.fault(format_args!("{option} does not unlock the key")))?;
        Ok(key.as_bytes().to_vec())
    }
}

pub fn authorities(path: &str) -> Result<Authorities> {
    let file = PemFile { option: Opt::TlsCa, path };
    let certificates = file.certificates()?;
    let mut roots = RootCertStore::empty();
    for (number, certificate) in (1..).zip(&certificates) {
        (roots.add(certificate.clone())).map_err(|cause| {
            file.fault(format_args!("certificate {number} is unusable: {cause}"))
        })?;
    }
    Ok(Authorities { certificates, roots })
}

/// This socket's own chain and key, if both are set.
pub fn identity(options: &Options, provider: &CryptoProvider) -> Result<Option<CertifiedKey>> {
    if options.tls_cert.is_empty() || options.tls_key.is_empty() {
        return Ok(None);
    }
    let chain_file = PemFile { option: Opt::TlsCert, path: &options.tls_cert };
    let key_file = PemFile { option: Opt::TlsKey, path: &options.tls_key };
    let chain = chain_file.certificates()?;
    let key =
        provider.key_provider.load_private_key(key_file.key(&options.tls_password)?).map_err(
            |_| key_file.fault("the key is not RSA (2048 to 4096 bits), P-256, P-384 or Ed25519"),
        )?;
    let identity = CertifiedKey::new(chain, key);
    match identity.keys_match() {
        Ok(()) => Ok(Some(identity)),
        Err(rustls::Error::InconsistentKeys(_)) => Err(key_file.fault(format_args!(
            "the key does not match the first certificate in {:?}",
            chain_file.path
        ))),
        Err(cause) => Err(chain_file
            .fault(format_args!("the first certificate {}", super::reasons::defect(&cause)))),
    }
}
