//! How node groups take over from those that leave the spec.

use std::collections::BTreeMap;

use outfitter_api::{Cause, NodeGroup, ObjectRef, Reason};
use outfitter_cloud::eks::{NodeGroupState, ObservedNodeGroup};
use outfitter_remote::{Access, Connection, Hub};
use serde_json::Value;

const GROUP_LABEL: &str = "eks.amazonaws.com/nodegroup";

/// Numbers of nodes, by group.
pub(super) type Sizes = BTreeMap<String, i32>;

/// What the successors of the groups that leave must have first. A successor is younger and has the same taints. Together they
/// get as many nodes as leave, as far as their `maxSize` allows. `ours` are the groups that exist.
pub(super) fn successors(wanted: &[NodeGroup], ours: &[&ObservedNodeGroup]) -> Sizes {
    let is_leaving = |old: &&&ObservedNodeGroup| {
        ![NodeGroupState::Deleting, NodeGroupState::CreateFailed].contains(&old.state)
            && wanted.iter().all(|new| new.name != old.settings.name)
    };
    let live = |new: &NodeGroup| ours.iter().find(|live| live.settings.name == new.name);
    let (mut sizes, mut spare) = (Sizes::new(), Sizes::new());
    for old in ours.iter().filter(is_leaving) {
        let has_its_taints = |new: &NodeGroup| {
            new.taints.len() == old.settings.taints.len()
                && new.taints.iter().all(|it| old.settings.taints.contains(it))
        };
        let heirs = Vec::from_iter(
            wanted.iter().filter(|new| has_its_taints(new) && live(new).is_none_or(|live| live.created > old.created)),
        );
        let mut lacking = old.desired_size;
        // First the nodes that they have anyway, and then more.
        for grows in [false, true] {
            for new in &heirs {
                let has = live(new).map_or(0, |live| live.desired_size).max(new.min_size).min(new.max_size);
                let free = spare.entry(new.name.clone()).or_insert(has);
                let size = sizes.entry(new.name.clone()).or_default();
                let taken = lacking.min(if grows { new.max_size - *size } else { *free }).max(0);
                (*free, *size, lacking) = ((*free - taken).max(0), *size + taken, lacking - taken);
            }
        }
    }
    sizes
}

/// As the cluster says, since EKS only tells how many it has asked for.
pub(super) async fn ready_nodes(hub: &Hub, kubeconfig: Option<Vec<u8>>, groups: &Sizes) -> Result<Sizes, Cause> {
    let mut ready = Sizes::new();
    if groups.is_empty() {
        return Ok(ready);
    }
    let text = kubeconfig.ok_or_else(|| Cause::new(Reason::Connecting, "there is no token yet"))?;
    let connection =
        Connection::new(Access::Kubeconfig { text, origin: "from EKS".into(), renewed_in: None }.session(hub)?);
    let is_ready = |node: &&Value| {
        node["status"]["conditions"]
            .as_array()
            .into_iter()
            .flatten()
            .any(|it| it["type"] == "Ready" && it["status"] == "True")
    };
    for name in groups.keys() {
        let nodes = connection.list(&ObjectRef::new(("v1", "Node"), "", ""), &format!("{GROUP_LABEL}={name}")).await?;
        ready.insert(name.clone(), nodes.iter().filter(is_ready).count() as i32);
    }
    Ok(ready)
}

#[cfg(test)]
mod tests {
    use outfitter_api::{Taint, TaintEffect};

    use super::*;

    #[test]
    fn successors_get_the_nodes_that_leave_within_their_bounds() {
        // A name in uppercase has a taint. Each live group is younger than the one before it.
        let group = |name: &str, max_size| {
            let taint = Taint { key: "a".into(), value: String::new(), effect: TaintEffect::NoSchedule };
            let taints = Vec::from_iter(name.contains(char::is_uppercase).then_some(taint));
            NodeGroup { name: name.into(), min_size: 1, max_size, taints, ..NodeGroup::default() }
        };
        type Groups<'a> = &'a [(&'a str, i32)];
        let cases: [(Groups, Groups, Groups); 8] = [
            (&[("old", 7)], &[("new", 10)], &[("new", 7)]),
            (&[("old", 7)], &[("new", 4)], &[("new", 4)]),
            (&[("old", 7), ("failed", 7)], &[("new", 20)], &[("new", 7)]),
            (&[("old", 7)], &[("a", 4), ("b", 10)], &[("a", 4), ("b", 3)]),
            (&[("a", 3), ("b", 4), ("new", 2)], &[("new", 10)], &[("new", 7)]),
            (&[("old", 2), ("new", 9)], &[("new", 10)], &[("new", 2)]),
            (&[("elder", 1), ("old", 7)], &[("elder", 10), ("GPU", 10)], &[]),
            (&[("old", 7)], &[("old", 10), ("new", 10)], &[]),
        ];
        for (live, wanted, expected) in cases {
            let observed = |((name, desired_size), created): (&(&str, i32), i64)| ObservedNodeGroup {
                settings: group(name, 10),
                desired_size: *desired_size,
                created,
                state: if *name == "failed" { NodeGroupState::CreateFailed } else { NodeGroupState::Active },
                ..Default::default()
            };
            let (live, wanted) = (
                Vec::from_iter(live.iter().zip(0..).map(observed)),
                Vec::from_iter(wanted.iter().map(|(name, max)| group(name, *max))),
            );
            let sizes = successors(&wanted, &Vec::from_iter(&live));
            assert_eq!(Vec::from_iter(sizes.iter().map(|(name, size)| (name.as_str(), *size))), expected);
        }
    }
}
