//! When a certificate is replaced. Each has a CA of its own, whose key is thrown away, and which the hub comes to trust
//! well before the certificate is served. Times are Unix seconds.

use anyhow::Result;
use outfitter_apiserver::ServingCertificate;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa, KeyPair,
    KeyUsagePurpose,
};
use x509_parser::{extensions::GeneralName, pem::parse_x509_pem, time::ASN1Time};

/// For a hub whose clock is behind.
const BACKDATING: i64 = 3600;

/// As PEM. It has no `Debug`, so that the key cannot reach a log.
#[derive(Clone, PartialEq)]
pub(super) struct CertKeyPair {
    pub(super) chain: Vec<u8>,
    pub(super) key: Vec<u8>,
}

#[derive(Clone, PartialEq)]
pub(super) struct CertificateSet {
    pub(super) serving: CertKeyPair,
    pub(super) next: Option<CertKeyPair>,
    /// The CAs of both, or of `serving` and the one before it.
    pub(super) bundle: Vec<u8>,
}

pub(super) struct RotationPolicy {
    /// The first is the one that the hub checks.
    pub(super) names: Vec<String>,
    pub(super) lifetime: i64,
}

impl CertKeyPair {
    pub(super) fn expiry(&self) -> Option<i64> {
        Some(parse_x509_pem(&self.chain).ok()?.1.parse_x509().ok()?.validity().not_after.timestamp())
    }

    /// What follows the first certificate.
    fn authority(&self) -> &[u8] {
        parse_x509_pem(&self.chain).map_or(&[], |(rest, _)| rest)
    }
}

impl RotationPolicy {
    /// The set as it should be at `now`. `is_published` says that the hub has the bundle of the one that was `found`.
    pub(super) fn rotate(&self, found: Option<CertificateSet>, is_published: bool, now: i64) -> Result<CertificateSet> {
        let Some(mut set) = found else { return self.new_set(now) };
        let (age, next_age) = (self.age(&set.serving, now), set.next.as_ref().and_then(|next| self.age(next, now)));
        match (age, next_age) {
            (None, None) => return self.new_set(now),
            (Some((age, lifetime)), None) if age >= lifetime.min(self.lifetime) * 2 / 3 => {
                let next = self.issue(now)?;
                (set.bundle, set.next) = ([set.serving.authority(), next.authority()].concat(), Some(next));
            }
            (Some((_, lifetime)), Some((waited, _))) if !is_published || waited < lifetime.min(self.lifetime) / 9 => {}
            (Some(_), None) => {}
            (_, Some(_)) => set.serving = set.next.take().unwrap_or(set.serving),
        }
        Ok(set)
    }

    fn new_set(&self, now: i64) -> Result<CertificateSet> {
        let serving = self.issue(now)?;
        Ok(CertificateSet { bundle: serving.authority().into(), serving, next: None })
    }

    /// Its age and its lifetime, unless it is unusable or has expired.
    fn age(&self, pair: &CertKeyPair, now: i64) -> Option<(i64, i64)> {
        ServingCertificate::default().set(&pair.chain, &pair.key).ok()?;
        let (_, pem) = parse_x509_pem(&pair.chain).ok()?;
        let certificate = pem.parse_x509().ok()?;
        let (made, expiry) =
            (certificate.validity().not_before.timestamp() + BACKDATING, certificate.validity().not_after.timestamp());
        let is_named = certificate
            .subject_alternative_name()
            .ok()??
            .value
            .general_names
            .contains(&GeneralName::DNSName(self.names.first()?));
        (is_named && now < expiry).then_some((now - made, expiry - made))
    }

    fn issue(&self, now: i64) -> Result<CertKeyPair> {
        let (mut authority, mut leaf) = (CertificateParams::default(), CertificateParams::new(self.names.clone())?);
        for (params, name) in [(&mut authority, format!("outfitter-ca@{now}")), (&mut leaf, "outfitter".into())] {
            params.distinguished_name.push(DnType::CommonName, name);
            params.not_before = ASN1Time::from_timestamp(now - BACKDATING)?.to_datetime();
            params.not_after = ASN1Time::from_timestamp(now + self.lifetime)?.to_datetime();
        }
        (authority.is_ca, authority.key_usages) =
            (IsCa::Ca(BasicConstraints::Constrained(0)), vec![KeyUsagePurpose::KeyCertSign]);
        (leaf.extended_key_usages, leaf.use_authority_key_identifier_extension) =
            (vec![ExtendedKeyUsagePurpose::ServerAuth], true);
        let (authority, key) = (CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?, KeyPair::generate()?);
        Ok(CertKeyPair {
            chain: (leaf.signed_by(&key, &authority)?.pem() + &authority.pem()).into(),
            key: key.serialize_pem().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn policy() -> RotationPolicy {
        RotationPolicy { names: vec!["a.svc".into()], lifetime: 90 }
    }

    #[test]
    fn a_certificate_is_trusted_before_it_is_served_and_replaced_before_it_expires() {
        let (mut set, mut changes) = (policy().rotate(None, false, 10_000).unwrap(), Vec::new());
        for now in 10_000..10_200 {
            let next = policy().rotate(Some(set.clone()), true, now).unwrap();
            let trusts = |bundle: &[u8], pair: &CertKeyPair| {
                String::from_utf8_lossy(bundle).contains(str::from_utf8(pair.authority()).unwrap())
            };
            assert!(
                next.serving.authority().starts_with(b"-----BEGIN")
                    && trusts(&set.bundle, &next.serving)
                    && trusts(&next.bundle, &set.serving)
            );
            changes.extend((next.serving != set.serving).then_some(now - 10_000));
            set = next;
        }
        assert_eq!(changes, [70, 130, 190]);
    }

    #[test]
    fn one_that_the_hub_does_not_trust_waits_and_an_unusable_one_is_replaced_at_once() {
        let first = policy().rotate(None, false, 10_000).unwrap();
        let renewed = policy().rotate(Some(first.clone()), true, 10_060).unwrap();
        assert!(policy().rotate(Some(renewed), false, 10_089).unwrap().serving == first.serving);
        let broken =
            CertificateSet { serving: CertKeyPair { key: b"junk".into(), ..first.serving.clone() }, ..first.clone() };
        for (policy, set, now) in [
            (policy(), &first, 10_090),
            (policy(), &broken, 10_001),
            (RotationPolicy { names: vec!["b.svc".into()], ..policy() }, &first, 10_001),
        ] {
            assert!(policy.rotate(Some(set.clone()), true, now).unwrap().bundle != first.bundle);
        }
    }
}
