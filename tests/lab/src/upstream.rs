//! Other projects' CRDs and charts, which the repository does not hold.

use std::path::PathBuf;

use crate::notice;

/// The path `relative` in the folder that `OUTFITTER_UPSTREAM_CRDS` names. Without that variable, says that the test
/// uses `substitute`.
pub fn upstream(relative: &str, substitute: &str) -> Option<PathBuf> {
    let Some(folder) = std::env::var_os("OUTFITTER_UPSTREAM_CRDS") else {
        notice(&format!("OUTFITTER_UPSTREAM_CRDS is not set, so this test uses {substitute}"));
        return None;
    };
    let path = PathBuf::from(folder).join(relative);
    assert!(path.exists(), "OUTFITTER_UPSTREAM_CRDS is set, but there is no {}", path.display());
    Some(path)
}
