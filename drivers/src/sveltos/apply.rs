//! One look at a release that Sveltos delivers. It waits for nothing: it is run again when Sveltos changes something.

use outfitter_api::{AdoptPolicy, Cause, DIGEST, OWNER_MARK, Reason};
use outfitter_plan::Manifest;
use outfitter_remote::{Connection, FIELD_MANAGER, Patch, address, annotation, is_terminating};
use outfitter_sources::{Charts, Login};
use serde_json::{Value, json};

use super::{
    exclusions,
    profile::{self, DesiredProfile, Generation, ProfileContent},
    registration::register,
    secrets::{self, Secrets},
    summary::{self, helm_feature},
    takeover,
    target::{Cluster, PROFILE, ProfileTarget, SUMMARY, SVELTOS_CLUSTER, is_owned_by},
};
use crate::{
    Applied, ApplyPolicy,
    monitor::Role,
    objects::{difference::owners, drift::DriftReport, wait},
    release::{Release, ReleaseContent},
};

pub(super) async fn apply(
    hub: &Connection,
    charts: &Charts,
    release: &Release<'_>,
    target: &ProfileTarget,
    content: &ProfileContent,
    policy: &ApplyPolicy,
) -> Result<Applied, Cause> {
    let (at, id, wanted) = (release.at, target.id(), &content.release);
    let may_change = |live: &Value| is_owned_by(live, at.owner) || policy.adopt == AdoptPolicy::Always;
    check_source(wanted)?;
    let live = hub.read(&id).await?;
    match &live {
        None => require_crds(hub, &target.cluster).await?,
        Some(live) if is_terminating(live) => {
            let message = format!("someone deleted {id}; it is made again once it is gone");
            return Ok(Applied::Pending(Cause::new(Reason::AwaitingSveltos, message)));
        }
        Some(live) if !may_change(live) => {
            let message = format!("{id} exists and is not this ClusterAddon's; set adopt: Always to take it over");
            return Ok(Applied::Conflict(Cause::new(Reason::NotOwned, message)));
        }
        Some(_) => {}
    }
    if live.as_ref().is_none_or(|live| annotation(live, OWNER_MARK) != Some(&at.owner.mark))
        && let Some(conflict) = takeover::take(release, charts, wanted, policy.adopt).await?
    {
        return Ok(Applied::Conflict(conflict));
    }

    if live.as_ref().is_none_or(|live| live["spec"]["helmCharts"][0]["options"]["labels"][DIGEST] != wanted.digest) {
        if let Some(held) = takeover::prepare_upgrade(release, charts, wanted, policy).await? {
            return Ok(Applied::Held(held));
        }
        at.begin_change(Reason::AwaitingSveltos, format!("writing {id}"));
    }

    if let Some(conflict) = release.namespace().set(at, policy, &mut DriftReport::default()).await? {
        return Ok(Applied::Conflict(conflict));
    }

    let registration = register(hub, &target.cluster, at.connection).await?;
    let secrets = Secrets::new(at.owner, target, wanted);
    for (id, body) in secrets.all() {
        secrets::ensure_secret(hub, id, body, may_change).await?;
    }
    let summary = summary::find(hub, target, Some(registration.kind)).await?;
    let desired = DesiredProfile {
        owner: at.owner,
        timeout: at.timeout,
        target,
        content,
        policy,
        secrets: &secrets,
        registration: registration.kind,
        chart_version: chart_version(release, charts, wanted, live.as_ref()).await?,
        exclusions: exclusions::of(release, charts, wanted, policy, live.as_ref()).await?,
        forced: live.as_ref().and_then(profile::forced),
    };
    let generation = ensure_profile(hub, &desired, live.as_ref(), summary.as_ref()).await?;

    let provisioning = |message: String| Ok(Applied::Pending(Cause::new(Reason::Provisioning, message)));
    match (summary::assess(summary.as_ref(), &generation), registration.blocked_by) {
        (Ok(installed @ Applied::Installed { .. }), _) => {
            // With edits in quick succession, a new hash may still be that of the one before.
            if !at.is_proven()
                && let Some(difference) = takeover::outdated_part(release, wanted).await?
            {
                let forcing = DesiredProfile { forced: Some(&wanted.digest), ..desired };
                ensure_profile(hub, &forcing, live.as_ref(), summary.as_ref()).await?;
                return provisioning(format!("Sveltos has not upgraded {} yet: {difference}", release.id));
            }
            if !summary.is_some_and(|summary| summary::has_version(&summary, &wanted.version)) {
                return provisioning("Sveltos is installing it".into());
            }
            secrets::prune(hub, at.owner, target, Some(&secrets)).await?;
            follow_health(release, policy).await.map(|()| installed)
        }
        (Ok(Applied::Pending(_)), Some(why)) => Ok(Applied::Pending(Cause::new(Reason::AwaitingSveltos, why))),
        (Ok(applied), _) => Ok(applied),
        (Err(cause), _) => {
            if cause.message.contains("cannot be imported into the current release") {
                takeover::clear_the_way(release, charts, wanted, &policy.replaces).await?;
            }
            Err(Cause { message: secrets::redact(hub, target, &wanted.values, &cause.message).await?, ..cause })
        }
    }
}

/// Sveltos looks after drift and waits for the workloads, and knows nothing of `healthChecks`.
async fn follow_health(release @ Release { at, id, .. }: &Release<'_>, policy: &ApplyPolicy) -> Result<(), Cause> {
    if at.is_proven() && at.monitor.is_quiet() {
        return Ok(());
    }
    let history = release.history().await?.unwrap_or_default();
    let Some(deployed) = history.deployed() else { return Ok(()) };
    let objects = deployed.record(at.connection).await?.objects(id)?;
    at.monitor
        .track(objects.iter().map(|object| (object, Role::Health)).collect(), Vec::new(), at.checkpoint().has_changed)
        .await;
    let is_awaited = |object: &&Manifest| {
        policy.wait && !at.is_proven() && policy.health_checks.iter().any(|check| check.covers(&object.id))
    };
    wait::until_healthy(at, objects.iter().filter(is_awaited).collect()).await
}

/// Sveltos asks a registry for this very tag. What has been installed by one spelling keeps it.
async fn chart_version(
    release: &Release<'_>,
    charts: &Charts,
    content: &ReleaseContent,
    live: Option<&Value>,
) -> Result<String, Cause> {
    let in_force = live.and_then(|live| live["spec"]["helmCharts"][0]["chartVersion"].as_str());
    Ok(match in_force.filter(|_| release.at.is_proven()) {
        Some(version) => version.into(),
        None if content.source.is_oci() => release
            .fetch(charts, content, &Reason::Installing)
            .await?
            .stored_as
            .iter()
            .map(|[tag, _]| tag.replace('_', "+"))
            .collect(),
        None => content.version.spelling().into(),
    })
}

/// What admission cannot know, because it depends on a Secret or a ServiceTemplate.
fn check_source(content @ ReleaseContent { source, .. }: &ReleaseContent) -> Result<(), Cause> {
    address::check_url(&source.repository).map_err(|why| Cause::new(Reason::RepositoryUnavailable, why))?;
    if source.repository.as_str().contains("{{") {
        Err(Cause::new(Reason::SveltosUnsupported, "Sveltos would run the repository's URL as a template"))
    } else if source.credentials.ca.is_some() && !source.is_oci() {
        Err(Cause::new(Reason::SveltosUnsupported, "Sveltos uses a ca.crt for oci:// registries only"))
    } else if source.credentials.certificate.is_some()
        || source.credentials.cloud.is_some()
        || source.credentials.login.as_ref().is_some_and(Login::has_token)
    {
        Err(Cause::new(
            Reason::SveltosUnsupported,
            "Sveltos logs in with a password, and not with a token, a certificate or a provider",
        ))
    } else if content.is_checked() {
        Err(Cause::new(
            Reason::SveltosUnsupported,
            "Sveltos downloads the chart by itself, and checks no digest or signature",
        ))
    } else if source.plain_http && source.credentials.login.is_some() {
        Err(Cause::new(Reason::SveltosUnsupported, "Sveltos logs in to a registry over TLS only"))
    } else {
        Ok(())
    }
}

async fn require_crds(hub: &Connection, cluster: &Cluster) -> Result<(), Cause> {
    for kind @ (api_version, name) in [PROFILE, SUMMARY, SVELTOS_CLUSTER] {
        if !hub.serves(&cluster.id(kind, "")).await? {
            let message =
                format!("the hub does not serve {name} in {api_version}; install Sveltos, and this goes on by itself");
            return Err(Cause::new(Reason::SveltosNotInstalled, message));
        }
    }
    Ok(())
}

/// Writes the Profile if it is not just as wanted, and returns the generation that is in force.
async fn ensure_profile(
    hub: &Connection,
    desired: &DesiredProfile<'_>,
    live: Option<&Value>,
    summary: Option<&Value>,
) -> Result<Generation, Cause> {
    let id = desired.target.id();
    if let Some(live) = live {
        let (generation, additions) =
            (Generation::of(live), added_fields(live, &desired.profile(&Generation::default())));
        // A dry run fills in the CRD's defaults, so that they do not pass for an edit.
        let applied = hub
            .patch(&id, Patch::Apply { manager: FIELD_MANAGER, dry_run: true }, &desired.profile(&generation))
            .await?;
        if !additions.is_empty() {
            hub.patch(&id, Patch::Merge, &json!({"spec": additions})).await?;
        } else if applied["spec"] == live["spec"]
            && applied["metadata"]["annotations"] == live["metadata"]["annotations"]
        {
            return Ok(generation);
        }
    }
    let outdated_hash = summary.and_then(|summary| helm_feature(summary)["hash"].as_str());
    let generation = Generation::after(live, outdated_hash.unwrap_or_default());
    hub.apply(&id, FIELD_MANAGER, &desired.profile(&generation)).await.map(|_| generation)
}

/// A merge patch that takes out what others have added to the spec, such as a selector, which an apply would leave.
fn added_fields(live: &Value, wanted: &Value) -> serde_json::Map<String, Value> {
    let is_set = |value: &Value| ![Value::Null, json!(false), json!({}), json!([])].contains(value);
    let fields = live["spec"]
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(name, value)| wanted["spec"][name].is_null() && is_set(value));
    let by_others = |name: &str| owners(live, &format!("/spec/{name}")).any(|owner| owner != FIELD_MANAGER);
    fields.filter(|(name, _)| by_others(name)).map(|(name, _)| (name.clone(), Value::Null)).collect()
}
