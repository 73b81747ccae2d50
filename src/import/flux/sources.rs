//! Flux's sources as Outfitter's.

use outfitter_api::Provider;
use serde_json::{Value, json};

use super::cluster::{Cluster, FLUX_NAMESPACE, namespace_of};
use crate::import::{
    fields::{Fields, items, text},
    report::Notes,
};

/// Where a Kustomization's files are.
pub(super) struct Files {
    /// A component's `source`, but for its path.
    pub(super) source: Value,
    pub(super) path: String,
    /// They are in the repository that is being imported.
    pub(super) is_local: bool,
    pub(super) notes: Notes,
}

fn clean(path: &str) -> String {
    Vec::from_iter(path.split('/').filter(|step| !["", "."].contains(step))).join("/")
}

impl Cluster<'_> {
    /// What `reference` of `from` names.
    fn source(&self, reference: &Value, from: &Value) -> Result<Value, String> {
        let (kind, namespace) =
            (text(&reference["kind"]), reference["namespace"].as_str().map_or_else(|| namespace_of(from), Into::into));
        match self.find(&kind, &namespace, &reference["name"]) {
            Some((node, object)) => self.substituted(node, object),
            // Bootstrapping makes it, and may keep it out of the repository.
            None if kind == "GitRepository"
                && (namespace.as_str(), &reference["name"]) == (FLUX_NAMESPACE, &json!(FLUX_NAMESPACE)) =>
            {
                let url =
                    self.repository.url.as_ref().ok_or("the repository's URL is not known; give it with --url")?;
                Ok(
                    json!({"kind": kind, "metadata": {"name": FLUX_NAMESPACE, "namespace": namespace}, "spec": {"url": url, "ref": {"name": "HEAD"}}}),
                )
            }
            None => Err(format!("its {kind} {namespace}/{} is not in the repository", text(&reference["name"]))),
        }
    }

    /// `is_first` says that no other Kustomization leads to it.
    pub(super) fn files(&self, kustomization: &Value, is_first: bool) -> Result<Files, String> {
        let (reference, path) = (&kustomization["spec"]["sourceRef"], clean(&text(&kustomization["spec"]["path"])));
        let (object, path) = match reference["kind"].as_str() {
            Some("ExternalArtifact") => self.before_generation(reference, kustomization, &path)?,
            _ => (self.source(reference, kustomization)?, path),
        };
        let is_own = |node: &super::cluster::Node| {
            node.parent == Some(0)
                && node.object["spec"]["sourceRef"]["name"] == object["metadata"]["name"]
                && !node.objects().is_empty()
        };
        let is_local = self.repository.is_at(&text(&object["spec"]["url"]))
            || (object["metadata"]["name"] == FLUX_NAMESPACE || self.nodes.iter().any(is_own))
            || (is_first && !path.is_empty() && self.repository.root.join(&path).exists());
        let mut fields = Fields::of(&object);
        let mut source = json!({"secretRef": self.login(&mut fields, &object), "interval": fields.take("interval")});
        match object["kind"].as_str() {
            Some("GitRepository") => source["git"] = git(&mut fields)?,
            Some("OCIRepository") => {
                let [digest, semver, tag] =
                    ["digest", "semver", "tag"].map(|field| (field, fields.take(&format!("ref.{field}"))));
                source["oci"] = json!({"url": fields.take("url"), "provider": provider(&object), "plainHTTP": fields.take("insecure"), "verify": self.verify(&mut fields, &object, "verify")});
                [digest, semver, tag]
                    .into_iter()
                    .find(|(_, value)| !value.is_null())
                    .inspect(|(field, value)| source["oci"][field] = value.clone());
            }
            _ => return Err(format!("Outfitter has no source like its {}", text(&object["kind"]))),
        }
        Ok(Files { source, path, is_local, notes: fields.notes() })
    }

    /// The source and the path that an ArtifactGenerator copies a path from.
    fn before_generation(&self, reference: &Value, from: &Value, path: &str) -> Result<(Value, String), String> {
        let namespace = reference["namespace"].as_str().map_or_else(|| namespace_of(from), Into::into);
        let generators =
            self.objects().filter(|object| object["kind"] == "ArtifactGenerator" && namespace_of(object) == namespace);
        for generator in generators {
            let artifacts =
                items(&generator["spec"]["artifacts"]).iter().filter(|artifact| artifact["name"] == reference["name"]);
            for copy in artifacts.flat_map(|artifact| items(&artifact["copy"]).iter().rev()) {
                let (origin, target) = (text(&copy["from"]), clean(text(&copy["to"]).trim_start_matches("@artifact")));
                let Some((alias, folder)) =
                    origin.strip_prefix('@').and_then(|it| it.strip_suffix("**")?.split_once('/'))
                else {
                    continue;
                };
                let source = items(&generator["spec"]["sources"]).iter().find(|source| source["alias"] == alias);
                if let Some((source, rest)) = source.zip(std::path::Path::new(path).strip_prefix(&target).ok()) {
                    return Ok((self.source(source, generator)?, clean(&format!("{folder}/{}", rest.display()))));
                }
            }
        }
        Err(format!("no ArtifactGenerator copies a whole folder to {path} of its ExternalArtifact"))
    }

    /// A component's `chart`, from the fields of a HelmRelease.
    pub(super) fn chart(&self, release: &Value, own: &mut Fields, notes: &mut Notes) -> Result<Value, String> {
        let reference = own.take("chartRef");
        match reference["kind"].as_str() {
            None => self.chart_of(release, own, "chart.spec.", notes),
            Some("HelmChart") => {
                let chart = self.source(&reference, release)?;
                let mut fields = Fields::of(&chart);
                self.chart_of(&chart, &mut fields, "", notes).inspect(|_| notes.extend(fields.notes()))
            }
            Some("OCIRepository") => {
                let object = self.source(&reference, release)?;
                let mut fields = Fields::of(&object);
                let (url, tag) = (fields.text("url"), fields.text("ref.tag").replace('_', "+"));
                let (repository, name) = url.trim_end_matches('/').rsplit_once('/').unwrap_or_default();
                let (range, digest) = (fields.text("ref.semver"), fields.take("ref.digest"));
                let version = if range.is_empty() || (digest.is_string() && !tag.is_empty()) { tag } else { range };
                version
                    .parse::<outfitter_plan::Range>()
                    .ok()
                    .filter(|_| !version.is_empty())
                    .ok_or("its OCIRepository has no tag that is a version")?;
                fields.take("layerSelector");
                let chart = json!({
                    "repository": repository, "name": name, "version": version, "digest": digest, "provider": provider(&object), "plainHTTP": fields.take("insecure"),
                    "secretRef": self.login(&mut fields, &object), "verify": self.verify(&mut fields, &object, "verify"),
                });
                notes.extend(fields.notes());
                Ok(chart)
            }
            Some(other) => Err(format!("Outfitter takes no chart from a {other}")),
        }
    }

    /// From the spec of a HelmChart, which is at `at` of `owner`.
    fn chart_of(&self, owner: &Value, own: &mut Fields, at: &str, notes: &mut Notes) -> Result<Value, String> {
        let object = self.source(&own.take(&format!("{at}sourceRef")), owner)?;
        let (mut fields, [name, version]) =
            (Fields::of(&object), ["chart", "version"].map(|field| own.text(&format!("{at}{field}"))));
        let files = own.take(&format!("{at}valuesFiles"));
        if items(&files).len() > 1 || items(&files).iter().any(|file| !text(file).ends_with("values.yaml")) {
            return Err("it has valuesFiles; put their content into `values` first".into());
        }
        let mut chart = match object["kind"].as_str() {
            Some("HelmRepository") => {
                fields.take("type");
                let (url, (path, name)) = (fields.text("url"), name.rsplit_once('/').unwrap_or(("", &name)));
                json!({
                    "repository": format!("{}/{path}", url.trim_end_matches('/')).trim_end_matches('/'), "name": name,
                    "version": if version.is_empty() { "*" } else { &version }, "provider": provider(&object), "plainHTTP": fields.take("insecure"),
                    "verify": self.verify(own, owner, &format!("{at}verify")),
                })
            }
            Some("GitRepository") => {
                let mut git = git(&mut fields)?;
                git["path"] = clean(&name).into();
                json!({"git": git})
            }
            _ => return Err(format!("Outfitter takes no chart from a {}", text(&object["kind"]))),
        };
        chart["secretRef"] = self.login(&mut fields, &object);
        notes.extend(fields.notes());
        Ok(chart)
    }

    /// A `secretRef` for the field at `path`.
    pub(super) fn secret(&self, fields: &mut Fields, object: &Value, path: &str) -> Value {
        let name = fields.take(&format!("{path}.name"));
        if name.is_null() {
            return Value::Null;
        }
        let (copy, note) = self.to_copy("Secret", &namespace_of(object), &name);
        fields.note(note);
        json!({"name": copy})
    }

    fn login(&self, fields: &mut Fields, object: &Value) -> Value {
        match fields.text("provider").as_str() {
            "" | "generic" => {}
            _ if provider(object).is_some() => fields.note(
                "its login takes the server's cloud identity, and this namespace in --ambient-credentials-namespaces",
            ),
            provider => fields.note(format!("its login by {provider} is left out; give a secretRef if it needs one")),
        }
        match self.secret(fields, object, "secretRef") {
            Value::Null => self.secret(fields, object, "certSecretRef"),
            login => login,
        }
    }

    fn verify(&self, fields: &mut Fields, object: &Value, path: &str) -> Value {
        if fields.peek(path).is_null() {
            return Value::Null;
        } else if fields.peek(path)["provider"] == "notation" || fields.peek(path)["secretRef"].is_null() {
            fields.take(path);
            fields.note("its signature will NOT be verified, since Outfitter verifies by cosign's keys only");
            return Value::Null;
        }
        fields.take(&format!("{path}.provider"));
        json!({"secretRef": self.secret(fields, object, &format!("{path}.secretRef"))})
    }
}

/// Of a source that is a registry.
fn provider(source: &Value) -> Option<Provider> {
    let provider = match text(&source["spec"]["provider"]).as_str() {
        "aws" => Provider::Aws,
        "azure" => Provider::Azure,
        "gcp" => Provider::Gcp,
        _ => return None,
    };
    provider.registry(&text(&source["spec"]["url"]).parse().ok()?).ok().map(|_| provider)
}

/// The first of its references counts.
fn git(fields: &mut Fields) -> Result<Value, String> {
    let [commit, name, semver, tag, branch] =
        ["commit", "name", "semver", "tag", "branch"].map(|field| fields.text(&format!("ref.{field}")));
    let (field, value) = match name.splitn(3, '/').collect::<Vec<_>>()[..] {
        _ if !commit.is_empty() => ("commit", commit.as_str()),
        ["HEAD"] => ("branch", ""),
        ["refs", "heads", branch] => ("branch", branch),
        ["refs", "tags", tag] => ("tag", tag),
        [""] => [("semver", semver.as_str()), ("tag", &tag), ("branch", &branch)]
            .into_iter()
            .find(|(_, it)| !it.is_empty())
            .unwrap_or(("branch", "master")),
        _ => return Err(format!("its GitRepository follows {name}, which is neither a branch nor a tag")),
    };
    Ok(json!({"url": fields.take("url"), field: value}))
}
