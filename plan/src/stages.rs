//! What stages mean for the components, and whether their order can work.

use std::collections::HashSet;

use outfitter_api::{Action, Bundle, Component, FaultKind, Faults, Hook, Stages};

use crate::{graph, validate::check_conditions};

/// The components that stay as they are in `old` while an upgrade to `new` is at `step`.
pub(crate) fn held_back(stages: &Stages, old: &[Component], new: &[Component], step: Hook) -> HashSet<String> {
    let is_in = |set: &[Component], name: &str| set.iter().any(|component| component.name == name && component.install);
    let is_later = |name: &&String| {
        let first = |wanted: Option<Action>| {
            let fits = |action| wanted.is_none_or(|wanted| wanted == action);
            Hook::OF_AN_UPGRADE.into_iter().find(|hook| stages.action(*hook, name).is_some_and(fits))
        };
        let deletion = first(Some(Action::Delete)).filter(|_| !is_in(new, name));
        deletion.or(first(None)).is_some_and(|hook| hook > step)
    };
    let names = || old.iter().chain(new).map(|component| &component.name);
    let awaited: Vec<_> = names().filter(is_later).filter(|name| !is_in(old, name)).collect();
    let lacks_a_dependency = |name: &str| awaited.iter().any(|other| graph::depends_on(new, name, other));
    names().filter(|name| is_later(name) || lacks_a_dependency(name)).cloned().collect()
}

/// Whether a component is to be there, given what BeforeClusterDelete says of it.
pub(crate) fn is_due(stages: &Stages, component: &str, cluster_deleting: bool) -> bool {
    match stages.action(Hook::BeforeClusterDelete, component) {
        Some(Action::Apply) => {
            cluster_deleting || Hook::ALL.iter().filter(|hook| stages.action(**hook, component).is_some()).count() > 1
        }
        Some(Action::Delete) => !cluster_deleting,
        None => true,
    }
}

/// `known` has the components, and those that overrides add.
pub(crate) fn check(bundle: &Bundle, known: &[Component], faults: &mut Faults) {
    for hook in Hook::ALL {
        let stages = bundle.stages.of(hook);
        for (index, stage) in stages.iter().enumerate() {
            let (path, name) = (format!("spec.stages.{hook:?}[{index}]"), &stage.component);
            check_conditions(&path, [&stage.wait_for_pre_condition, &stage.wait_for_post_condition], faults);
            let mut fault =
                |field: &str, why: String| faults.add(FaultKind::Invalid, format_args!("{path}.{field}"), why);
            let Some(component) = known.iter().find(|component| component.name == *name) else {
                fault("component", format!("there is no component {name:?}"));
                continue;
            };
            let mut fragments = bundle.overrides.iter().flat_map(|change| &change.components);
            let may_be_unwanted = !component.install
                || fragments.any(|fragment| fragment["name"] == *name && fragment["install"] == false);
            if stage.action == Action::Delete && hook != Hook::BeforeClusterDelete && !may_be_unwanted {
                fault("action", format!("Delete needs install: false on {name:?}, in the component or in an override"));
            }
            for later in &stages[index + 1..] {
                let other = &later.component;
                match (stage.action, later.action) {
                    _ if other == name => fault("component", format!("{name:?} is there twice")),
                    (Action::Apply, Action::Apply) if graph::depends_on(known, name, other) => {
                        fault("component", format!("{name:?} depends on {other:?}, which must come first"))
                    }
                    (Action::Delete, Action::Delete) if graph::depends_on(known, other, name) => {
                        fault("component", format!("{other:?} depends on {name:?}, and must go first"))
                    }
                    _ => {}
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_later_hook_holds_back_its_deletions_its_additions_and_what_needs_them() {
        let component = |name: &str, install: bool, on: &[&str]| -> Component {
            serde_json::from_value(json!({"name": name, "install": install, "dependsOn": on, "manifests": {"raw": ""}}))
                .unwrap()
        };
        let old = [component("proxy", true, &[]), component("app", true, &[]), component("free", true, &[])];
        let new = [
            component("proxy", false, &[]),
            component("app", true, &["added"]),
            component("added", true, &[]),
            old[2].clone(),
        ];
        let stages = serde_json::from_value(json!({
            "BeforeClusterUpgrade": [{"component": "proxy"}],
            "AfterControlPlaneUpgrade": [{"component": "added"}],
            "AfterClusterUpgrade": [{"component": "proxy", "action": "Delete"}],
        }))
        .unwrap();
        let expected = [&["proxy", "app", "added"][..], &["proxy"], &[]];
        for (step, names) in Hook::OF_AN_UPGRADE.into_iter().zip(expected) {
            assert_eq!(held_back(&stages, &old, &new, step), names.iter().map(ToString::to_string).collect());
        }
    }

    #[test]
    fn an_order_that_cannot_work_is_refused() {
        let component = |name: &str, on: &[&str]| json!({"name": name, "dependsOn": on, "manifests": {"raw": ""}});
        let stages = |action: &str, names: &[&str]| {
            names.iter().map(|name| json!({"component": name, "action": action})).collect::<Vec<_>>()
        };
        let bundle = json!({
            "components": [component("a", &[]), component("b", &["a"]), component("c", &["b"])],
            "stages": {
                "AfterControlPlaneInitialized": stages("Apply", &["a", "c"]),
                "BeforeClusterUpgrade": stages("Apply", &["c", "a", "typo"]),
                "AfterClusterUpgrade": stages("Delete", &["c"]),
                "BeforeClusterDelete": stages("Delete", &["c", "a", "b"]),
            },
        });
        let mut faults = Faults::default();
        crate::check_bundle(&serde_json::from_value(bundle).unwrap(), &mut faults);
        let paths: Vec<_> = faults.0.iter().map(|fault| fault.path.trim_start_matches("spec.stages.")).collect();
        assert_eq!(
            paths,
            [
                "BeforeClusterUpgrade[0].component",
                "BeforeClusterUpgrade[2].component",
                "AfterClusterUpgrade[0].action",
                "BeforeClusterDelete[1].component"
            ]
        );
    }
}
