//! Charts for the comparison with helm.

use std::path::Path;

use outfitter_lab::{Chart, ChartRepository};
use outfitter_plan::yaml;
use serde_json::{Value, json};

use super::charts::Release;
use crate::{text, with};

/// Its release and its namespace are named as its chart.
pub(super) struct Case {
    pub(super) name: String,
    /// The version and the values of the install, and of the upgrade.
    pub(super) steps: [(String, Value); 2],
    /// More of its component's `helm`, and the flags that mean the same.
    pub(super) switches: Value,
    pub(super) flags: String,
}

impl Case {
    /// `settings` may have `switches`, `flags`, `values`, and more values for each of two `steps`: by default, `step` is 1 and 2.
    fn new(name: &str, versions: [&str; 2], settings: &Value) -> Self {
        let values = |step: usize| {
            with(
                settings.get("values").cloned().unwrap_or(json!({})),
                settings["steps"].get(step).cloned().unwrap_or(json!({"step": step + 1})),
            )
        };
        Self {
            name: name.into(),
            steps: [0, 1].map(|step| (versions[step].into(), values(step))),
            switches: settings.get("switches").cloned().unwrap_or(json!({})),
            flags: settings["flags"].as_str().unwrap_or_default().into(),
        }
    }

    pub(super) fn of_release(Release { name, version, values, change, .. }: Release) -> Self {
        Self::new(name, [version; 2], &json!({"values": values, "steps": [{}, change]}))
    }

    /// `== NAME` begins a chart, with its settings as YAML below it, and `-- PATH` a file.
    pub(super) fn all_in(listing: &str, repository: &ChartRepository) -> Vec<Self> {
        let listing = listing.replace("<CR>", "\r").replace("<BOM>", "\u{feff}").replace("<TAB>", "\t");
        let case = |text: &str| {
            let mut parts = text.split("\n-- ").map(|part| part.split_once('\n').unwrap_or((part, "")));
            let (name, settings) = parts.next().unwrap();
            let add = |chart: Chart, (path, text): (&str, &str)| chart.file(path, &format!("{text}\n"));
            repository.publish(&parts.fold(Chart::empty(name, "1.0.0"), add));
            Self::new(name, ["1.0.0"; 2], &parse(settings.as_bytes()))
        };
        listing.split("\n== ").skip(1).map(case).collect()
    }

    /// A `.txt` file is a listing. A `.yaml` file has settings, and the `name` and two `versions` of archives beside it.
    pub(super) fn in_folder(folder: &Path, repository: &ChartRepository) -> Vec<Self> {
        let (mut paths, mut cases) =
            (Vec::from_iter(folder.read_dir().unwrap().map(|entry| entry.unwrap().path())), Vec::new());
        paths.sort();
        for path in paths {
            match path.extension().and_then(|ending| ending.to_str()) {
                Some("txt") => cases.extend(Self::all_in(&std::fs::read_to_string(path).unwrap(), repository)),
                Some("yaml") => {
                    let settings = parse(&std::fs::read(path).unwrap());
                    let (name, versions) =
                        (text(&settings["name"]), [0, 1].map(|step| text(&settings["versions"][step])));
                    for version in versions {
                        repository.publish_archive(
                            name,
                            version,
                            std::fs::read(folder.join(format!("{name}-{version}.tgz"))).unwrap(),
                        );
                    }
                    cases.push(Self::new(name, versions, &settings));
                }
                _ => {}
            }
        }
        cases
    }
}

fn parse(settings: &[u8]) -> Value {
    yaml::documents(settings).unwrap().pop().unwrap_or_default()
}
