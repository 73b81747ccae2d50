use std::fs;

use rattler_conda_types::compression_level::CompressionLevel;
use rattler_package_streaming::write::write_tar_bz2_package;
use sha2::{Digest, Sha256};

use super::*;
use crate::{HttpServer, Scratch};

/// A package with the one file `bin/<name>`.
fn package(name: &str) -> Vec<u8> {
    let (files, mut archive) = (Scratch::new("package"), Vec::new());
    let file = files.write(&format!("bin/{name}"), name);
    write_tar_bz2_package(&mut archive, files.path(), &[file], CompressionLevel::Default, None, None).unwrap();
    archive
}

/// Installs from a channel that has `served` where `pinned` should be.
fn install_from(cache: &Scratch, pinned: &[u8], served: &[u8]) -> Result<PathBuf> {
    let served = served.to_vec();
    let server = HttpServer::start(None, move |request| {
        assert_eq!(request.uri(), "/channel/noarch/tool-1-0.tar.bz2");
        http::Response::new(served.clone())
    });
    let source = Source {
        client: reqwest::Client::builder().no_proxy().build()?.into(),
        channel: format!("{}/channel/", server.url()).parse()?,
    };
    let checksum = hex::encode(Sha256::digest(pinned));
    let pins = format!("tool noarch/tool-1-0.tar.bz2 {checksum}\ntoolbox noarch/other-1-0.tar.bz2 {checksum}\n");
    source.install(&Cache(cache.path().to_owned()), &pins, "tool")
}

fn programs(prefix: Result<PathBuf>) -> Vec<std::ffi::OsString> {
    fs::read_dir(prefix.unwrap().join("bin")).unwrap().map(|file| file.unwrap().file_name()).collect()
}

#[test]
fn a_package_is_downloaded_again_only_when_its_pin_changes() {
    let (cache, old, new) = (Scratch::new("cache"), package("old"), package("new"));
    assert_eq!(programs(install_from(&cache, &old, &old)), ["old"]);
    assert_eq!(programs(install_from(&cache, &old, &new)), ["old"]);
    assert_eq!(programs(install_from(&cache, &new, &new)), ["new"]);
}

#[test]
fn a_package_with_another_checksum_is_refused_and_nothing_of_it_is_used() {
    let (cache, pinned) = (Scratch::new("cache"), package("pinned"));
    let error = format!("{:#}", install_from(&cache, &pinned, &package("other")).unwrap_err());
    assert!(error.starts_with("cannot install tool: noarch/tool-1-0.tar.bz2 has SHA-256"), "{error}");
    assert_eq!(programs(install_from(&cache, &pinned, &pinned)), ["pinned"]);
}
