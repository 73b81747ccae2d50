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
pub(super) struct Pair {
    pub(super) chain: Vec<u8>,
    pub(super) key: Vec<u8>,
}

#[derive(Clone, PartialEq)]
pub(super) struct Ring {
    pub(super) serving: Pair,
    pub(super) next: Option<Pair>,
    /// The CAs of both, or of `serving` and the one before it.
    pub(super) bundle: Vec<u8>,
}

pub(super) struct Rules {
    /// The first is the one that the hub checks.
    pub(super) names: Vec<String>,
    pub(super) lifetime: i64,
}

impl Pair {
    pub(super) fn expiry(&self) -> Option<i64> {
        Some(parse_x509_pem(&self.chain).ok()?.1.parse_x509().ok()?.validity().not_after.timestamp())
    }

    /// What follows the first certificate.
    fn authority(&self) -> &[u8] {
        parse_x509_pem(&self.chain).map_or(&[], |(rest, _)| rest)
    }
}

impl Rules {
    /// The ring as it should be at `now`. `is_published` says that the hub has the bundle of the one that was `found`.
    pub(super) fn turn(&self, found: Option<Ring>, is_published: bool, now: i64) -> Result<Ring> {
        let Some(mut ring) = found else { return self.new_ring(now) };
        let (age, next_age) = (self.age(&ring.serving, now), ring.next.as_ref().and_then(|next| self.age(next, now)));
        match (age, next_age) {
            (None, None) => return self.new_ring(now),
            (Some((age, lifetime)), None) if age >= lifetime.min(self.lifetime) * 2 / 3 => {
                let next = self.issue(now)?;
                (ring.bundle, ring.next) = ([ring.serving.authority(), next.authority()].concat(), Some(next));
            }
            (Some((_, lifetime)), Some((waited, _))) if !is_published || waited < lifetime.min(self.lifetime) / 9 => {}
            (Some(_), None) => {}
            (_, Some(_)) => ring.serving = ring.next.take().unwrap_or(ring.serving),
        }
        Ok(ring)
    }

    fn new_ring(&self, now: i64) -> Result<Ring> {
        let serving = self.issue(now)?;
        Ok(Ring { bundle: serving.authority().into(), serving, next: None })
    }

    /// Its age and its lifetime, unless it is unusable or has expired.
    fn age(&self, pair: &Pair, now: i64) -> Option<(i64, i64)> {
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

    fn issue(&self, now: i64) -> Result<Pair> {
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
        Ok(Pair {
            chain: (leaf.signed_by(&key, &authority)?.pem() + &authority.pem()).into(),
            key: key.serialize_pem().into(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rules() -> Rules {
        Rules { names: vec!["a.svc".into()], lifetime: 90 }
    }

    #[test]
    fn a_certificate_is_trusted_before_it_is_served_and_replaced_before_it_expires() {
        let (mut ring, mut changes) = (rules().turn(None, false, 10_000).unwrap(), Vec::new());
        for now in 10_000..10_200 {
            let next = rules().turn(Some(ring.clone()), true, now).unwrap();
            let trusts = |bundle: &[u8], pair: &Pair| {
                String::from_utf8_lossy(bundle).contains(str::from_utf8(pair.authority()).unwrap())
            };
            assert!(
                next.serving.authority().starts_with(b"-----BEGIN")
                    && trusts(&ring.bundle, &next.serving)
                    && trusts(&next.bundle, &ring.serving)
            );
            changes.extend((next.serving != ring.serving).then_some(now - 10_000));
            ring = next;
        }
        assert_eq!(changes, [70, 130, 190]);
    }

    #[test]
    fn one_that_the_hub_does_not_trust_waits_and_an_unusable_one_is_replaced_at_once() {
        let first = rules().turn(None, false, 10_000).unwrap();
        let renewed = rules().turn(Some(first.clone()), true, 10_060).unwrap();
        assert!(rules().turn(Some(renewed), false, 10_089).unwrap().serving == first.serving);
        let broken = Ring { serving: Pair { key: b"junk".into(), ..first.serving.clone() }, ..first.clone() };
        for (rules, ring, now) in [
            (rules(), &first, 10_090),
            (rules(), &broken, 10_001),
            (Rules { names: vec!["b.svc".into()], ..rules() }, &first, 10_001),
        ] {
            assert!(rules.turn(Some(ring.clone()), true, now).unwrap().bundle != first.bundle);
        }
    }
}
