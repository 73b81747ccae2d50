//! A component's `lastChange`.

use outfitter_api::{ChangeAction, ComponentStatus, LastChange, Phase, version_label};

use crate::addons::addon::{Addon, Content};

/// Whether the content is another than the component was last given.
pub(super) fn is_new(addon: &Addon, stored: &ComponentStatus, content: &Content) -> bool {
    match &stored.last_change {
        Some(last) => last.digest != content.resolved.digest,
        // It was installed before changes were recorded. The end of a soak gives it another digest, and is no change.
        None => {
            stored.digest != content.digest
                && !addon.object.spec.revision.as_ref().is_some_and(|revision| revision.soaked)
        }
    }
}

/// `status` is that of a component whose job is running.
pub(super) fn describe(addon: &Addon, status: &ComponentStatus, content: &Content) -> Option<LastChange> {
    let (stored, occasion) = (addon.stored(&status.name), &addon.occasion);
    let mut change = match stored.filter(|stored| !is_new(addon, stored, content)) {
        Some(stored) => stored.last_change.clone()?,
        None => {
            let installed = stored.filter(|stored| stored.was_installed());
            let from =
                installed.map(|stored| match stored.last_change.as_ref().filter(|_| occasion.way_back.is_some()) {
                    // It may never have been Ready.
                    Some(last) => last.to.clone(),
                    None => version_label(&stored.version, &stored.source),
                });
            LastChange {
                action: installed.map_or(ChangeAction::Install, |_| occasion.way_back.unwrap_or(ChangeAction::Upgrade)),
                from: from.unwrap_or_default(),
                to: version_label(&content.resolved.version, &content.resolved.source),
                service_revision: occasion.service_revision,
                by: occasion.by.clone(),
                finished_at: None,
                digest: content.resolved.digest.clone(),
            }
        }
    };
    if status.phase == Phase::Ready && change.finished_at.is_none() {
        change.to = version_label(&status.version, &content.resolved.source);
        change.finished_at = Some(format!("{:.0}", occasion.now));
    }
    Some(change)
}
