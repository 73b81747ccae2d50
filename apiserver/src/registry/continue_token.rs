use std::{fmt, str::FromStr};

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use outfitter_storage::Revision;

/// Where a paged list goes on: the content of a continue token.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) struct ContinueToken {
    /// The snapshot that all pages show. `None`, after it has expired, means the latest.
    pub(super) revision: Option<Revision>,
    /// The last key returned, less the URL's prefix, so that a token cannot lead outside what was authorized.
    pub(super) after: String,
}

impl fmt::Display for ContinueToken {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let revision = self.revision.map(|revision| revision.to_string()).unwrap_or_default();
        f.write_str(&BASE64_URL_SAFE_NO_PAD.encode(format!("1:{revision}:{}", self.after)))
    }
}

impl FromStr for ContinueToken {
    type Err = &'static str;

    fn from_str(token: &str) -> Result<Self, Self::Err> {
        let decode = || {
            let text = String::from_utf8(BASE64_URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
            let (revision, after) = text.strip_prefix("1:")?.split_once(':')?;
            let revision = if revision.is_empty() { None } else { Some(revision.parse().ok()?) };
            Some(Self { revision, after: after.into() })
        };
        decode().ok_or("invalid continue token: it is not one that this server gave out")
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn tokens_round_trip_and_need_no_escaping(revision: Option<u64>, after in "\\PC{0,20}") {
            let token = ContinueToken { revision, after };
            let text = token.to_string();
            prop_assert!(text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte)));
            prop_assert_eq!(text.parse(), Ok(token));
        }

        #[test]
        fn only_the_known_layout_is_accepted(content in "[12]:[0-9x-]{0,3}:?[a/]{0,3}") {
            let well_formed = regex::Regex::new("^1:[0-9]*:").unwrap().is_match(&content);
            prop_assert_eq!(BASE64_URL_SAFE_NO_PAD.encode(content).parse::<ContinueToken>().is_ok(), well_formed);
        }
    }
}
