//! The pull side of the OCI distribution protocol. It is written here so that every URL passes the address guard.

use std::collections::HashMap;

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, LINK, WWW_AUTHENTICATE},
};
use url::Url;

use crate::{
    ChartSource,
    client::{ARCHIVE_LIMIT, Client, Download},
};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_TYPES: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const PAGE_LIMIT: usize = 1000;

enum Credential {
    None,
    Login,
    Token(String),
}

pub(super) struct Registry<'a> {
    client: &'a Client<'a>,
    source: &'a ChartSource,
    credential: Credential,
}

impl<'a> Registry<'a> {
    pub(super) fn new(client: &'a Client<'a>, source: &'a ChartSource) -> Self {
        Self { client, source, credential: Credential::None }
    }

    pub(super) async fn versions(&mut self) -> Result<Vec<Version>, Cause> {
        Ok(self.tags().await?.into_iter().map(|(version, _)| version).collect())
    }

    /// The archive, and the digest that the manifest gives for it.
    pub(super) async fn pull(&mut self, version: &Version) -> Result<(Download, String), Cause> {
        // A tag cannot hold a plus sign.
        let mut response = self.get(self.url(&format!("manifests/{}", version.to_string().replace('+', "_")))?).await?;
        if response.status() == StatusCode::NOT_FOUND {
            let tags = self.tags().await?;
            let Some((_, tag)) = tags.iter().find(|(tagged, _)| tagged == version || tagged.is_build_of(version))
            else {
                return Err(self
                    .source
                    .version_not_found(version, tags.into_iter().map(|(version, _)| version).collect()));
            };
            response = self.get(self.url(&format!("manifests/{tag}"))?).await?;
        }
        let manifest = self.client.json(self.client.accept(response, "such version")?).await?;
        let mut layers = manifest["layers"].as_array().into_iter().flatten();
        let digest = layers
            .find(|layer| CHART_TYPES.iter().any(|media| layer["mediaType"] == *media))
            .and_then(|layer| layer["digest"].as_str());
        let digest = digest.filter(|digest| {
            digest.strip_prefix("sha256:").is_some_and(|sum| sum.len() == 64 && hex::decode(sum).is_ok())
        });
        let digest = digest.ok_or_else(|| {
            Cause::new(Reason::ChartInvalid, format!("{} {version} is not a Helm chart", self.source))
        })?;
        let blob = self.get(self.url(&format!("blobs/{digest}"))?).await?;
        Ok((
            self.client.save(self.client.accept(blob, "archive for that version")?, ARCHIVE_LIMIT).await?,
            digest.into(),
        ))
    }

    /// The tags that are versions.
    async fn tags(&mut self) -> Result<Vec<(Version, String)>, Cause> {
        let (mut page, mut tags) = (self.url("tags/list")?, Vec::new());
        for _ in 0..PAGE_LIMIT {
            let response = self.get(page.clone()).await?;
            let response = self.client.accept(response, "such chart")?;
            let link = response.headers().get(LINK).and_then(|link| link.to_str().ok()?.split(['<', '>']).nth(1));
            let next = link.and_then(|link| page.join(link).ok()).filter(|next| next.origin() == page.origin());
            let list = self.client.json(response).await?;
            let names = list["tags"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(|tag| tag.as_str())
                .filter(|tag| tag.contains('.'));
            tags.extend(names.filter_map(|tag| Some((tag.replace('_', "+").parse().ok()?, tag.to_owned()))));
            match next {
                Some(next) => page = next,
                None => return Ok(tags),
            }
        }
        Err(self.client.unavailable("its list of tags does not end"))
    }

    fn url(&self, rest: &str) -> Result<Url, Cause> {
        let ChartSource { repository, name, plain_http, .. } = self.source;
        let host = if repository.authority() == "docker.io" { "registry-1.docker.io" } else { repository.authority() };
        let url =
            format!("{}://{host}/v2{}/{name}/{rest}", if *plain_http { "http" } else { "https" }, repository.path());
        url.parse().map_err(|error| self.client.unavailable(error))
    }

    /// Answers one challenge, and keeps the credential for later requests.
    async fn get(&mut self, url: Url) -> Result<Response, Cause> {
        let response = self.send(url.clone()).await?;
        let header = response.headers().get(WWW_AUTHENTICATE).filter(|_| response.status() == StatusCode::UNAUTHORIZED);
        let Some(header) = header else { return Ok(response) };
        let bearer = bearer_challenge(&String::from_utf8_lossy(header.as_bytes()));
        self.credential =
            match bearer.ok_or_else(|| self.client.unavailable("its WWW-Authenticate header is malformed"))? {
                Some(parameters) => Credential::Token(self.token(&parameters).await?),
                None => Credential::Login,
            };
        self.send(url).await
    }

    async fn send(&self, url: Url) -> Result<Response, Cause> {
        let request = self.client.get(url)?.header(ACCEPT, format!("{MANIFEST_TYPE}, */*"));
        let request = match &self.credential {
            Credential::None => request,
            Credential::Login => self.client.with_login(request),
            Credential::Token(token) => request.bearer_auth(token),
        };
        self.client.send(request).await
    }

    async fn token(&self, challenge: &HashMap<String, String>) -> Result<String, Cause> {
        let realm = challenge
            .get("realm")
            .and_then(|realm| Url::parse(realm).ok())
            .filter(|realm| realm.scheme() == "https" || self.source.plain_http);
        let mut realm = realm.ok_or_else(|| self.client.unavailable("its token service is not an https:// URL"))?;
        realm
            .query_pairs_mut()
            .extend_pairs(["service", "scope"].into_iter().filter_map(|name| challenge.get_key_value(name)));
        let response = self.client.send(self.client.with_login(self.client.get(realm)?)).await?;
        let answer = self.client.json(self.client.accept(response, "token service")?).await?;
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(Into::into).ok_or_else(|| self.client.unavailable("its token service gave no token"))
    }
}

/// The parameters of a `WWW-Authenticate` header's challenge for a token, if it has one. `None` if it is malformed.
fn bearer_challenge(header: &str) -> Option<Option<HashMap<String, String>>> {
    let challenges = http_auth::parse_challenges(header).ok()?;
    let bearer = challenges.into_iter().find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"));
    Some(
        bearer.map(|bearer| {
            bearer.params.iter().map(|(name, value)| (name.to_lowercase(), value.to_unescaped())).collect()
        }),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenge_may_have_commas_in_quotes() {
        let header = r#"Bearer Realm="https://a/t?x=1", scope="repository:b:pull,push",service=c"#;
        let parameters = bearer_challenge(header).unwrap().unwrap();
        assert_eq!(
            ["realm", "scope", "service"].map(|name| &parameters[name]),
            ["https://a/t?x=1", "repository:b:pull,push", "c"]
        );
        assert_eq!([r#"Basic realm="r""#, r#"Bearer realm="r"#].map(bearer_challenge), [Some(None), None]);
    }
}
