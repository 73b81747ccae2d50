//! The objects on both sides of a foreseen change.

use outfitter_api::{
    CONTROL_PLANE_READY, Cause, ClusterAddonSpec, ManagedCluster, Metadata, Placement, PlannedAction, Spec, Truth,
};
use outfitter_plan::{Manifest, Redactor};
use serde_json::{Value, json};

use crate::{
    addons::{Content, Foreseen},
    cluster::connect_once,
    connection::{Connection, Session},
    context::Context,
    helm,
};

/// A release's old side is what Helm recorded on the cluster.
pub(super) async fn diff(
    context: &Context,
    cluster: &ManagedCluster,
    service: &str,
    change: &Foreseen,
) -> Result<String, Cause> {
    let mut redactor = Redactor::default();
    [&change.old, &change.new].into_iter().flatten().filter_map(Content::redactor).for_each(|own| redactor.extend(own));
    let Some(release) = &change.release else {
        return Ok(outfitter_plan::diff(plain(&change.old), plain(&change.new), &redactor));
    };
    let is_up = cluster.status.conditions.get(CONTROL_PLANE_READY).is_some_and(|ready| ready.status == Truth::True);
    let connection = match change.placement {
        Placement::Hub => Some(Connection::new(Session::new(
            context.hub.config_as(&cluster.metadata.namespace, &change.service_account),
        )?)),
        Placement::Cluster if is_up => Some(connect_once(context, cluster).await?),
        Placement::Cluster if change.action == PlannedAction::Install => None,
        Placement::Cluster => return Ok("(the cluster is unreachable, so there is no diff)\n".into()),
    };
    let explained = match &change.old {
        Some(Content::Release(old)) => &old.values.public,
        _ => &Value::Null,
    };
    let mut old = Vec::new();
    if let Some(connection) = &connection {
        let Metadata { namespace, name, .. } = &cluster.metadata;
        let mark = change
            .must_be_ours
            .then(|| context.installation.mark(ClusterAddonSpec::KIND, namespace, &format!("{service}.{name}")));
        old = helm::deployed_objects(connection, release, mark.as_deref(), explained, &mut redactor).await?;
    }
    let mut new = Vec::new();
    if let Some(Content::Release(content)) = &change.new {
        let chart = context.drivers.charts.fetch(&content.source, &content.version).await?;
        let place = helm::Place {
            connection: connection.as_deref(),
            kubernetes_version: &cluster.status.kubernetes_version,
            is_upgrade: !old.is_empty(),
        };
        new = context
            .drivers
            .helm
            .render(release, &chart, content, place)
            .await
            .map_err(|message| Cause::new("RenderFailed", redactor.redact(&message)))?;
    }
    Ok(outfitter_plan::diff(old, new, &redactor))
}

fn plain(content: &Option<Content>) -> Vec<Manifest> {
    match content {
        Some(Content::Objects(content)) => content.objects.iter().map(|(_, manifest)| manifest.clone()).collect(),
        Some(Content::EksAddon(addon)) => {
            let settings = json!({"version": addon.version, "configuration": addon.configuration, "serviceAccountRoleARN": addon.role_arn});
            let id = outfitter_api::ObjectRef {
                api_version: String::new(),
                kind: "EKS".into(),
                namespace: String::new(),
                name: "add-on".into(),
            };
            vec![Manifest { id, body: settings }]
        }
        _ => Vec::new(),
    }
}
