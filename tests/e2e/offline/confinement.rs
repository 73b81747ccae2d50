//! A build reads nothing outside its source.

use std::{
    os::unix::fs::symlink,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use outfitter_lab::HttpServer;

use super::*;

#[test]
fn no_path_link_url_or_plugin_leads_out_of_the_source() {
    let requests = Arc::new(AtomicUsize::new(0));
    let count = requests.clone();
    let server = HttpServer::start(None, move |_| {
        count.fetch_add(1, Ordering::Relaxed);
        http::Response::new(map("outside").into())
    });
    let folder = Folder::with(&[
        ("a/map.yaml", &map("inside")),
        ("shared.yaml", &map("shared")),
        ("settings/kustomization.yaml", "namePrefix: a"),
    ]);
    let outside = folder.home.write("outside/map.yaml", map("outside"));
    folder.home.write("outside/kustomization.yaml", "resources: [map.yaml]");
    symlink(&outside, folder.home.path().join("fleet/a/link.yaml")).unwrap();
    symlink("../../outside", folder.home.path().join("fleet/a/folder")).unwrap();
    let build = |kustomization: Value| {
        folder.home.write("fleet/a/kustomization.yaml", kustomization.to_string());
        folder.render(&[service(json!([at("a")]))], "--cluster c")
    };
    assert_eq!(names(&build(json!({"resources": ["map.yaml", "../shared.yaml"]})).ok()), ["inside", "shared"]);

    let plugin = |kind: &str, fields: Value| {
        with(json!({"apiVersion": "builtin", "kind": kind, "metadata": {"name": "a"}}), fields).to_string()
    };
    let paths = [
        ("../../outside/map.yaml", "leads out"),
        (outside.to_str().unwrap(), "leads out"),
        ("link.yaml", "by a link"),
        ("folder/map.yaml", "by a link"),
        (&format!("{}/map.yaml", server.url()), "is remote"),
    ];
    for (path, why) in paths {
        for kustomization in [
            json!({"resources": [path]}),
            json!({"ReSources": [path]}),
            json!({"configMapGenerator": [{"name": "a", "file\u{17f}": [format!("key={path}")]}]}),
            json!({"secretGenerator": [{"name": "a", "envs": [path]}]}),
            json!({"patches": [{"path": path}]}),
            json!({"patchesStrategicMerge": [path]}),
            json!({"replacements": [{"path": path}]}),
            json!({"openapi": {"path": path}}),
            json!({"transformers": [path]}),
            json!({"generators": [plugin("ConfigMapGenerator", json!({"files": [path]}))]}),
            json!({"transformers": [plugin("PatchTransformer", json!({"path": path}))]}),
        ] {
            assert_mentions(&build(kustomization).fails(), &["a/kustomization.yaml", why]);
        }
    }
    for (kustomization, why) in [
        (json!({"resources": ["folder"]}), "by a link"),
        (json!({"components": ["../../outside"]}), "leads out"),
        (json!({"resources": [format!("{}/a/b.git//c?ref=v1", server.url())]}), "is remote"),
        (json!({"helmCharts": [{"name": "a", "repo": server.url()}]}), "as a `helm` component"),
        (json!({"generators": [plugin("Run", json!({"apiVersion": "example.com/v1"}))]}), "is a plugin"),
        (json!({"transformers": ["../settings"]}), "may only list resources"),
        (json!({"include": ["map.yaml"]}), "unknown field"),
    ] {
        assert_mentions(&build(kustomization).fails(), &[why]);
    }
    // Without a kustomization, a link must not be passed over either, or its objects would be pruned.
    std::fs::remove_file(folder.home.path().join("fleet/a/kustomization.yaml")).unwrap();
    assert_mentions(&folder.render(&[service(json!([at("a")]))], "--cluster c").fails(), &["by a link"]);
    assert_eq!((requests.load(Ordering::Relaxed), folder.programs.runs("kustomize").len()), (0, 1));
}

#[test]
fn a_source_past_a_limit_is_refused() {
    let many = String::from_iter((0..10_001).map(|index| format!("---\n{}", map(&format!("a{index}")))));
    let folder = Folder::with(&[("many/a.yaml", &many), ("large/a.yaml", "")]);
    std::fs::File::options()
        .write(true)
        .open(folder.home.path().join("fleet/large/a.yaml"))
        .unwrap()
        .set_len(65 << 20)
        .unwrap();
    for (path, why) in [("many", "a component may have 10000"), ("large", "more than 64 MiB")] {
        assert_mentions(&folder.render(&[service(json!([at(path)]))], "--cluster c").fails(), &[why]);
    }
}
