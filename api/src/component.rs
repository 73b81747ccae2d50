//! One thing to keep installed.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    AdoptPolicy, Chart, DeletionPolicy, Delivery, Drift, DriftPolicy, Duration, Edits, EksAddon, FailurePolicy,
    FaultKind, Faults, HealthCheck, Helm, Image, Manifests, Patch, Placement, Source, ValuesSource, VariablesSource,
    WaitCondition, is_default, names, parse_duration, recipe::recipe, yes,
};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Component {
    /// A DNS label that is unique among the components.
    pub name: String,
    /// False uninstalls the component and keeps its entry.
    #[serde(default = "yes")]
    pub install: bool,
    /// What must be Ready first, and is removed last: a component here, or `<service>/<component>` on the same cluster.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "set"))]
    pub depends_on: Vec<String>,
    /// Where it goes: on the Cluster, or on the Hub once for each cluster.
    #[serde(default)]
    pub placement: Placement,
    /// Whether to take over what exists and is not Outfitter's: Never, IfIdentical (only if nothing would change), or Always.
    #[serde(default)]
    pub adopt: AdoptPolicy,
    /// Whether a change is Ready only once its workloads are healthy.
    #[serde(default = "yes")]
    pub wait: bool,
    /// What healthy means for objects of these kinds. It takes the place of Outfitter's own rules.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 32))]
    pub health_checks: Vec<HealthCheck>,
    /// How long hooks, health and removal may each take before they count as failed.
    #[serde(default = "Duration::five_minutes")]
    pub timeout: Duration,
    /// What to do when someone else changes or deletes the installed objects. By default they are corrected, unless Sveltos delivers them.
    #[serde(skip_serializing_if = "is_default")]
    pub drift: Option<Drift>,
    /// Takes the place of the spec's `deletionPolicy` for this component.
    #[serde(skip_serializing_if = "is_default")]
    pub deletion_policy: Option<DeletionPolicy>,
    /// Delete an object and make it again if the cluster refuses to change it. Never a claim, a volume, a Namespace or a CRD.
    #[serde(default, skip_serializing_if = "is_default")]
    pub recreate_on_immutable: bool,
    /// Labels and annotations for the namespace of a release, or of a Secret's copy.
    #[serde(default, skip_serializing_if = "is_default")]
    pub namespace_metadata: NamespaceMetadata,
    /// Changes to the objects of `helm` or `manifests`, as a kustomization takes them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub patches: Vec<Patch>,
    /// Other names and tags for their images, as a kustomization takes them.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(length(max = 256))]
    pub images: Vec<Image>,
    /// What must hold before each change is made.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_pre_condition: Option<WaitCondition>,
    /// What must hold after each change, before the component is Ready.
    #[serde(skip_serializing_if = "is_default")]
    pub wait_for_post_condition: Option<WaitCondition>,
    /// A Helm release. Give exactly one of `helm`, `manifests`, `secretCopy` and `eksAddon`.
    #[serde(skip_serializing_if = "is_default")]
    pub helm: Option<Helm>,
    /// Plain objects, which are server-side applied and pruned.
    #[serde(skip_serializing_if = "is_default")]
    pub manifests: Option<Manifests>,
    /// A copy of one of this namespace's Secrets.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_copy: Option<SecretCopy>,
    /// An add-on that EKS installs. The cluster must be one of EKS.
    #[serde(skip_serializing_if = "is_default")]
    pub eks_addon: Option<EksAddon>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NamespaceMetadata {
    /// Such as the level of Pod Security.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: BTreeMap<String, String>,
    /// Such as a mesh's switch for injection.
    #[serde(default, skip_serializing_if = "is_default")]
    pub annotations: BTreeMap<String, String>,
}

impl NamespaceMetadata {
    pub fn is_empty(&self) -> bool {
        is_default(self)
    }

    fn validate(&self, path: &str, faults: &mut Faults) {
        for (key, value) in &self.labels {
            faults.check(format_args!("{path}.labels"), key, names::label_key);
            faults.check(format_args!("{path}.labels"), value, names::label_value);
        }
        self.annotations.keys().for_each(|key| faults.check(format_args!("{path}.annotations"), key, names::label_key));
    }
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretCopy {
    /// The Secret to copy, in this object's namespace.
    pub source: String,
    /// The namespace of the copy, which is created if it is missing; a template.
    pub namespace: String,
    /// The name of the copy; a template. By default that of the source.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: String,
}

recipe!(Component {
    always { name: "name", install: "install", placement: "placement", adopt: "adopt", wait: "wait", timeout: "timeout" }
    if_set {
        depends_on: "dependsOn",
        health_checks: "healthChecks",
        drift: "drift",
        deletion_policy: "deletionPolicy",
        recreate_on_immutable: "recreateOnImmutable",
        namespace_metadata: "namespaceMetadata",
        patches: "patches",
        images: "images",
        wait_for_pre_condition: "waitForPreCondition",
        wait_for_post_condition: "waitForPostCondition",
        helm: "helm",
        manifests: "manifests",
        secret_copy: "secretCopy",
        eks_addon: "eksAddon",
    }
});
recipe!(NamespaceMetadata { if_set { labels: "labels", annotations: "annotations" } });
recipe!(SecretCopy { always { source: "source", namespace: "namespace" } if_set { name: "name" } });

/// What a component installs.
pub enum Payload<'a> {
    Helm(&'a Helm),
    Manifests(&'a Manifests),
    SecretCopy(&'a SecretCopy),
    EksAddon(&'a EksAddon),
}

/// A field that takes a Go template.
pub struct TemplateField<'a> {
    /// From the component on.
    pub path: String,
    pub text: &'a str,
    pub yields: Yield,
}

pub enum Yield {
    /// An optional one may be left empty.
    Name {
        check: fn(&str) -> Result<(), &'static str>,
        required: bool,
    },
    Values,
    Objects,
    Text,
}

impl<'a> Payload<'a> {
    pub fn templates(&self) -> Vec<TemplateField<'a>> {
        let field = |path: &str, text: &'a str, yields| TemplateField { path: path.into(), text, yields };
        let optional = |check| Yield::Name { check, required: false };
        let variables = |path: &str, inline: &'a BTreeMap<String, String>, sources: &'a [VariablesSource]| {
            let inline =
                inline.iter().map(|(name, text)| field(&format!("{path}.substitute.{name}"), text, Yield::Text));
            let sources = sources.iter().enumerate().map(|(index, source)| {
                let name = Yield::Name { check: names::dns_subdomain, required: true };
                field(&format!("{path}.substituteFrom[{index}].name"), &source.name, name)
            });
            Vec::from_iter(inline.chain(sources))
        };
        match *self {
            Self::Helm(helm) => {
                let git = helm.chart.as_ref().and_then(|chart| chart.git.as_ref());
                let sources = helm.values_from.iter().enumerate().map(|(index, source)| {
                    let name = Yield::Name { check: names::dns_subdomain, required: true };
                    field(&format!("helm.valuesFrom[{index}].name"), &source.name, name)
                });
                let own = [
                    field("helm.releaseName", &helm.release_name, optional(names::release_name)),
                    field("helm.namespace", &helm.namespace, optional(names::dns_label)),
                    field("helm.valuesTemplate", &helm.values_template, Yield::Values),
                    field("helm.chart.git.path", git.map_or("", |git| &git.path), optional(names::inner_path)),
                ];
                own.into_iter()
                    .chain(sources)
                    .chain(variables("helm", &helm.substitute, &helm.substitute_from))
                    .collect()
            }
            Self::Manifests(manifests) => {
                let Manifests { template, source, namespace, substitute, substitute_from, .. } = manifests;
                let yields = if manifests.is_plain() { Yield::Objects } else { Yield::Text };
                let own = [
                    field("manifests.template", template.as_deref().unwrap_or_default(), yields),
                    field(
                        "manifests.source.path",
                        source.as_ref().map_or("", |source| &source.path),
                        optional(names::inner_path),
                    ),
                    field("manifests.namespace", namespace, optional(names::dns_label)),
                ];
                own.into_iter().chain(variables("manifests", substitute, substitute_from)).collect()
            }
            Self::SecretCopy(copy) => vec![
                field("secretCopy.namespace", &copy.namespace, Yield::Name { check: names::dns_label, required: true }),
                field("secretCopy.name", &copy.name, optional(names::dns_subdomain)),
            ],
            Self::EksAddon(addon) => vec![
                field("eksAddon.serviceAccountRoleARN", &addon.service_account_role_arn, optional(names::arn)),
                field("eksAddon.configurationTemplate", &addon.configuration_template, Yield::Values),
            ],
        }
    }
}

/// Whether a template has nothing to fill in.
pub fn is_literal(template: &str) -> bool {
    !template.contains("{{")
}

/// An entry of `dependsOn`, as the service (if it is another) and the component.
pub fn split_dependency(dependency: &str) -> (Option<&str>, &str) {
    dependency.split_once('/').map_or((None, dependency), |(service, component)| (Some(service), component))
}

impl Component {
    /// `None` only if the component is invalid.
    pub fn payload(&self) -> Option<Payload<'_>> {
        let helm = self.helm.as_ref().map(Payload::Helm);
        helm.or(self.manifests.as_ref().map(Payload::Manifests))
            .or(self.secret_copy.as_ref().map(Payload::SecretCopy))
            .or(self.eks_addon.as_ref().map(Payload::EksAddon))
    }

    pub fn service_template(&self) -> Option<&str> {
        self.helm.as_ref()?.service_template.as_deref()
    }

    /// The files that its objects or its chart are in.
    pub fn source(&self) -> Option<Source> {
        let of_chart = || self.helm.as_ref()?.chart.as_ref()?.source();
        self.manifests.as_ref().and_then(|manifests| manifests.source.clone()).or_else(of_chart)
    }

    pub fn edits(&self) -> Edits {
        Edits { patches: self.patches.clone(), images: self.images.clone() }
    }

    /// The Secrets and ConfigMaps that give it values or variables.
    pub fn values_sources(&self) -> Vec<ValuesSource> {
        let of_manifests = self.manifests.iter().flat_map(|manifests| &manifests.substitute_from);
        let variables = self.helm.iter().flat_map(|helm| &helm.substitute_from).chain(of_manifests);
        self.helm
            .iter()
            .flat_map(|helm| helm.values_from.clone())
            .chain(variables.map(VariablesSource::as_values))
            .collect()
    }

    pub fn disables_hooks(&self) -> bool {
        self.helm.as_ref().is_some_and(|helm| helm.disable_hooks)
    }

    pub fn delivery(&self) -> Delivery {
        self.helm.as_ref().map(|helm| helm.delivery).unwrap_or_default()
    }

    /// Refuses what Sveltos cannot do.
    fn validate_for_sveltos(&self, helm: &Helm, path: &str, faults: &mut Faults) {
        let templated = helm.chart.as_ref().is_some_and(|chart| !is_literal(&chart.repository));
        let has_plain_login = helm.chart.as_ref().is_some_and(|chart| chart.plain_http && chart.secret_ref.is_some());
        let chart = |test: fn(&Chart) -> bool| helm.chart.as_ref().is_some_and(test);
        let limits = [
            (self.placement == Placement::Hub, "placement", "it would need Outfitter's own credentials for the hub"),
            (
                self.drift.as_ref().is_some_and(|drift| drift.policy == DriftPolicy::Report),
                "drift.policy",
                "it corrects the drift that it finds",
            ),
            (
                !helm.storage_namespace.is_empty(),
                "helm.storageNamespace",
                "it keeps Helm's records in the release's namespace",
            ),
            (
                helm.on_failure == FailurePolicy::Rollback,
                "helm.onFailure",
                "its rollback uninstalls a first install that fails",
            ),
            (templated, "helm.chart.repository", "it would run the URL as a template"),
            (has_plain_login, "helm.chart.plainHTTP", "it logs in to a registry over TLS only"),
            (helm.server_side_apply == Some(false), "helm.serverSideApply", "it always applies server-side"),
            (helm.test, "helm.test", "it runs the chart's tests in its own way"),
            (self.recreate_on_immutable, "recreateOnImmutable", "it deletes nothing to make it again"),
            (chart(|chart| chart.git.is_some()), "helm.chart.git", "it takes charts from repositories only"),
            (chart(|chart| !chart.digest.is_empty()), "helm.chart.digest", "it downloads the chart by itself"),
            (chart(|chart| chart.verify.is_some()), "helm.chart.verify", "it downloads the chart by itself"),
            (!self.images.is_empty(), "images", "it changes images by patches only"),
            (
                self.patches.iter().any(|patch| !is_literal(&patch.patch)),
                "patches",
                "it would run a patch as a template",
            ),
        ];
        for (_, field, why) in limits.into_iter().filter(|(broken, ..)| *broken) {
            faults.add(
                FaultKind::Forbidden,
                format_args!("{path}.{field}"),
                format_args!("Sveltos cannot deliver this: {why}"),
            );
        }
    }

    pub fn validate(&self, path: &str, faults: &mut Faults) {
        faults.check(format_args!("{path}.name"), &self.name, names::dns_label);
        faults.check(format_args!("{path}.timeout"), &self.timeout.0, parse_duration);
        for (index, dependency) in self.depends_on.iter().enumerate() {
            faults.check(format_args!("{path}.dependsOn[{index}]"), dependency, |dependency| {
                let (service, component) = split_dependency(dependency);
                service
                    .into_iter()
                    .chain([component])
                    .try_for_each(names::dns_label)
                    .map_err(|_| "must be <component> or <service>/<component>")
            });
        }
        for (index, rule) in self.drift.iter().flat_map(|drift| &drift.ignore).enumerate() {
            for pointer in &rule.paths {
                let check = |pointer: &str| {
                    pointer.strip_prefix('/').map(drop).ok_or("must be a JSON pointer, such as /spec/replicas")
                };
                faults.check(format_args!("{path}.drift.ignore[{index}].paths"), pointer, check);
            }
        }
        let given = [
            ("helm", self.helm.is_some()),
            ("manifests", self.manifests.is_some()),
            ("secretCopy", self.secret_copy.is_some()),
            ("eksAddon", self.eks_addon.is_some()),
        ];
        faults.exactly_one(path, &given);
        self.namespace_metadata.validate(&format!("{path}.namespaceMetadata"), faults);
        if !self.namespace_metadata.is_empty() && self.helm.is_none() && self.secret_copy.is_none() {
            let why = "only `helm` and `secretCopy` imply a namespace; declare a Namespace in `manifests`";
            faults.add(FaultKind::Forbidden, format_args!("{path}.namespaceMetadata"), why);
        }
        for (field, is_given) in [
            ("patches", !self.patches.is_empty()),
            ("images", !self.images.is_empty()),
            ("healthChecks", !self.health_checks.is_empty()),
        ] {
            if is_given && self.helm.is_none() && self.manifests.is_none() {
                faults.add(
                    FaultKind::Forbidden,
                    format_args!("{path}.{field}"),
                    "only `helm` and `manifests` take them",
                );
            }
        }
        match self.payload() {
            Some(Payload::Helm(helm)) => {
                helm.validate(&format!("{path}.helm"), faults);
                if helm.delivery == Delivery::Sveltos {
                    self.validate_for_sveltos(helm, path, faults);
                }
            }
            Some(Payload::Manifests(manifests)) => manifests.validate(&format!("{path}.manifests"), faults),
            Some(Payload::SecretCopy(copy)) => {
                faults.check(format_args!("{path}.secretCopy.source"), &copy.source, names::dns_subdomain)
            }
            Some(Payload::EksAddon(addon)) => {
                addon.validate(&format!("{path}.eksAddon"), faults);
                if self.placement == Placement::Hub {
                    faults.add(
                        FaultKind::Forbidden,
                        format_args!("{path}.placement"),
                        "an EKS add-on goes on its cluster",
                    );
                }
                if self.recreate_on_immutable {
                    let why = "EKS keeps an add-on's objects";
                    faults.add(FaultKind::Forbidden, format_args!("{path}.recreateOnImmutable"), why);
                }
                if self.drift.as_ref().is_some_and(|drift| !drift.ignore.is_empty()) {
                    faults.add(
                        FaultKind::Forbidden,
                        format_args!("{path}.drift.ignore"),
                        "EKS keeps an add-on's objects; use onConflict: Preserve",
                    );
                }
            }
            None => {}
        }
    }
}
