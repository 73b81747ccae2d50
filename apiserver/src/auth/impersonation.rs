use http::HeaderMap;

use super::{
    access::Access,
    authorizer::Authorizer,
    headers::{extra_attributes, header_values},
    user::User,
};
use crate::error::ApiError;

/// The user whom the `Impersonate-*` headers name, if there are any and `caller` may act as every part of it.
///
/// The hub resolves these headers before it proxies a request, so they arrive on direct calls only.
pub(crate) async fn impersonate(
    authorizer: &Authorizer,
    caller: &User,
    headers: &HeaderMap,
) -> Result<Option<User>, ApiError> {
    let mut user = User {
        name: header_values(headers, "impersonate-user").next().unwrap_or_default(),
        uid: header_values(headers, "impersonate-uid").next(),
        groups: header_values(headers, "impersonate-group").collect(),
        extra: extra_attributes(headers, &["impersonate-extra-"]),
    };
    if user == User::default() {
        return Ok(None);
    } else if user.name.is_empty() {
        return Err(ApiError::bad_request(
            "impersonating a group, a uid or an extra attribute needs Impersonate-User too",
        ));
    }

    let core = |resource, namespace, name: &str| Access::core("impersonate", resource, namespace, Some(name.into()));
    let attribute = |resource, subresource: &str, name: &str| Access {
        group: "authentication.k8s.io".into(),
        subresource: subresource.into(),
        ..core(resource, "", name)
    };
    let account = service_account(&user.name);
    let mut needed =
        vec![account.map_or_else(
            || core("users", "", &user.name),
            |(namespace, name)| core("serviceaccounts", namespace, name),
        )];
    needed.extend(user.groups.iter().map(|group| core("groups", "", group)));
    needed.extend(user.uid.iter().map(|uid| attribute("uids", "", uid)));
    for (key, values) in &user.extra {
        needed.extend(values.iter().map(|value| attribute("userextras", key, value)));
    }
    for access in &needed {
        authorizer.authorize(caller, access).await?;
    }
    let account = account.and_then(|(namespace, name)| User::service_account(namespace, name));
    if let Some(account) = account.filter(|_| user.groups.is_empty()) {
        user.groups = account.groups;
    }
    Ok(Some(user.with_authenticated_group()))
}

/// The namespace and name of the ServiceAccount that a user name stands for.
fn service_account(user: &str) -> Option<(&str, &str)> {
    let (namespace, name) = user.strip_prefix("system:serviceaccount:")?.split_once(':')?;
    User::service_account(namespace, name).map(|_| (namespace, name))
}
