use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Chart, Column, Conditioned, Conditions, FaultKind, Faults, Object, Spec, Use, Values, is_default, schema::free_form,
};

pub type ServiceTemplate = Object<ServiceTemplateSpec>;

/// A chart at one version, with its values.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ServiceTemplateSpec {
    /// The chart, at an exact version. It cannot be changed.
    pub chart: Chart,
    /// The first layer of values. They cannot be changed.
    #[serde(default, skip_serializing_if = "is_default")]
    #[schemars(schema_with = "free_form")]
    pub values: Values,
    /// What this is for.
    #[serde(default, skip_serializing_if = "is_default")]
    pub description: String,
}

/// Whether the chart resolves. Only Outfitter writes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServiceTemplateStatus {
    /// The generation that this status speaks of.
    #[serde(default)]
    pub observed_generation: i64,
    /// Ready, Reconciling and Stalled; and ChartChanged, once the chart has been published again.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditions: Conditions,
    /// The SHA-256 digest of the chart's archive.
    #[serde(default, skip_serializing_if = "is_default")]
    pub digest: String,
    /// The digest that the repository has for that version now, if it is another.
    #[serde(default, skip_serializing_if = "is_default")]
    pub republished: String,
    /// The newest version that the repository has, without pre-releases.
    #[serde(default, skip_serializing_if = "is_default")]
    pub newest: String,
}

impl Conditioned for ServiceTemplateSpec {
    fn conditions(status: &mut Self::Status) -> &mut Conditions {
        &mut status.conditions
    }
}

impl Spec for ServiceTemplateSpec {
    type Status = ServiceTemplateStatus;

    const KIND: &str = "ServiceTemplate";
    const PLURAL: &str = "servicetemplates";
    const SHORT_NAMES: &[&str] = &["stpl"];
    const DESCRIPTION: &str =
        "A catalogue entry that components name in place of a chart. It stays for as long as one does.";

    fn columns() -> Vec<Column<Self>> {
        let own = [
            Column::text("Chart", "The chart's name.", |template: &ServiceTemplate| template.spec.chart.name.clone()),
            Column::text("Version", "The chart's version.", |template: &ServiceTemplate| {
                template.spec.chart.version.clone()
            }),
            Column::text("Digest", "The digest of its archive.", |template: &ServiceTemplate| {
                template.status.digest.clone()
            })
            .wide(),
        ];
        Column::around_ready(|template| &template.status.conditions, own)
    }

    fn validate(template: &ServiceTemplate, old: Option<&ServiceTemplate>, faults: &mut Faults) {
        const ADVICE: &str = "create another ServiceTemplate, and name it in the components";
        template.spec.chart.validate("spec.chart", faults);
        if template.spec.chart.git.is_some() {
            faults.add(FaultKind::Forbidden, "spec.chart.git", "give a chart in Git in the component itself");
        }
        faults.immutable("spec.chart", &template.spec.chart, old.map(|old| &old.spec.chart), ADVICE);
        faults.immutable("spec.values", &template.spec.values, old.map(|old| &old.spec.values), ADVICE);
    }

    fn uses(&self) -> Vec<Use> {
        self.chart.uses()
    }
}
