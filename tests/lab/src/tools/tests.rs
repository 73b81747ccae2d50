use std::fs;

use sha2::{Digest, Sha256};

use super::*;
use crate::{Chart, HttpServer};

/// Installs a tool from a server that has `download`, and `checksums` at every checksum URL.
fn install_from(tool: fn(&Hosts) -> Tool, download: Vec<u8>, checksums: String, cache: &Scratch) -> Result<PathBuf> {
    let server = HttpServer::start(None, move |request| {
        let wants_checksums = request.uri().path().to_lowercase().contains("sha256");
        http::Response::new(if wants_checksums { checksums.clone().into_bytes() } else { download.clone() })
    });
    let url = server.url();
    let tool = Tool { conda: None, ..tool(&Hosts { kubernetes: &url, helm: &url, github: &url }) };
    install(&tool, &Cache(cache.path().to_owned()))
}

fn sha256(content: &[u8]) -> String {
    hex::encode(Sha256::digest(content))
}

#[test]
fn a_program_is_downloaded_once() {
    let cache = Scratch::new("cache");
    for content in [b"first", b"again"] {
        let program = install_from(Tool::kubectl, content.to_vec(), sha256(content), &cache).unwrap();
        assert_eq!(fs::read(&program).unwrap(), b"first");
        assert_ne!(program.metadata().unwrap().permissions().mode() & 0o100, 0);
    }
}

#[test]
fn an_archive_is_unpacked_over_an_interrupted_install() {
    let cache = Scratch::new("cache");
    let version = Tool::etcd(&Hosts::MAKERS).release.version;
    let leftover = cache.write(&format!("release-etcd-{version}/bin/etcd"), "half");
    let directory = format!("etcd-v{version}-linux-{}", catalog::architecture());
    let archive = Chart::empty(&directory, version).file("etcd", "whole").file("etcdctl", "other").archive();
    let checksums = format!("{}  other.zip\n{}  {directory}.tar.gz\n", sha256(b"other"), sha256(&archive));

    assert_eq!(install_from(Tool::etcd, archive, checksums, &cache).unwrap(), leftover);
    assert_eq!(fs::read(leftover).unwrap(), b"whole");
}

#[test]
fn a_checksum_mismatch_installs_nothing() {
    let cache = Scratch::new("cache");
    let error = install_from(Tool::helm, b"damaged".to_vec(), sha256(b"published"), &cache).unwrap_err().to_string();
    assert!(error.contains("cannot get helm") && error.contains("checksum mismatch"), "{error}");
    let files: Vec<_> = fs::read_dir(cache.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!(files, ["lock"]);
}

#[test]
fn versions_are_read_from_each_tools_wording() {
    for (text, version) in [
        ("etcd Version: 3.4.16\nGo Version: go1.13.15", Some((3, 4))),
        ("Client Version: v1.34.3\nKustomize Version: v5.7.1", Some((1, 34))),
        ("v4.2.0+g3e5ed4b", Some((4, 2))),
        ("docker-registry github.com/docker/distribution 2.8.2+ds1", Some((2, 8))),
        ("unknown flag", None),
    ] {
        assert_eq!(major_and_minor(text), version, "{text}");
    }
}
