//! A plan against what the loop then does.

use super::*;
use crate::addons::preview::compare;

#[test]
fn a_plan_settles_claims_as_the_loop_does() {
    let twice = json!([{"name": "a", "helm": {"releaseName": "new"}}, {"name": "b", "helm": {"releaseName": "new"}}]);
    for (priority, components, planned, phases) in [
        (1, release("a", "new"), &["Install a"][..], &[Phase::Ready][..]),
        (0, release("a", "r"), &[], &[Phase::Superseded]),
        (1, release("a", "r"), &["a: x holds it at the same priority"], &[Phase::Conflict]),
        (2, release("a", "r"), &["Upgrade a"], &[Phase::Ready]),
        (1, twice, &["Install a", "b: y holds it at the same priority"], &[Phase::Ready, Phase::Conflict]),
    ] {
        let mut cluster = Cluster::default();
        cluster.set("x", 1, release("a", "r")).settle();
        cluster.set("y", priority, components);
        let plan = |cluster: &Cluster| {
            let addons = [observe(&cluster.addons[1]), Addon { intent: Intent::Wait, ..observe(&cluster.addons[0]) }];
            let (changes, errors) = compare(&addons, addons[0].desired(), &[]);
            (Vec::from_iter(changes.iter().map(|change| format!("{:?} {}", change.action, change.component))), errors)
        };
        let (changes, errors) = plan(&cluster);
        assert_eq!([changes, errors.clone()].concat(), planned);
        cluster.settle();
        assert_eq!(cluster.phases()[1..], *phases, "{planned:?}");
        assert_eq!(plan(&cluster), (Vec::new(), errors), "nothing is left of {planned:?}");
    }
}
