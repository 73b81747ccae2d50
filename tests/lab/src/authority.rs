//! Certificate authorities and the certificates they issue.

use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose, SigningKey,
};
use rustls::pki_types::{CertificateDer, pem::PemObject};

const ORGANIZATION_OID: [u64; 4] = [2, 5, 4, 10];

pub struct Authority(CertifiedIssuer<'static, KeyPair>);

#[derive(Clone)]
pub struct Identity {
    pub certificate_pem: String,
    pub key_pem: String,
}

impl Authority {
    pub fn new(name: &str) -> Self {
        let mut params = subject(name, &[]);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    /// A client certificate for a Kubernetes user, in at most two groups.
    pub fn client(&self, common_name: &str, groups: &[&str]) -> Identity {
        // rcgen keeps one value per attribute type, and has two spellings of this type.
        let organizations = [DnType::OrganizationName, DnType::CustomDnType(ORGANIZATION_OID.to_vec())];
        assert!(groups.len() <= organizations.len(), "a lab certificate holds at most two groups");
        let mut params = subject(common_name, &[]);
        for (attribute, group) in organizations.into_iter().zip(groups) {
            params.distinguished_name.push(attribute, *group);
        }
        self.issue(params, ExtendedKeyUsagePurpose::ClientAuth)
    }

    /// A client certificate without a version or extensions, as `openssl x509 -req` long made them.
    pub fn client_v1(&self, common_name: &str, groups: &[&str]) -> Identity {
        let parts =
            |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|part| part.read_der())).unwrap();
        let sequence = |parts: &[Vec<u8>]| {
            yasna::construct_der(|writer| {
                writer.write_sequence(|items| parts.iter().for_each(|part| items.next().write_der(part)))
            })
        };
        let identity = self.client(common_name, groups);
        let certificate = parts(&CertificateDer::from_pem_slice(identity.certificate_pem.as_bytes()).unwrap());
        let signed = sequence(&parts(&certificate[0])[1..7]);
        let signature = self.0.key().sign(&signed).unwrap();
        let signature = yasna::construct_der(|writer| writer.write_bitvec_bytes(&signature, 8 * signature.len()));
        let text = BASE64_STANDARD.encode(sequence(&[signed, certificate[1].clone(), signature]));
        Identity {
            certificate_pem: format!("-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"),
            ..identity
        }
    }

    /// A serving certificate that is its own CA, as `openssl req -x509` makes it.
    pub fn self_signed_server(names: &[&str]) -> Identity {
        let (mut params, key) = (subject("lab server", names), KeyPair::generate().unwrap());
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        Identity { certificate_pem: params.self_signed(&key).unwrap().pem(), key_pem: key.serialize_pem() }
    }

    /// A serving certificate for DNS names and IP addresses.
    pub fn server(&self, names: &[&str]) -> Identity {
        self.issue(subject("lab server", names), ExtendedKeyUsagePurpose::ServerAuth)
    }

    fn issue(&self, mut params: CertificateParams, purpose: ExtendedKeyUsagePurpose) -> Identity {
        params.extended_key_usages = vec![purpose];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate().unwrap();
        Identity { certificate_pem: params.signed_by(&key, &self.0).unwrap().pem(), key_pem: key.serialize_pem() }
    }
}

fn subject(common_name: &str, alternative_names: &[&str]) -> CertificateParams {
    let alternative_names: Vec<_> = alternative_names.iter().map(ToString::to_string).collect();
    let mut params = CertificateParams::new(alternative_names).unwrap();
    params.distinguished_name.push(DnType::CommonName, common_name);
    params
}
