//! Authentication and authorization, both delegated to the hub.

mod access;
mod authenticator;
mod authorizer;
mod cache;
mod impersonation;
mod trust;

use std::{collections::BTreeMap, time::Duration};

use http::HeaderMap;
use k8s_openapi::api::authentication::v1::UserInfo;
use percent_encoding::percent_decode_str;

pub(crate) use self::{access::Access, authenticator::Peer, impersonation::impersonate};
pub use self::{authenticator::Authenticator, authorizer::Authorizer};

const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct User {
    pub(crate) name: String,
    uid: Option<String>,
    groups: Vec<String>,
    extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }.with_standing()
    }

    /// Adds the group that says whether the user is authenticated, on which access to discovery rests.
    fn with_standing(mut self) -> Self {
        let standing = if self.name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED };
        if !self.is_in(standing) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(standing.into());
        }
        self
    }

    fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub(crate) fn info(&self) -> UserInfo {
        let Self { name, uid, groups, extra } = self.clone();
        UserInfo { username: Some(name), uid, groups: Some(groups), extra: (!extra.is_empty()).then_some(extra) }
    }
}

/// The non-empty values of a header. They may be any UTF-8.
fn header_values<'a>(headers: &'a HeaderMap, name: &str) -> impl Iterator<Item = String> + use<'a> {
    let values = headers.get_all(name).into_iter().filter(|value| !value.is_empty());
    values.map(|value| String::from_utf8_lossy(value.as_bytes()).into_owned())
}

/// The extra attributes in headers that start with one of the lowercase `prefixes`.
fn extra_attributes(headers: &HeaderMap, prefixes: &[impl AsRef<str>]) -> BTreeMap<String, Vec<String>> {
    let mut extra = BTreeMap::<_, Vec<_>>::new();
    for name in headers.keys().map(|name| name.as_str()) {
        if let Some(key) = prefixes.iter().find_map(|prefix| name.strip_prefix(prefix.as_ref())) {
            let key = percent_decode_str(key).decode_utf8().unwrap_or(key.into()).into_owned();
            extra.entry(key).or_default().extend(header_values(headers, name));
        }
    }
    extra
}

/// Asks the hub for a review, a few times if it fails, and within ten seconds in all.
async fn review<T, F: Future<Output = kube::Result<T>>>(ask: impl Fn() -> F) -> Result<T, String> {
    let attempts = async {
        for pause in [250, 500, 1000] {
            match ask().await {
                Err(kube::Error::Api(status)) if status.code < 500 && status.code != 429 => return Err(status.message),
                Err(_) => tokio::time::sleep(Duration::from_millis(pause)).await,
                Ok(answer) => return Ok(answer),
            }
        }
        ask().await.map_err(|error| crate::describe(&error))
    };
    tokio::time::timeout(Duration::from_secs(10), attempts)
        .await
        .unwrap_or_else(|_| Err("the hub did not answer".into()))
}

#[cfg(test)]
mod tests {
    use http::HeaderValue;

    use super::*;

    #[test]
    fn extra_keys_are_decoded_and_values_may_be_any_text() {
        let mut headers = HeaderMap::new();
        headers.append("x-remote-extra-kubernetes.io%2fpod", HeaderValue::from_bytes("é, a".as_bytes()).unwrap());
        headers.append("x-remote-extra-kubernetes.io%2fpod", HeaderValue::from_static("b"));
        headers.append("x-remote-extra-%ff", HeaderValue::from_static("c"));
        headers.append("x-other", HeaderValue::from_static("d"));
        let expected =
            [("kubernetes.io/pod".into(), vec!["é, a".into(), "b".into()]), ("%ff".into(), vec!["c".into()])];
        assert_eq!(extra_attributes(&headers, &["x-remote-extra-"]), expected.into());
    }
}
