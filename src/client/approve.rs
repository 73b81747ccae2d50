//! `outfitter approve`.

use std::collections::HashSet;

use anyhow::{Result, bail};
use outfitter_api::{
    APPROVE_CLUSTER, APPROVE_KEEP, APPROVE_REMOVAL, APPROVE_RESTORE, APPROVE_WAVE, ClusterAddon, HeldRemoval,
    HoldReason, ManagedCluster, ManagedService, ManagedServiceSpec, Object, Restored, RolloutStatus, Spec,
};
use outfitter_plan::{
    history::{History, versions},
    restore::Restorable,
    rollout::waves,
};
use serde_json::json;

use super::{
    Hub, HubFlags, code_of, path,
    subject::{Subject, subject},
    terminal::{Page, Style, is_confirmed},
};

#[derive(clap::Args)]
pub(crate) struct Flags {
    /// A ManagedService, or `mcl/NAME` or `cad/NAME`. By default all that is held in the namespace.
    #[arg(value_name = "SERVICE", value_parser = subject)]
    service: Option<Subject>,
    /// Look in every namespace.
    #[arg(short = 'A', long, conflicts_with = "service")]
    all_namespaces: bool,
    #[command(flatten)]
    hub: HubFlags,
    /// Approve all that is shown, without asking.
    #[arg(short, long)]
    yes: bool,
    /// Approve only what has this token, without asking.
    #[arg(long, conflicts_with = "yes")]
    token: Option<String>,
    /// Let held removals finish, and leave everything in place. Other holds stay.
    #[arg(long)]
    keep: bool,
}

struct Hold {
    title: String,
    path: String,
    annotation: &'static str,
    token: String,
    what: String,
}

impl Hold {
    fn new<S: Spec>(Object { metadata, .. }: &Object<S>, annotation: &'static str, token: &str, what: String) -> Self {
        let kind = if S::KIND == ManagedServiceSpec::KIND { String::new() } else { format!("{} ", S::KIND) };
        let path = format!("{}/{}", path::<S>(Some(&metadata.namespace)), metadata.name);
        Self {
            title: format!("{kind}{}/{}", metadata.namespace, metadata.name),
            path,
            annotation,
            token: token.into(),
            what,
        }
    }

    fn of_removal<S: Spec>(object: &Object<S>, held: Option<&HeldRemoval>) -> Option<Self> {
        let HeldRemoval { token, count, clusters, components, objects, why } = held?;
        let more = Some(*count as usize)
            .filter(|count| *count > clusters.len())
            .map(|count| format!(" and {} more", count - clusters.len()));
        let (components, objects, clusters) =
            (components.join(", "), objects.join(", "), clusters.join(", ") + &more.unwrap_or_default());
        let what = match why {
            HoldReason::Prune => format!(
                "prune {objects} of {components} from {count} clusters: {clusters}; and the like from those that its revision has yet to reach"
            ),
            _ if objects.is_empty() => format!("uninstall {components} from {count} clusters: {clusters}"),
            _ if components.is_empty() => format!("delete {objects}"),
            _ => format!("uninstall {components} from {count} clusters: {clusters}; and delete {objects}"),
        };
        Some(Self::new(object, APPROVE_REMOVAL, token, what))
    }

    fn of_restore<S: Spec>(object: &Object<S>, restored: Option<&Restored>) -> Option<Self> {
        Some(Self::new(
            object,
            APPROVE_RESTORE,
            &restored?.token,
            "undo what has changed since the backup that it is from".into(),
        ))
    }

    async fn of_service(hub: &Hub, service: &ManagedService) -> Result<[Option<Self>; 3]> {
        let mut wave = None;
        if let Some(rollout) = service.status.rollout.as_ref().filter(|rollout| !rollout.progress.token.is_empty()) {
            wave = Some(Self::new(
                service,
                APPROVE_WAVE,
                &rollout.progress.token,
                released_by_wave(hub, service, rollout).await?,
            ));
        }
        Ok([
            Self::of_removal(service, service.status.held_removal.as_ref()),
            wave,
            Self::of_restore(service, service.restored()),
        ])
    }

    fn of_cluster(cluster: &ManagedCluster) -> [Option<Self>; 3] {
        let (known, found) = (&cluster.status.cluster_id, &cluster.status.new_cluster_id);
        let what = format!("install its add-ons on the cluster {found}, and forget those on {known}");
        let changed = (!found.is_empty()).then(|| Self::new(cluster, APPROVE_CLUSTER, found, what));
        [
            Self::of_removal(cluster, cluster.status.held_removal.as_ref()),
            changed,
            Self::of_restore(cluster, cluster.restored()),
        ]
    }

    fn of_addon(addon: &ClusterAddon) -> [Option<Self>; 3] {
        [Self::of_removal(addon, addon.status.held_removal.as_ref()), Self::of_restore(addon, addon.restored()), None]
    }
}

async fn released_by_wave(hub: &Hub, service: &ManagedService, rollout: &RolloutStatus) -> Result<String> {
    let hub = &hub.beside(service);
    let (history, clusters) =
        (History::new(service, hub.list_if_allowed(false).await?), hub.list_if_allowed(false).await?);
    let revision = match history.with_id(&rollout.revision.id) {
        Some(record) => format!("{}, which has {}", record.spec.title(), versions(&record.spec.whole())),
        None => format!("revision {}", rollout.revision.id),
    };
    let selected = || clusters.iter().filter(|cluster| service.spec.selects(cluster));
    let waves = service.spec.rollout.iter().flat_map(|policy| waves(policy, selected()));
    let on = waves
        .filter(|wave| wave.name == rollout.progress.wave)
        .map(|wave| format!(", on {}", wave.clusters.join(", ")));
    Ok(format!("start the wave {} of {revision}{}", rollout.progress.wave, String::from_iter(on)))
}

async fn holds(hub: &Hub, flags: &Flags) -> Result<Vec<Hold>> {
    let all = flags.all_namespaces;
    let holds = match &flags.service {
        Some(Subject::Service(name)) => vec![Hold::of_service(hub, &hub.get(name).await?).await?],
        Some(Subject::Cluster(name)) => vec![Hold::of_cluster(&hub.get(name).await?)],
        Some(Subject::Addon(name)) => vec![Hold::of_addon(&hub.get(name).await?)],
        None => {
            let mut holds = Vec::new();
            for service in hub.list(all, "").await? {
                holds.push(Hold::of_service(hub, &service).await?);
            }
            holds.extend(hub.list_if_allowed(all).await?.iter().map(Hold::of_cluster));
            holds.extend(hub.list_if_allowed(all).await?.iter().map(Hold::of_addon));
            holds
        }
    };
    // The deleted clusters of a namespace share a token, and one answer does for all.
    let mut tokens = HashSet::new();
    Ok(holds
        .into_iter()
        .flatten()
        .flatten()
        .filter(|hold| hold.annotation != APPROVE_REMOVAL || tokens.insert(hold.token.clone()))
        .collect())
}

#[tokio::main(flavor = "current_thread")]
pub(crate) async fn run(flags: Flags) -> Result<()> {
    let hub = flags.hub.connect().await?;
    let mut all = holds(&hub, &flags).await?;
    all.retain(|hold| {
        flags.token.as_ref().is_none_or(|token| *token == hold.token)
            && (!flags.keep || hold.annotation == APPROVE_REMOVAL)
    });
    match (all.is_empty(), &flags.token) {
        (true, Some(token)) => bail!("nothing is held with the token {token:?}; what is held may have changed"),
        (true, None) => return Ok(Page::new().line(Style::Plain, "Nothing is held.").print()?),
        _ => {}
    }
    for Hold { title, what, token, .. } in &all {
        Page::new()
            .add(Style::Bold, title)
            .add(Style::Plain, format!(" waits to {what} "))
            .line(Style::Faint, format!("(token {token})"))
            .print()?;
    }
    if flags.keep {
        Page::new().line(Style::Plain, "With --keep, all of that stays in place, and Outfitter forgets it.").print()?;
    }
    if !flags.yes
        && flags.token.is_none()
        && !is_confirmed("Approve", "nothing was approved; outside a terminal, give --yes or --token")?
    {
        bail!("nothing was approved");
    }
    // The token stands for what was shown, so a change meanwhile is not approved.
    for Hold { title, path, annotation, token, .. } in all {
        let (annotation, done) = if flags.keep { (APPROVE_KEEP, "kept") } else { (annotation, "approved") };
        let patch = json!({"metadata": {"annotations": {annotation: token}}});
        let done = match hub.merge(&path, &patch).await {
            // An earlier approval may have been all that its deletion waited for.
            Err(error) if code_of(&error) == Some(404) => "is gone",
            outcome => outcome.map(|_| done)?,
        };
        Page::new().line(Style::Good, format!("{title} {done}")).print()?;
    }
    Ok(())
}
