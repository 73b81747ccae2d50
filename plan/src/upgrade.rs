//! The steps of a cluster's upgrade. They follow from what can be seen; a hook call is never taken at its word.

use outfitter_api::{ClusterAddon, Hook, Upgrade};

use crate::Version;

const HELD_BY_LIMIT: usize = 20;

pub struct Observed<'a> {
    /// The version that the control plane has.
    pub version: &'a str,
    /// The version that it is meant to have.
    pub announced: Option<&'a str>,
    pub workers_upgraded: bool,
    pub addons: &'a [ClusterAddon],
}

fn parse(version: &str) -> Option<Version> {
    version.parse().ok().map(Version::without_suffix)
}

/// Whether the version `have` is at least `wanted`. Suffixes such as `-eks-1234` do not count, nor does the
/// patch if `have` tells none.
pub fn has_reached(have: &str, wanted: &str) -> bool {
    parse(have).zip(parse(wanted)).is_some_and(|(have, wanted)| have.has_reached(&wanted))
}

pub fn advance(last: Option<&Upgrade>, observed: &Observed) -> Option<Upgrade> {
    let ahead = observed
        .announced
        .and_then(parse)
        .filter(|to| parse(observed.version).is_some_and(|version| !version.has_reached(to)));
    let at = |step, from: &str, to: &str| Upgrade {
        from: from.into(),
        to: to.into(),
        step,
        held_by: held_by(observed.addons, step, to),
    };
    let last = last.map(|last| at(last.step, &last.from, &last.to));
    match (last, ahead.map(|to| to.to_string())) {
        (Some(last), _) if has_reached(observed.version, &last.to) => match last.step {
            _ if !last.held_by.is_empty() => Some(last),
            Hook::BeforeClusterUpgrade => Some(at(Hook::AfterControlPlaneUpgrade, &last.from, &last.to)),
            Hook::AfterControlPlaneUpgrade if observed.workers_upgraded => {
                Some(at(Hook::AfterClusterUpgrade, &last.from, &last.to))
            }
            Hook::AfterControlPlaneUpgrade => Some(last),
            _ => None,
        },
        (last, Some(to)) => {
            Some(at(Hook::BeforeClusterUpgrade, last.as_ref().map_or(observed.version, |last| &last.from), &to))
        }
        // It was called off, or there is none.
        (_, None) => None,
    }
}

/// The addons that have not been Ready in this step.
fn held_by(addons: &[ClusterAddon], step: Hook, to: &str) -> Vec<String> {
    let is_through = |addon: &ClusterAddon| {
        addon.is_ready()
            && addon.status.run.as_ref().is_some_and(|run| run.hook == step && run.kubernetes_version == to)
    };
    addons
        .iter()
        .filter(|addon| !is_through(addon))
        .map(|addon| addon.metadata.name.clone())
        .take(HELD_BY_LIMIT)
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_version_is_compared_at_the_precision_with_which_it_is_reported() {
        let reached = |have| has_reached(have, "v1.34.2");
        assert_eq!(["1.34", "v1.35", "1.34.2-eks-1", "1.33", "1.34.0"].map(reached), [true, true, true, false, false]);
    }

    #[test]
    fn each_step_waits_for_the_addons_and_for_the_cluster() {
        use Hook::*;
        let mut upgrade = None;
        for (version, announced, workers_upgraded, ready_in, expected) in [
            ("1.33.2-eks-1", "1.33", true, None, None),
            ("1.33", "v1.33.2", true, None, None),
            ("1.33.2", "v1.34.0", true, None, Some((BeforeClusterUpgrade, 1))),
            ("1.33.2", "1.33.2", true, None, None),
            ("1.33.2", "1.34", true, Some(BeforeClusterUpgrade), Some((BeforeClusterUpgrade, 0))),
            ("1.34.1", "1.34", true, None, Some((BeforeClusterUpgrade, 1))),
            ("1.34.1", "1.34", true, Some(BeforeClusterUpgrade), Some((AfterControlPlaneUpgrade, 1))),
            ("1.34.1", "1.34", false, Some(AfterControlPlaneUpgrade), Some((AfterControlPlaneUpgrade, 0))),
            ("1.34.1", "1.34", true, Some(AfterControlPlaneUpgrade), Some((AfterClusterUpgrade, 1))),
            ("1.34.1", "1.34", true, Some(AfterClusterUpgrade), None),
        ] {
            let run = ready_in.map(|hook| json!({"hook": hook, "kubernetesVersion": "1.34.0", "digest": ""}));
            let mut addon: ClusterAddon = serde_json::from_value(
                json!({"metadata": {}, "spec": {"clusterRef": {"name": "c"}}, "status": {"run": run}}),
            )
            .unwrap();
            addon.status.conditions.report(outfitter_api::Readiness::Ready, &Default::default(), 0, Default::default());
            upgrade = advance(
                upgrade.as_ref(),
                &Observed { version, announced: Some(announced), workers_upgraded, addons: &[addon] },
            );
            assert_eq!(
                upgrade.as_ref().map(|upgrade| (upgrade.step, upgrade.held_by.len())),
                expected,
                "{version} {announced} {ready_in:?}"
            );
        }
    }
}
