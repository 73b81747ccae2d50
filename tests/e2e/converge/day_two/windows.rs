//! Maintenance windows.

use k8s_openapi::jiff::{SignedDuration, Timestamp, tz::TimeZone};

use super::*;

impl Fleet {
    /// A daily window of an hour, which opens so many minutes from now. Returns when that is.
    fn set_window(&self, minutes: i64) -> String {
        let start = (Timestamp::now() + SignedDuration::from_mins(minutes)).to_zoned(TimeZone::UTC);
        let window = json!({"schedule": format!("{} {} * * *", start.minute(), start.hour()), "duration": "1h"});
        self.patch("mcl/one", json!({"spec": {"windows": [window]}}));
        start.strftime("%FT%H:%M:00Z").to_string()
    }
}

#[test]
fn outside_its_window_a_cluster_gets_a_first_install_corrections_and_a_pin_and_no_upgrade() {
    let fleet = Fleet::new();
    let opening = fleet.set_window(120);
    let apply = |says: &str| {
        fleet.service("edge", json!([fleet.object("served", map(says))]));
        fleet.addon("own", json!([fleet.object("own", map(says))]));
    };
    apply("first");
    [SERVICE, "cad/own"].into_iter().for_each(|object| fleet.await_ready(object));

    apply("second");
    for (object, name) in [(SERVICE, "served"), ("cad/own", "own")] {
        assert_mentions(&fleet.await_reason(object, "OutsideWindow"), &[&opening]);
        fleet.delete_and_await_return(&format!("cm/{name}"));
        assert_eq!(fleet.message(name), "first");
    }
    assert_eq!(fleet.get(SERVICE)["status"]["clusters"]["deferred"], 1);
    assert_mentions(&fleet.outfitter("status").ok(), &[&format!("one (revision 1, next window {opening})")]);

    fleet.set_window(1);
    ["served", "own"].into_iter().for_each(|name| fleet.await_message(name, "second"));
    fleet.await_ready(SERVICE);
    fleet.set_window(120);
    fleet.outfitter("rollback edge --yes").ok();
    fleet.await_message("served", "first");
}

#[test]
fn a_change_that_began_inside_a_window_finishes() {
    let fleet = Fleet::new();
    fleet.set_window(-5);
    let components = |name: &str, says: &str| {
        let (first, second) = (format!("{name}-first"), format!("{name}-second"));
        json!([
            fleet.helm(&first, json!({"values": {"message": says}})),
            with(fleet.object(&second, map(says)), json!({"dependsOn": [first]}))
        ])
    };
    let apply = |says: &str| {
        fleet.apply(SERVICE, json!({"clusterSelector": {}, "rollout": {}, "components": components("served", says)}));
        fleet.addon("own", components("own", says));
    };
    apply("old");
    [SERVICE, "cad/own"].into_iter().for_each(|object| fleet.await_ready(object));
    let workloads = ["served-first", "own-first"];
    workloads.into_iter().for_each(|name| WORKLOAD.kubelet().hold_unhealthy(&fleet.namespace, name));
    apply("new");
    ["cad/edge.one", "cad/own"].into_iter().for_each(|addon| drop(fleet.await_reason(addon, "AwaitingHealth")));

    fleet.set_window(120);
    fleet.await_reason("mcl/one", "Connected");
    workloads.into_iter().for_each(|name| WORKLOAD.kubelet().release(&fleet.namespace, name));
    [SERVICE, "cad/own"].into_iter().for_each(|object| fleet.await_ready(object));
    assert_eq!([fleet.message("served-second"), fleet.message("own-second")], ["new"; 2]);
    apply("later");
    [SERVICE, "cad/own"].into_iter().for_each(|object| drop(fleet.await_reason(object, "OutsideWindow")));
}
