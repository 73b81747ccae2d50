//! The signatures that `helm package --sign` makes. helm checks them.

use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;

use super::source::ChartSource;
use crate::{
    net::{Client, Download, local},
    program,
};

/// The signature names the archive's file, so that of another version does not pass.
pub(super) async fn verify(
    client: &Client<'_>,
    source: &ChartSource,
    (archive, version): (&Download, &Version),
    signature: Result<Download, Cause>,
) -> Result<(), Cause> {
    let refused = |why: &str| client.subject.fails(Reason::VerificationFailed, format_args!("version {version} {why}"));
    let signature = signature
        .map_err(|cause| if cause.reason == Reason::ChartNotFound { refused("is not signed") } else { cause })?;
    let (home, name) = (client.downloads.folder()?, format!("./{}-{}.tgz", source.name, version.spelling()));
    fs::hard_link(&archive.path, home.path().join(&name)).map_err(local)?;
    fs::hard_link(&signature.path, home.path().join(format!("{name}.prov"))).map_err(local)?;
    fs::write(home.path().join("keyring"), Vec::from_iter(source.keys.0.iter().flat_map(|key| binary(key))))
        .map_err(local)?;
    let mut helm = program::command("helm", home.path());
    helm.args(["verify", "--kubeconfig=/dev/null", "--keyring=keyring", &name]);
    program::output(&mut helm)
        .await
        .map(drop)
        .map_err(|words| refused(&format!("has no good signature by one of the keys: {words}")))
}

/// helm does not read what `gpg --export --armor` prints.
fn binary(keyring: &[u8]) -> Vec<u8> {
    let Some(text) = str::from_utf8(keyring).ok().filter(|text| text.contains("-----BEGIN PGP")) else {
        return keyring.into();
    };
    let decode = |block: &str| {
        let lines =
            block.lines().map(str::trim).filter(|line| !line.contains([' ', ':']) && !line.starts_with(['=', '-']));
        BASE64_STANDARD.decode(String::from_iter(lines)).unwrap_or_default()
    };
    text.split("-----BEGIN").skip(1).flat_map(decode).collect()
}
