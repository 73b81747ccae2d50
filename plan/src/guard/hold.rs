//! How a child asks its service to clear a removal: by `held` in the inventory entry. Nothing else writes that field.

use outfitter_api::InventoryEntry;

/// What an entry waits for its service to clear.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Hold {
    None,
    /// Its component stays, and has none of the objects that it had. Pruning those is as good as uninstalling it.
    Prune,
    /// Its component no longer wants it.
    Uninstall,
}

/// What a pass finds of an entry.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldEvent {
    /// Its component cannot be rendered, and so asks for nothing.
    Unrendered,
    Rendered {
        /// None of the recorded objects is still wanted.
        replaces_all: bool,
        /// There are objects to prune, and the guard applies to them.
        prunes_under_guard: bool,
    },
    Pruned,
    Unwanted {
        /// The guard is all that it still waits for.
        awaits_clearance: bool,
    },
}

impl Hold {
    /// The stored field does not say which hold it is. That follows from whether its component wants the entry.
    pub fn of(entry: &InventoryEntry, is_wanted: bool) -> Self {
        match (entry.held, is_wanted) {
            (false, _) => Self::None,
            (true, true) => Self::Prune,
            (true, false) => Self::Uninstall,
        }
    }

    fn after(self, event: HoldEvent) -> Self {
        let was_held = self != Self::None;
        match event {
            // Once the new objects are recorded beside the old, only the hold remembers that all were replaced.
            HoldEvent::Rendered { replaces_all, prunes_under_guard: true } if replaces_all || was_held => Self::Prune,
            // It goes on asking while something else is in its way, so that its service's token stays the same.
            HoldEvent::Unwanted { awaits_clearance } if awaits_clearance || was_held => Self::Uninstall,
            HoldEvent::Unrendered | HoldEvent::Rendered { .. } | HoldEvent::Pruned | HoldEvent::Unwanted { .. } => {
                Self::None
            }
        }
    }

    pub fn update(entry: &mut InventoryEntry, event: HoldEvent) {
        let is_wanted = !matches!(event, HoldEvent::Unwanted { .. });
        entry.held = Self::of(entry, is_wanted).after(event) != Self::None;
    }
}

#[cfg(test)]
mod tests {
    use super::{Hold::*, HoldEvent::*};

    #[test]
    fn each_event_leads_from_each_hold_to_one_other() {
        let rendered = |replaces_all, prunes_under_guard| Rendered { replaces_all, prunes_under_guard };
        for (event, from_none, from_held) in [
            (Unrendered, None, None),
            (rendered(true, true), Prune, Prune),
            (rendered(false, true), None, Prune),
            (rendered(true, false), None, None),
            (rendered(false, false), None, None),
            (Pruned, None, None),
            (Unwanted { awaits_clearance: true }, Uninstall, Uninstall),
            (Unwanted { awaits_clearance: false }, None, Uninstall),
        ] {
            assert_eq!(
                [None, Prune, Uninstall].map(|hold| hold.after(event)),
                [from_none, from_held, from_held],
                "{event:?}"
            );
        }
    }
}
