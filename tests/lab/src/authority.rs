//! Certificate authorities and the certificates they issue.

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};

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
