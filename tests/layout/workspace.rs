//! The crates of the workspace, as cargo reads them from the manifests.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde::Deserialize;

/// Paths are relative to the workspace's root.
pub(crate) struct Member {
    pub(crate) folder: PathBuf,
    /// The folders of the members that it depends on, other than for its tests.
    pub(crate) dependencies: Vec<PathBuf>,
    /// The root file of its library, and of each of its binaries and test targets.
    pub(crate) targets: Vec<PathBuf>,
}

#[derive(Deserialize)]
struct Metadata {
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    manifest_path: PathBuf,
    dependencies: Vec<Dependency>,
    targets: Vec<Target>,
}

#[derive(Deserialize)]
struct Dependency {
    kind: Option<String>,
    path: Option<PathBuf>,
}

#[derive(Deserialize)]
struct Target {
    src_path: PathBuf,
}

pub(crate) fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub(crate) fn members() -> Vec<Member> {
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(root()).output().unwrap();
    assert!(output.status.success(), "cargo metadata: {}", String::from_utf8_lossy(&output.stderr));
    let Metadata { packages } = serde_json::from_slice(&output.stdout).unwrap();

    let relative = |path: &Path| path.strip_prefix(root()).unwrap().to_owned();
    let member = |package: &Package| {
        let shipped = package.dependencies.iter().filter(|dependency| dependency.kind.as_deref() != Some("dev"));
        Member {
            folder: relative(package.manifest_path.parent().unwrap()),
            dependencies: shipped.filter_map(|dependency| dependency.path.as_deref()).map(relative).collect(),
            targets: package.targets.iter().map(|target| relative(&target.src_path)).collect(),
        }
    };
    packages.iter().map(member).collect()
}

#[test]
fn libraries_binaries_and_test_targets_are_found_with_their_dependencies() {
    let members = members();
    let targets: Vec<_> = members.iter().flat_map(|member| &member.targets).collect();
    for file in ["src/main.rs", "api/src/lib.rs", "tests/e2e/main.rs", "tests/lab/src/lib.rs"] {
        assert!(targets.contains(&&PathBuf::from(file)), "{file} is not among {targets:?}");
    }
    let apiserver = members.iter().find(|member| member.folder == Path::new("apiserver")).unwrap();
    assert_eq!(apiserver.dependencies, [Path::new("storage")]);
}
