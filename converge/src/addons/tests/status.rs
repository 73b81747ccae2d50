//! One component's gate and status.

use super::*;

/// The phase and reason of the last component, and what its task is told, if it has one.
fn outcome(cluster: &Cluster, connectivity: &Connectivity) -> String {
    let Some(Decision { write: Write::Status(status, _), tasks, .. }) = cluster.decide(connectivity).pop() else {
        panic!("there is no status");
    };
    let component = status.components.last().unwrap();
    let task = tasks.first().map_or("no task", |task| match task.resume.checkpoint {
        checkpoint if checkpoint.proven => "check",
        checkpoint if checkpoint.in_progress => "resume",
        _ => "apply",
    });
    format!("{:?} {}, {task}", component.phase, component.reason)
}

#[test]
fn after_a_restart_a_job_runs_only_with_its_inputs_its_cluster_and_its_dependencies() {
    let (down, probing) = (Connectivity::Down(Cause::default()), Connectivity::Probing);
    let (same, changed) = (json!({}), json!({"helm": {"namespace": "new"}}));
    let blocked = |mut component: Value| {
        component["dependsOn"] = json!(["other/a"]);
        component
    };
    for (mut component, connectivity, expected) in [
        (same.clone(), up(), "Ready Installed, check"),
        (same.clone(), probing.clone(), "Ready Installed, no task"),
        (same.clone(), down.clone(), "Ready Installed, no task"),
        (blocked(same), up(), "Ready Installed, check"),
        (changed.clone(), up(), "Applying Applying, apply"),
        (changed.clone(), probing.clone(), "Pending Connecting, no task"),
        (changed.clone(), down.clone(), "Pending ClusterUnreachable, no task"),
        (blocked(changed.clone()), up(), "Pending DependencyNotReady, no task"),
        (blocked(changed.clone()), probing, "Pending DependencyNotReady, no task"),
        (blocked(changed), down, "Pending ClusterUnreachable, no task"),
        (json!({"helm": {"namespace": "resolving"}}), up(), "Ready Installed, no task"),
        (json!({"helm": {"namespace": "missing"}}), up(), "Failed ChartNotFound, no task"),
        (json!({"helm": {"releaseName": "?"}}), up(), "Failed TemplateFailed, no task"),
    ] {
        let mut cluster = Cluster::default();
        cluster.set("x", 1, json!([{"name": "a"}])).settle();
        cluster.reports.clear();
        component["name"] = "a".into();
        assert_eq!(
            outcome(cluster.set("x", 1, json!([component])), &connectivity),
            expected,
            "{component} {connectivity:?}"
        );
    }
}

#[test]
fn a_report_sets_the_phase_only_while_its_task_is_wanted() {
    let cause = |reason| Cause::new(reason, "");
    let installed = |note| Report::Installed { revision: Some(1), version: None, note };
    for (report, expected) in [
        (Report::Working(cause(Reason::Installing)), "Applying Installing, resume"),
        (
            Report::Working(cause(Reason::WaitingForPreCondition)),
            "WaitingForPreCondition WaitingForPreCondition, resume",
        ),
        (
            Report::Working(cause(Reason::WaitingForPostCondition)),
            "WaitingForPostCondition WaitingForPostCondition, resume",
        ),
        (Report::Failed(cause(Reason::InstallFailed)), "Failed InstallFailed, resume"),
        (Report::Conflict(cause(Reason::NotOwned)), "Conflict NotOwned, resume"),
        (installed(None), "Ready Installed, check"),
        (installed(Some(cause(Reason::Drifted))), "Ready Drifted, check"),
    ] {
        let mut cluster = Cluster::default();
        cluster.set("x", 1, json!([{"name": "a"}])).round(&up());
        cluster.reports.values_mut().for_each(|task| task.report = Some(report.clone()));
        assert_eq!(outcome(&cluster, &up()), expected);
        cluster.set("x", 1, json!([{"name": "a", "helm": {"namespace": "new"}}]));
        assert_eq!(outcome(&cluster, &up()), "Applying Applying, apply", "{report:?}");
    }
}

#[test]
fn a_cluster_is_lost_after_a_change_unless_its_task_is_known_to_have_changed_nothing() {
    for (has_changed, expected) in [
        (Some(true), Reason::LostAfterChange),
        (Some(false), Reason::ClusterUnreachable),
        (None, Reason::LostAfterChange),
    ] {
        let mut cluster = Cluster::default();
        cluster.set("x", 1, json!([{"name": "a"}])).round(&up());
        // With no task, Outfitter has been restarted.
        cluster.reports.retain(|_, task| {
            (task.report, task.has_changed) = (None, has_changed == Some(true));
            has_changed.is_some()
        });
        let Some(Decision { write: Write::Status(_, (_, cause)), .. }) =
            cluster.decide(&Connectivity::Down(Cause::default())).pop()
        else {
            panic!("there is no status");
        };
        assert_eq!(cause.reason, expected, "{has_changed:?}");
    }
}
