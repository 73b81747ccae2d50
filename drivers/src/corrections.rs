//! What a job has put back lately, so that it does not fight a controller for ever.

use std::collections::HashMap;

use outfitter_api::ObjectRef;
use parking_lot::Mutex;

const LIMIT: usize = 3;

/// For each object: where it had drifted at the last check, and at how many checks in a row.
#[derive(Default)]
pub struct Corrections(Mutex<HashMap<ObjectRef, (Vec<String>, usize)>>);

impl Corrections {
    /// Notes a check that found these places changed. Returns whether putting them back has proved to be in vain.
    pub(crate) fn are_in_vain(&self, id: &ObjectRef, paths: &[String]) -> bool {
        let mut all = self.0.lock();
        let earlier = all.remove(id).filter(|(last, _)| last == paths).map_or(0, |(_, count)| count);
        all.extend((!paths.is_empty()).then(|| (id.clone(), (paths.into(), LIMIT.min(earlier + 1)))));
        earlier == LIMIT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_drift_at_each_check_is_given_up() {
        let (corrections, id) = (Corrections::default(), ObjectRef::new(("v1", "Secret"), "", "a"));
        let check =
            |place: char| corrections.are_in_vain(&id, Vec::from_iter((place != '-').then(|| place.into())).as_slice());
        let given_up: String = "aaa-aaaaabbbb-".chars().map(|place| if check(place) { '!' } else { '.' }).collect();
        assert_eq!(given_up, ".......!!...!.");
    }
}
