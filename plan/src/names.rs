//! What a component's release, Profile or copy of a Secret is called on one cluster.

use outfitter_api::{
    Cause, Component, Helm, Manifests, ObjectRef, Placement, Reason, ReleaseRef, SecretCopy, Source, ValuesSource,
    names::{self, RELEASE_NAME_LIMIT},
};
use serde_json::json;

use crate::{Scope, digest::hash};

fn render_name(
    scope: &Scope,
    field: &str,
    template: &str,
    default: &str,
    check: fn(&str) -> Result<(), &'static str>,
) -> Result<String, Cause> {
    let name = if template.is_empty() { default.into() } else { scope.render(field, template)?.trim().to_owned() };
    check(&name).map_err(|why| Cause::new(Reason::TemplateFailed, format!("{field} gives {name:?}: {why}")))?;
    Ok(name)
}

pub(crate) fn release_name(component: &Component, helm: &Helm, scope: &Scope) -> Result<ReleaseRef, Cause> {
    let parts = match component.placement {
        Placement::Cluster => vec![component.name.as_str()],
        Placement::Hub => vec![component.name.as_str(), scope.cluster_name()],
    };
    let name = render_name(
        scope,
        "releaseName",
        &helm.release_name,
        &derived_name(&parts, RELEASE_NAME_LIMIT),
        names::release_name,
    )?;
    let namespace = render_name(scope, "namespace", &helm.namespace, &component.name, names::dns_label)?;
    let storage_namespace =
        Some(helm.storage_namespace.clone()).filter(|storage| !storage.is_empty() && *storage != namespace);
    Ok(ReleaseRef { name, namespace, storage_namespace })
}

pub(crate) fn copy_name(copy: &SecretCopy, scope: &Scope) -> Result<ObjectRef, Cause> {
    Ok(ObjectRef {
        api_version: "v1".into(),
        kind: "Secret".into(),
        namespace: render_name(scope, "secretCopy.namespace", &copy.namespace, "", names::dns_label)?,
        name: render_name(scope, "secretCopy.name", &copy.name, &copy.source, names::dns_subdomain)?,
    })
}

/// With its name filled in.
pub fn values_source(source: &ValuesSource, scope: &Scope) -> Result<ValuesSource, Cause> {
    let name = render_name(scope, "a name in valuesFrom or substituteFrom", &source.name, "", names::dns_subdomain)?;
    Ok(ValuesSource { name, ..source.clone() })
}

/// With its path filled in.
pub fn source_of(source: &Source, scope: &Scope) -> Result<Source, Cause> {
    Ok(Source { path: render_name(scope, "path", &source.path, "", names::inner_path)?, ..source.clone() })
}

pub(crate) fn default_namespace(manifests: &Manifests, scope: &Scope) -> Result<String, Cause> {
    match manifests.namespace.as_str() {
        "" => Ok(String::new()),
        template => render_name(scope, "manifests.namespace", template, "", names::dns_label),
    }
}

/// Joins DNS labels. A name that has to be cut gets a hash, so that it stays distinct.
fn derived_name(parts: &[&str], limit: usize) -> String {
    Some(parts.join("-")).filter(|whole| whole.len() <= limit).unwrap_or_else(|| hashed_name(parts, limit))
}

fn hashed_name(parts: &[&str], limit: usize) -> String {
    const HASH_DIGITS: usize = 8;
    let whole = parts.join("-").replace('.', "-");
    let kept = whole[..whole.floor_char_boundary(limit - HASH_DIGITS - 1)].trim_end_matches('-');
    format!("{kept}-{}", hash(&json!(parts), HASH_DIGITS))
}

/// It is named after the release and not its holder, so that it can be handed over. Sveltos puts it in a label.
pub(crate) fn profile_name(cluster: &str, release: &ReleaseRef) -> String {
    hashed_name(&[cluster, &release.namespace, &release.name], 63)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_derived_name_is_cut_and_stays_distinct() {
        let long = "c".repeat(50);
        assert_eq!(derived_name(&[&long, "ab"], 53), format!("{long}-ab"));
        assert_eq!(derived_name(&[&long, "prod-1"], 53), format!("{}-05550b9d", "c".repeat(44)));
        assert_ne!(derived_name(&[&long, "prod-1"], 53), derived_name(&[&long, "prod-2"], 53));
    }

    #[test]
    fn profiles_have_their_released_names() {
        let release = |name: &str| ReleaseRef { name: name.into(), namespace: "apps".into(), storage_namespace: None };
        assert_eq!(profile_name("prod-1", &release("app")), "prod-1-apps-app-b3facbc1");
        assert_eq!(profile_name(&"c".repeat(60), &release("a.b")), format!("{}-a1254c6e", "c".repeat(54)));
    }
}
