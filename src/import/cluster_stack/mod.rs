//! The add-ons of a Sovereign Cloud Stack directory as a ManagedService.

mod chart;
mod stack;

use std::{io::Write, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use outfitter_api::{Faults, ManagedService, ManagedServiceSpec, Spec};
use serde::Deserialize;
use serde_json::{Value, json};

use self::{chart::Chart, stack::Stack};

/// The label by which the imported service selects clusters.
const STACK_LABEL: &str = "outfitter.dev/cluster-stack";

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// The directory that has clusteraddon.yaml.
    #[arg(value_name = "DIR")]
    directory: PathBuf,
    /// The oci:// repository to push the charts to. helm's own login is used.
    #[arg(long, value_name = "URL")]
    repository: String,
    /// Talk to the repository without TLS.
    #[arg(long)]
    plain_http: bool,
    /// The ManagedService's name. By default it is the directory's.
    #[arg(long)]
    name: Option<String>,
}

/// Nothing is pushed unless the whole service is valid and every chart has been packaged.
pub(crate) fn run(flags: Flags) -> Result<()> {
    ensure!(flags.repository.starts_with("oci://"), "--repository must begin with oci://");
    let directory = flags.directory.canonicalize().with_context(|| format!("cannot open {:?}", flags.directory))?;
    let name = flags.name.clone().unwrap_or_else(|| directory.file_name().unwrap_or_default().to_string_lossy().into());
    let mut stack = Stack::read(&directory)?;

    let (mut charts, mut components) = (Vec::new(), Vec::new());
    for addon in &stack.addons {
        let chart = Chart::copy(&addon.directory, &addon.name)?;
        let mut source = json!({"repository": flags.repository, "name": addon.name, "version": chart.version});
        if flags.plain_http {
            source["plainHTTP"] = true.into();
        }
        // As in a cluster stack, a stage does not wait for pods: the first ones come before there are nodes.
        let mut component =
            json!({"name": addon.name, "wait": false, "helm": {"chart": source, "namespace": "kube-system"}});
        if let Some(template) = &addon.values_template {
            component["helm"]["valuesTemplate"] = template.as_str().into();
        }
        if !addon.install {
            component["install"] = false.into();
        }
        components.push(component);
        charts.push(chart);
    }
    let spec = json!({"clusterSelector": {"matchLabels": {STACK_LABEL: name}}, "components": components, "stages": stack.stages});
    let service = json!({"apiVersion": "outfitter.dev/v1alpha1", "kind": "ManagedService", "metadata": {"name": name}, "spec": spec});
    validate(&service)?;

    for warning in stack.warnings.drain(..) {
        eprintln!("warning: {warning}");
    }
    let archives = charts.iter().map(Chart::package).collect::<Result<Vec<_>>>()?;
    archives.iter().try_for_each(|archive| chart::push(archive, &flags.repository, flags.plain_http))?;
    Ok(std::io::stdout().write_all(serde_saphyr::to_string(&service)?.as_bytes())?)
}

fn validate(service: &Value) -> Result<()> {
    let service = ManagedService::deserialize(service).context("clusteraddon.yaml does not give a ManagedService")?;
    let mut faults = Faults::default();
    faults.check("--name", &service.metadata.name, outfitter_api::names::dns_label);
    ManagedServiceSpec::validate(&service, None, &mut faults);
    outfitter_plan::check_bundle(&service.spec.bundle, &mut faults);
    let faults: Vec<_> = faults.0.iter().map(|fault| format!("{}: {}", fault.path, fault.detail)).collect();
    if !faults.is_empty() {
        bail!("the ManagedService would be refused: {}", faults.join("; "));
    }
    Ok(())
}

fn read_yaml(path: &std::path::Path) -> Result<Value> {
    let text = std::fs::read(path).with_context(|| format!("cannot read {path:?}"))?;
    let mut documents = outfitter_plan::yaml::documents(&text).with_context(|| format!("{path:?} is not YAML"))?;
    match (documents.pop(), documents.is_empty()) {
        (Some(document), true) if document.is_object() => Ok(document),
        _ => bail!("{path:?} must be one YAML map"),
    }
}
