//! An Application's sources as components.

use std::path::PathBuf;

use outfitter_api::names;
use outfitter_plan::{Range, Version, merge};
use serde_json::{Value, json};

use super::{
    parameters::{Parameters, varies},
    values::Layers,
};
use crate::import::{
    fields::{Fields, items, text},
    report::Notes,
    repository::{Repository, files},
};

pub(super) struct Application<'a> {
    pub(super) repository: &'a Repository,
    pub(super) parameters: &'a Parameters,
    pub(super) fields: Fields,
}

impl Application<'_> {
    /// A service's spec, without its selector.
    pub(super) fn translate(mut self, object: &Value) -> Result<(Value, Notes), String> {
        let namespace =
            Some(self.fields.text("destination.namespace")).filter(|it| !it.is_empty()).unwrap_or("default".into());
        let listed = (0..items(self.fields.peek("sources")).len()).map(|index| format!("sources.{index}"));
        let mut sources = Some(Vec::from_iter(listed)).filter(|all| !all.is_empty()).unwrap_or(vec!["source".into()]);
        // One with neither a chart nor a path only lends its files.
        let is_lender = |fields: &Fields, at: &str| {
            fields.peek(at)["chart"].is_null()
                && fields.peek(at)["path"].is_null()
                && fields.peek(at)["ref"].is_string()
        };
        for at in Vec::from_iter(sources.extract_if(.., |at| is_lender(&self.fields, at))) {
            let url = text(&self.fields.take(&at)["repoURL"]);
            if !varies(&url) && self.repository.url.is_some() && !self.repository.is_at(&url) {
                return Err(format!("its values are in another repository, {url}"));
            }
        }
        let (common, mut components) = (self.common(), Vec::new());
        for (index, at) in sources.iter().enumerate() {
            let mut component =
                self.component(at, &text(&object["metadata"]["name"]), &self.parameters.template(&namespace))?;
            component["name"] = if index == 0 { "app".into() } else { format!("app-{}", index + 1) }.into();
            merge(&mut component, common.clone());
            components.push(component);
        }
        if let Some(component) = components.iter_mut().find(|component| component["helm"].is_object()) {
            component["namespaceMetadata"] = self.fields.take("syncPolicy.managedNamespaceMetadata");
        }
        if varies(&json!(components).to_string()) {
            return Err(
                "a parameter is in a field that takes no template, such as a URL or a version; write that as overrides"
                    .into(),
            );
        }
        if !self.fields.peek("syncPolicy.automated").is_object() {
            self.fields.note(
                "it was synced by hand, and changes will now be rolled out; a manual wave keeps a person in the way",
            );
        }
        if object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].is_string() {
            self.fields.note("its sync-wave is left out; order services with dependsOn");
        }
        let prunes = self.fields.is_set("syncPolicy.automated.prune");
        ["destination", "project"].into_iter().for_each(|field| drop(self.fields.take(field)));
        Ok((json!({"components": components, "deletionPolicy": (!prunes).then_some("Orphan")}), self.fields.notes()))
    }

    /// What all its components have.
    fn common(&mut self) -> Value {
        let (fields, mut ignore) = (&mut self.fields, Vec::new());
        for rule in items(&fields.take("ignoreDifferences")) {
            if !rule["jqPathExpressions"].is_null() || !rule["managedFieldsManagers"].is_null() {
                fields.note("of spec.ignoreDifferences, only jsonPointers are carried over");
            }
            let kind = Some(&rule["kind"]).filter(|kind| *kind != "*");
            ignore.extend(
                rule["jsonPointers"]
                    .is_array()
                    .then(|| json!({"kind": kind, "name": rule["name"], "paths": rule["jsonPointers"]})),
            );
        }
        for option in items(&fields.take("syncPolicy.syncOptions")).iter().map(text) {
            if !["CreateNamespace=true", "ServerSideApply=true", "RespectIgnoreDifferences=true", "PruneLast=true"]
                .contains(&option.as_str())
            {
                fields.note(format!("the sync option {option} is left out"));
            }
        }
        json!({"drift": {"policy": (!fields.is_set("syncPolicy.automated.selfHeal")).then_some("Report"), "ignore": ignore}})
    }

    fn component(&mut self, at: &str, name: &str, namespace: &str) -> Result<Value, String> {
        let [url, revision, chart, path] =
            ["repoURL", "targetRevision", "chart", "path"].map(|field| self.fields.text(&format!("{at}.{field}")));
        ["ref", "name"].into_iter().for_each(|field| drop(self.fields.take(&format!("{at}.{field}"))));
        if !self.fields.peek(at)["plugin"].is_null() {
            return Err("it is built by a plugin".into());
        } else if !chart.is_empty() {
            let repository = if url.contains("://") { url } else { format!("oci://{url}") };
            let (repository, chart) = chart
                .rsplit_once('/')
                .map_or((repository.clone(), &*chart), |(path, name)| (format!("{repository}/{path}"), name));
            return self.release(
                at,
                json!({"repository": repository, "name": chart, "version": revision}),
                None,
                (name, namespace),
            );
        }
        let path = path.trim_start_matches("./").trim_matches('/');
        let is_own = self.repository.url.is_none() || self.repository.is_at(&url);
        let folder = Some(self.repository.root.join(path)).filter(|folder| is_own && folder.is_dir());
        let mut source = if url.starts_with("oci://") {
            json!({"oci": reference(&url, &revision)})
        } else {
            json!({"git": reference(&url, &revision)})
        };
        if self.fields.peek(at)["helm"].is_object()
            || folder.as_ref().is_some_and(|folder| folder.join("Chart.yaml").exists())
        {
            if let Some((repository, chart)) = url.rsplit_once('/').filter(|_| source["oci"].is_object()) {
                return self.release(
                    at,
                    json!({"repository": repository, "name": chart, "version": revision}),
                    None,
                    (name, namespace),
                );
            }
            source["git"]["path"] = self.parameters.template(path).into();
            return self.release(at, source, is_own.then_some(path), (name, namespace));
        }
        source["path"] = self.parameters.template(path).into();
        self.manifests(at, source, folder, namespace)
    }

    /// Argo CD makes no Helm release, so a new one takes its objects over. `folder` is that of a chart in this repository.
    fn release(
        &mut self,
        at: &str,
        chart: Value,
        folder: Option<&str>,
        (name, namespace): (&str, &str),
    ) -> Result<Value, String> {
        let mut take = |field: &str| self.fields.take(&format!("{at}.helm.{field}"));
        let mut layers = Layers { repository: self.repository, parameters: self.parameters, all: Vec::new() };
        let may_be_missing = take("ignoreMissingValueFiles") == true;
        for file in items(&take("valueFiles")).iter().map(text) {
            match (
                file.strip_prefix('$')
                    .and_then(|rest| rest.split_once('/'))
                    .map(|(_, path)| path)
                    .or(file.strip_prefix('/')),
                folder,
            ) {
                (Some(path), _) => layers.add_file(path, may_be_missing)?,
                (None, _) if file == "values.yaml" => {}
                (None, Some(folder)) => layers.add_file(&format!("{folder}/{file}"), may_be_missing)?,
                (None, None) => return Err(format!("its values file {file} is not in this repository")),
            }
        }
        let copies_files = !layers.all.is_empty();
        layers.add_own(&take("values"), &take("valuesObject"), &take("parameters"))?;
        let release = Some(text(&take("releaseName"))).filter(|name| !name.is_empty()).unwrap_or(name.into());
        let mut helm = json!({
            "chart": chart, "releaseName": self.parameters.template(&release), "namespace": namespace,
            "crds": (take("skipCrds") == true).then_some("Skip"), "skipSchemaValidation": take("skipSchemaValidation"),
        });
        if !take("fileParameters").is_null() || layers.all.iter().any(|(_, content)| content.contains("$ARGOCD_")) {
            return Err("its values have fileParameters, or variables of Argo CD's build".into());
        }
        merge(&mut helm, layers.finish()?);
        self.fields.note(
            "its first change is a `helm install`, which runs the chart's install hooks; disableHooks stops that",
        );
        if copies_files {
            self.fields.note("its values files are copied into the service; change them there from now on");
        }
        Ok(json!({"adopt": "Always", "helm": helm}))
    }

    fn manifests(
        &mut self,
        at: &str,
        source: Value,
        folder: Option<PathBuf>,
        namespace: &str,
    ) -> Result<Value, String> {
        let directory = self.fields.take(&format!("{at}.directory"));
        let is_built = |folder: &PathBuf| {
            ["kustomization.yaml", "kustomization.yml", "Kustomization"].iter().any(|name| folder.join(name).exists())
        };
        let has_more =
            |folder: &PathBuf| !is_built(folder) && files(folder).iter().any(|file| file.parent() != Some(folder));
        let filters = ["include", "exclude"].iter().any(|field| !text(&directory[field]).is_empty());
        match &folder {
            _ if filters => {
                return Err(
                    "its directory has include or exclude; write those in a .sourceignore, and take them out".into()
                );
            }
            Some(folder) if directory["recurse"] != true && has_more(folder) => {
                return Err(
                    "Outfitter would also read the folders below its path; give it a kustomization first".into()
                );
            }
            None if directory["recurse"] != true => {
                self.fields.note("unless its path has a kustomization, the folders below it are now read too")
            }
            Some(_) | None => {}
        }
        let mut take = |field: &str| self.fields.take(&format!("{at}.kustomize.{field}"));
        let kustomize: Value =
            ["namespace", "namePrefix", "nameSuffix", "components", "commonLabels", "commonAnnotations"]
                .map(|field| (field, take(field)))
                .into_iter()
                .collect();
        let (images, mut patches) = (
            Vec::from_iter(items(&take("images")).iter().map(|it| image(&text(it)))),
            Vec::from(items(&take("patches"))),
        );
        let has_applications = self.repository.documents.iter().any(|(file, object)| {
            text(&object["apiVersion"]).starts_with("argoproj.io/")
                && text(&object["kind"]).starts_with("App")
                && folder.as_ref().is_some_and(|folder| self.repository.root.join(file).starts_with(folder))
        });
        if has_applications {
            let patch =
                json!({"$patch": "delete", "apiVersion": "v1", "kind": "Any", "metadata": {"name": "any"}}).to_string();
            patches.push(json!({"target": {"group": "argoproj.io", "kind": "(Application|ApplicationSet|AppProject)"}, "patch": patch}));
        }
        Ok(
            json!({"adopt": "IfIdentical", "manifests": {"source": source, "namespace": namespace, "kustomize": kustomize}, "patches": patches, "images": images}),
        )
    }
}

/// Argo CD has one field for all, so this goes by its looks.
fn reference(url: &str, revision: &str) -> Value {
    let field = match revision {
        "" | "HEAD" => return json!({"url": url}),
        _ if names::commit(revision).is_ok() => "commit",
        _ if names::digest(revision).is_ok() => "digest",
        _ if revision.contains('.') && revision.parse::<Version>().is_ok() => "tag",
        _ if revision.contains(|next| "*<>=^~.".contains(next)) && revision.parse::<Range>().is_ok() => "semver",
        _ if url.starts_with("oci://") || revision.starts_with("refs/tags/") => "tag",
        _ => "branch",
    };
    json!({"url": url, field: revision.trim_start_matches("refs/heads/").trim_start_matches("refs/tags/")})
}

/// From `[old=]name[:tag][@digest]`.
fn image(text: &str) -> Value {
    let (old, new) = text.split_once('=').map_or((None, text), |(old, new)| (Some(old), new));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (name, tag) = new.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')).unwrap_or((new, ""));
    json!({"name": old.unwrap_or(name), "newName": old.map(|_| name), "newTag": tag, "digest": digest})
}
