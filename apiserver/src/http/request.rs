//! The one reading of a URL, which both authorization and dispatch use.
//!
//! kube-apiserver authorizes a proxied request by its own reading. This one must never be the broader of the two.

use http::{Method, Uri};
use percent_encoding::percent_decode_str;

use super::query::Query;
use crate::{auth::Access, error::ApiError, selector::FieldSelector};

#[derive(Debug)]
pub(super) struct RequestInfo {
    pub(super) access: Access,
    pub(super) query: Query,
    /// The URL names one object, as opposed to a selector that names one.
    pub(super) single: bool,
    /// The path has parts that no route has.
    pub(super) unroutable: bool,
}

impl RequestInfo {
    pub(super) fn parse(method: &Method, uri: &Uri) -> Result<Self, ApiError> {
        let path =
            percent_decode_str(uri.path()).decode_utf8().map_err(|_| ApiError::bad_request("the path is not UTF-8"))?;
        let query = Query::parse(uri.query().unwrap_or_default());
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        let ["apis", group, version, rest @ ..] = segments.as_slice() else {
            return Ok(Self::non_resource(method, &path, query));
        };
        let (watch_prefix, rest) = match rest {
            [] => return Ok(Self::non_resource(method, &path, query)),
            ["watch", rest @ ..] => (true, rest),
            _ => (false, rest),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace] | ["namespaces", namespace, "status" | "finalize", ..] => (*namespace, rest),
            ["namespaces", namespace, rest @ ..] => (*namespace, rest),
            _ => ("", rest),
        };
        let part = |index: usize| rest.get(index).copied().unwrap_or_default().to_owned();
        let single = !part(1).is_empty();
        let verb = match *method {
            _ if watch_prefix => "watch",
            Method::GET | Method::HEAD if single => "get",
            Method::GET | Method::HEAD if query.flag("watch") == Some(true) => "watch",
            Method::GET | Method::HEAD => "list",
            Method::POST => "create",
            Method::PUT => "update",
            Method::PATCH => "patch",
            Method::DELETE if single => "delete",
            Method::DELETE => "deletecollection",
            _ => "",
        };
        let mut access = Access {
            verb: verb.into(),
            group: (*group).into(),
            version: (*version).into(),
            namespace: namespace.into(),
            resource: part(0),
            name: part(1),
            subresource: part(2),
            ..Access::default()
        };
        if !single && matches!(verb, "list" | "watch" | "deletecollection") {
            access.label_selector = query.text("labelSelector").unwrap_or_default().into();
            access.field_selector = query.text("fieldSelector").unwrap_or_default().into();
            if verb != "deletecollection" && !watch_prefix {
                let selector = access.field_selector.parse::<FieldSelector>().unwrap_or_default();
                access.name = selector.exact_name().filter(|name| is_segment(name)).unwrap_or_default().into();
            }
        }
        let unroutable =
            rest.len() > 3 || !segments.iter().all(|part| is_segment(part)) || (watch_prefix && method != Method::GET);
        Ok(Self { access, query, single, unroutable })
    }

    fn non_resource(method: &Method, path: &str, query: Query) -> Self {
        let path = if path.is_empty() { "/" } else { path };
        let access = Access { verb: method.as_str().to_lowercase(), path: path.into(), ..Access::default() };
        Self { access, query, single: false, unroutable: false }
    }

    pub(super) fn is_write(&self) -> bool {
        self.access.is_resource() && !matches!(self.access.verb.as_str(), "get" | "list" | "watch")
    }
}

fn is_segment(text: &str) -> bool {
    !["", ".", ".."].contains(&text) && !text.contains(['/', '%'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(method: &str, url: &str) -> RequestInfo {
        RequestInfo::parse(&method.parse().unwrap(), &url.parse().unwrap()).unwrap()
    }

    #[test]
    fn urls_are_read_as_kube_apiserver_reads_them() {
        for (method, url, expected) in [
            ("GET", "things", "list  things  "),
            ("GET", "namespaces/a/things/?watch=", "watch a things  "),
            ("GET", "namespaces/a/things?watch=False&watch=1", "list a things  "),
            ("GET", "namespaces/a/things?watch=1;x", "list a things  "),
            ("GET", "namespaces/a/things/x?watch=1", "get a things x "),
            ("GET", "watch/namespaces/a/things/x", "watch a things x "),
            ("GET", "things?fieldSelector=metadata.name%3Dx", "list  things x "),
            ("GET", "things?fieldSelector=metadata.name!%3Dx", "list  things  "),
            ("DELETE", "namespaces/a/things?fieldSelector=metadata.name%3Dx", "deletecollection a things  "),
            ("PUT", "namespaces/a/things/x%2Fstatus", "update a things x status"),
            ("GET", "namespaces/a/status", "get a namespaces a status"),
        ] {
            let Access { verb, namespace, resource, name, subresource, .. } =
                parse(method, &format!("/apis/g/v/{url}")).access;
            assert_eq!([verb, namespace, resource, name, subresource].join(" "), expected, "{method} {url}");
        }
        assert_eq!(
            parse("GET", "/apis/g/v").access,
            Access { verb: "get".into(), path: "/apis/g/v".into(), ..Access::default() }
        );
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        /// What is authorized is what is served: a routable URL is spelled by its attributes and nothing else.
        #[test]
        fn a_routable_url_hides_nothing(parts in prop::collection::vec("namespaces|things|status|a|\\.\\.|%2F|%25|", 0..7)) {
            let path = format!("/apis/g/v/{}", parts.join("/"));
            let RequestInfo { access, unroutable, .. } = parse("PATCH", &path);
            if access.is_resource() && !unroutable && access.resource != "namespaces" {
                let scope = if access.namespace.is_empty() { String::new() } else { format!("namespaces/{}/", access.namespace) };
                let spelled = format!("/apis/g/v/{scope}{}/{}/{}", access.resource, access.name, access.subresource);
                let decoded = path.replace("%2F", "/");
                prop_assert_eq!(spelled.trim_end_matches('/'), decoded.trim_end_matches('/'));
            }
        }
    }
}
