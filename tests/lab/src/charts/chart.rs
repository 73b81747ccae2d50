//! A chart built in memory.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;

#[derive(Clone)]
pub struct Chart {
    pub(super) name: String,
    pub(super) version: String,
    files: BTreeMap<String, String>,
}

impl Chart {
    /// Nothing but Chart.yaml.
    pub fn empty(name: &str, version: &str) -> Self {
        Self { name: name.to_owned(), version: version.to_owned(), files: BTreeMap::new() }
            .file("Chart.yaml", &format!("apiVersion: v2\nname: {name}\nversion: {version}\n"))
    }

    /// A Deployment and a ConfigMap named after the release, with the values `replicas`, `image` and `message`.
    pub fn sample(name: &str, version: &str) -> Self {
        Self::empty(name, version)
            .file("values.yaml", include_str!("sample/values.yaml"))
            .file("templates/configmap.yaml", include_str!("sample/configmap.yaml"))
            .file("templates/deployment.yaml", include_str!("sample/deployment.yaml"))
    }

    /// Adds or replaces a file.
    pub fn file(mut self, path: &str, text: &str) -> Self {
        self.files.insert(path.to_owned(), text.to_owned());
        self
    }

    /// The .tgz. Equal charts give equal bytes.
    pub fn archive(&self) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in &self.files {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(0o644);
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, format!("{}/{path}", self.name), text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    /// Makes `directory` the chart's root, with Chart.yaml directly in it.
    pub fn write_to(&self, directory: impl AsRef<Path>) {
        for (path, text) in &self.files {
            let path = directory.as_ref().join(path);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, text).unwrap();
        }
    }
}

pub(super) fn archive_name(name: &str, version: &str) -> String {
    format!("{name}-{version}.tgz")
}
