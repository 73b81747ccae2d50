//! Reaching a repository, and choosing its commit.

use outfitter_lab::SshServer;

use super::*;

#[test]
fn a_branch_a_tag_a_range_or_a_commit_gives_the_files() {
    let fleet = Fleet::new();
    let repository = fleet.repository();
    let commit = |says: &str, then: &str| {
        let commit = repository.commit(&[("map.yaml", &map("map", says)), (".gitattributes", "*.yaml export-ignore")]);
        repository.git(then).ok();
        commit
    };
    let first = commit("first", "tag v1.0.0");
    let second = commit("second", "tag --annotate --message=release v1.10.0");
    let third = commit("third", "tag v2.0.0-rc.1");
    let side = commit("side", "branch release/v1.0.0");
    let last = commit("last", "tag main");
    for (reference, expected, says) in [
        (json!({}), &last, "last"),
        (json!({"branch": "release/v1.0.0"}), &side, "side"),
        (json!({"tag": "v1.0.0"}), &first, "first"),
        (json!({"semver": ">=1"}), &second, "second"),
        (json!({"commit": third}), &third, "third"),
    ] {
        let status = fleet.only(fleet.in_git(&repository, json!({"git": reference})), "Installed");
        assert_eq!((text(&status["source"]), fleet.message("map")), (expected.as_str(), says.into()));
    }
    for (changes, why) in [
        (json!({"git": {"branch": "v1.0.0"}}), "no branch v1.0.0"),
        (json!({"git": {"semver": "3.x"}}), "no tag in the range 3.x"),
        (json!({"git": {"commit": "0123456789".repeat(4)}}), "not our ref"),
        (json!({"git": {"url": repository.url().replace("fleet.git", "other.git")}}), "no such repository"),
        (json!({"path": "absent"}), "there is no absent"),
    ] {
        fleet.refuses(fleet.in_git(&repository, changes), "SourceNotFound", &[why]);
    }
    assert_eq!(fleet.message("map"), "third");
}

#[test]
fn each_namespace_needs_a_login_of_its_own() {
    let (fleet, other) = (Fleet::new(), Fleet::new());
    let repository = fleet.repository();
    let commit = repository.commit(&[("map.yaml", &map("map", "private"))]);
    fleet.only(
        fleet.in_git(&repository, json!({"git": {"url": repository.url().trim_end_matches(".git")}})),
        "Installed",
    );
    fleet.only(fleet.in_git(&repository, json!({"git": {"commit": commit}})), "Installed");

    // The commit is in the cache by now.
    other.secret("git", with(repository.login(), json!({"password": "wrong"})));
    other.refuses(other.in_git(&repository, json!({"git": {"commit": commit}})), "RepositoryUnauthorized", &["401"]);
    other.secret("git", repository.token_login());
    other.await_message("map", "private");
    assert!(!fleet.hub.server.programs.runs("git").concat().contains("Authorization"));
}

#[test]
fn ssh_needs_the_key_and_the_hosts_key() {
    let fleet = Fleet::new();
    let repository = fleet.repository();
    repository.commit(&[("map.yaml", &map("map", "by ssh"))]);
    let (server, stranger) = (SshServer::start(&repository), SshServer::start(&repository));
    let component = fleet.in_git(&repository, json!({"git": {"url": server.url()}}));
    fleet.refuses(component.clone(), "InvalidCredentials", &["identity and known_hosts"]);
    for (key, why) in [("known_hosts", "Host key verification"), ("identity", "Permission denied")] {
        fleet.secret("git", with(server.login(), json!({key: stranger.login()[key]})));
        fleet.await_status("cad/a", why, |status| status.to_string().contains(why).then_some(()));
        fleet.await_reason("cad/a", "RepositoryUnauthorized");
    }
    fleet.secret(
        "git",
        with(server.login(), json!({"identity": text(&server.login()["identity"]).trim().replace('\n', "\r\n")})),
    );
    fleet.await_message("map", "by ssh");
}

#[test]
fn an_outage_is_told_and_neither_it_nor_a_restart_changes_anything() {
    let fleet = Fleet::alone(&[]);
    let repository = fleet.repository();
    repository.commit(&[("map.yaml", &map("map", "first"))]);
    fleet.service("edge", json!([fleet.in_git(&repository, json!({"interval": "1s"}))]));
    fleet.await_ready("msvc/edge");
    let state = || (fleet.get("cad/edge.one"), fleet.live("cm/map"));
    let before = state();

    repository.set_available(false);
    assert_mentions(&fleet.await_reason("msvc/edge", "RepositoryUnavailable"), &["fleet.git", "503"]);
    repository.set_available(true);
    fleet.await_ready("msvc/edge");
    fleet.hub.server.restart();
    until("the objects to be checked", || crate::checks(&fleet.hub.server) > 0);
    assert_eq!(state(), before);

    repository.set_available(false);
    fleet.hub.server.restart();
    fleet.await_reason("cad/edge.one", "RepositoryUnavailable");
    repository.set_available(true);
    fleet.await_ready("msvc/edge");
    assert_eq!(fleet.live("cm/map"), before.1);
}
