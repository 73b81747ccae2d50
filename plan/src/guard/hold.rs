//! How an addon asks the guard to clear a removal: by `held` in the inventory entry. Nothing else writes that field.

use outfitter_api::InventoryEntry;

/// What a pass finds of an entry. One that cannot render its component finds nothing, and so changes nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HoldEvent {
    /// Its component wants it.
    Wanted {
        has_objects_to_prune: bool,
    },
    Pruned,
    Unwanted {
        needs_clearance: bool,
    },
}

impl HoldEvent {
    fn is_held_after(self, was_held: bool) -> bool {
        match self {
            // The objects that were held stay so, even though others are now recorded beside them.
            Self::Wanted { has_objects_to_prune } => was_held && has_objects_to_prune,
            Self::Pruned => false,
            // It goes on asking while something else is in its way, so that the token stays the same.
            Self::Unwanted { needs_clearance } => was_held || needs_clearance,
        }
    }

    pub fn apply_to(self, entry: &mut InventoryEntry) {
        entry.held = self.is_held_after(entry.held);
    }
}

#[cfg(test)]
mod tests {
    use super::HoldEvent::*;

    #[test]
    fn a_hold_ends_only_when_nothing_is_left_to_remove() {
        for (event, expected) in [
            (Wanted { has_objects_to_prune: true }, [false, true]),
            (Wanted { has_objects_to_prune: false }, [false, false]),
            (Pruned, [false, false]),
            (Unwanted { needs_clearance: true }, [true, true]),
            (Unwanted { needs_clearance: false }, [false, true]),
        ] {
            assert_eq!([false, true].map(|was_held| event.is_held_after(was_held)), expected, "{event:?}");
        }
    }
}
