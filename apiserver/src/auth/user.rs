use std::collections::BTreeMap;

use k8s_openapi::api::authentication::v1::UserInfo;

use crate::names;

pub(super) const ANONYMOUS: &str = "system:anonymous";
const AUTHENTICATED: &str = "system:authenticated";
const UNAUTHENTICATED: &str = "system:unauthenticated";

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct User {
    pub(crate) name: String,
    pub(super) uid: Option<String>,
    pub(super) groups: Vec<String>,
    pub(super) extra: BTreeMap<String, Vec<String>>,
}

impl User {
    pub(crate) fn named(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }.with_authenticated_group()
    }

    /// `None` if these are not names that one can have.
    pub(crate) fn service_account(namespace: &str, name: &str) -> Option<Self> {
        let is_valid = !namespace.contains('.') && [namespace, name].iter().all(|part| names::subdomain(part).is_ok());
        let groups = vec!["system:serviceaccounts".into(), format!("system:serviceaccounts:{namespace}")];
        is_valid.then(|| Self { name: format!("system:serviceaccount:{namespace}:{name}"), groups, ..Self::default() })
    }

    /// Adds the group that says whether the user is authenticated, on which access to discovery rests.
    pub(super) fn with_authenticated_group(mut self) -> Self {
        let group = if self.name == ANONYMOUS { UNAUTHENTICATED } else { AUTHENTICATED };
        if !self.is_in(group) && !self.is_in(UNAUTHENTICATED) {
            self.groups.push(group.into());
        }
        self
    }

    pub(super) fn is_in(&self, group: &str) -> bool {
        self.groups.iter().any(|own| own == group)
    }

    pub(crate) fn info(&self) -> UserInfo {
        let Self { name, uid, groups, extra } = self.clone();
        UserInfo { username: Some(name), uid, groups: Some(groups), extra: (!extra.is_empty()).then_some(extra) }
    }
}
