//! Certificates as Go's TLS takes them, since helm and kubectl do.

use std::sync::Arc;

use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    crypto::{CryptoProvider, aws_lc_rs},
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use x509_parser::{parse_x509_certificate, time::ASN1Time};

type Certificates = Vec<CertificateDer<'static>>;

fn provider() -> Arc<CryptoProvider> {
    aws_lc_rs::default_provider().into()
}

pub fn certificates(pem: &[u8]) -> Certificates {
    CertificateDer::pem_slice_iter(pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem)).flatten().collect()
}

/// Trusts the system's authorities and `more`.
pub fn client_config(more: Certificates) -> Result<ClientConfig, Error> {
    let chains = Arc::new(rustls_platform_verifier::Verifier::new_with_extra_roots(more.clone(), provider())?);
    let builder = ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(builder
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(Trust { chains, trusted: more }))
        .with_no_client_auth())
}

pub(crate) fn trust_only(config: &mut ClientConfig, trusted: Certificates) -> Result<(), Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let chains = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build();
    let chains = chains.map_err(|error| Error::General(error.to_string()))?;
    config.dangerous().set_certificate_verifier(Arc::new(Trust { chains, trusted }));
    Ok(())
}

/// The certificate is the server's to judge. rustls would refuse one of X.509 version 1, as `openssl x509 -req` makes it.
pub fn present(config: &mut ClientConfig, chain: &[u8], key: &[u8]) -> Result<(), Error> {
    let unreadable = |what| Error::General(format!("the client's {what} is not in PEM, or is encrypted"));
    let chain = Some(certificates(chain)).filter(|chain| !chain.is_empty()).ok_or_else(|| unreadable("certificate"))?;
    let key =
        provider().key_provider.load_private_key(PrivateKeyDer::from_pem_slice(key).map_err(|_| unreadable("key"))?)?;
    config.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(CertifiedKey::new(chain, key)));
    Ok(())
}

/// A server's certificate that is itself trusted needs no chain, and may call itself a CA, as `openssl req -x509` has it.
#[derive(Debug)]
struct Trust {
    chains: Arc<dyn ServerCertVerifier>,
    trusted: Certificates,
}

impl ServerCertVerifier for Trust {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        if !self.trusted.iter().any(|trusted| trusted == own) {
            return self.chains.verify_server_cert(own, intermediates, name, ocsp, now);
        }
        let (_, parsed) = parse_x509_certificate(own).map_err(|_| CertificateError::BadEncoding)?;
        if !ASN1Time::from_timestamp(now.as_secs() as i64).is_ok_and(|now| parsed.validity().is_valid_at(now)) {
            return Err(CertificateError::Expired.into());
        }
        verify_server_name(&ParsedCertificate::try_from(own)?, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.chains.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.chains.supported_verify_schemes()
    }
}
