//! What a service's new status tells that its last did not: the start of a rollout or a wave, and approvals.

use outfitter_api::{
    APPROVE_RESTORE, Cause, Clearance, ManagedServiceStatus, Progress, Reason, RevisionCause, RolloutPhase, brief_list,
};
use outfitter_plan::{fleet::Fleet, guard, history::History, rollout};

fn by(user: &str) -> String {
    if user.is_empty() { String::new() } else { format!(", by {user}") }
}

/// The wave whose clusters are getting the revision.
fn running_wave(progress: &Progress) -> Option<&str> {
    (progress.phase != RolloutPhase::WaitingForApproval && progress.recheck.is_empty() && !progress.wave.is_empty())
        .then_some(&progress.wave)
}

pub(super) fn between(fleet: &Fleet, history: &History, new: &ManagedServiceStatus) -> Vec<Cause> {
    let (service, old, mut events) = (fleet.service, &fleet.service.status, Vec::new());
    let mut approved = |what: String| events.push(Cause::new(Reason::Approved, what + &by(&new.changed_by.approval)));
    if let Some(held) = old.held_removal.as_ref().filter(|held| new.held_removal.as_ref() != Some(held))
        && let Some(answer) = guard::answer(&service.metadata, held)
    {
        let verb = if answer == Clearance::Keep { "keeping" } else { "removing" };
        approved(format!(
            "{verb} {} on {}",
            brief_list(held.components.iter().chain(&held.objects)),
            brief_list(&held.clusters)
        ));
    }
    if old.restored.as_ref().is_some_and(|restored| restored.token == service.metadata.annotation(APPROVE_RESTORE)) {
        approved("going back to the backup".into());
    }
    let Some((active, record)) =
        new.revision.as_ref().and_then(|active| Some((active, &history.numbered(active.number)?.spec)))
    else {
        return events;
    };
    let [before, progress] = [old, new].map(|status| {
        status.rollout.as_ref().filter(|rollout| rollout.revision.id == active.id).map(|rollout| &rollout.progress)
    });
    for wave in progress.iter().flat_map(|progress| &progress.approved_waves) {
        if before.is_none_or(|before| !before.approved_waves.contains(wave)) {
            approved(format!("the wave {wave} of {}", record.title()));
        }
    }

    let is_news = old.revision.as_ref().map_or(record.cause != RevisionCause::Found, |last| {
        (last.number, last.pinned_over.is_some()) != (active.number, active.pinned_over.is_some())
    });
    if is_news {
        let how = if active.pinned_over.is_some() { "pinned".into() } else { format!("{:?}", record.cause) };
        events.push(Cause::new(Reason::RolloutStarted, format!("{}: {how}{}", record.title(), by(&active.by))));
    }
    if let Some((name, policy)) = progress.and_then(running_wave).zip(service.spec.rollout.as_ref())
        && before.and_then(running_wave) != Some(name)
    {
        let waves = rollout::waves(policy, fleet.targets.iter().map(|(cluster, _)| *cluster));
        let clusters = waves.iter().filter(|wave| wave.name == name).flat_map(|wave| &wave.clusters);
        events.push(Cause::new(
            Reason::WaveStarted,
            format!("the wave {name} of {}, on {}", record.title(), brief_list(clusters)),
        ));
    }
    events
}
