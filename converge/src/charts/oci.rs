//! The pull side of the OCI distribution protocol. It is written here so that every URL passes the address guard.

use std::collections::HashMap;

use outfitter_api::Cause;
use outfitter_plan::Version;
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, LINK, WWW_AUTHENTICATE},
};
use url::Url;

use super::{
    ChartSource,
    client::{ARCHIVE_LIMIT, Client, Download},
    not_found,
};

const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CHART_TYPES: [&str; 2] = ["application/vnd.cncf.helm.chart.content.v1.tar+gzip", "application/tar+gzip"];
const PAGE_LIMIT: usize = 1000;

enum Proof {
    None,
    Login,
    Token(String),
}

pub(super) struct Registry<'a> {
    client: &'a Client<'a>,
    source: &'a ChartSource,
    proof: Proof,
}

impl<'a> Registry<'a> {
    pub(super) fn new(client: &'a Client<'a>, source: &'a ChartSource) -> Self {
        Self { client, source, proof: Proof::None }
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
                return Err(not_found(self.source, version, tags.into_iter().map(|(version, _)| version).collect()));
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
        let digest = digest
            .ok_or_else(|| Cause::new("ChartInvalid", format!("{} {version} is not a Helm chart", self.source)))?;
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

    /// Answers one challenge, and keeps the proof for later requests.
    async fn get(&mut self, url: Url) -> Result<Response, Cause> {
        let response = self.send(url.clone()).await?;
        let challenge =
            response.headers().get(WWW_AUTHENTICATE).and_then(|value| value.to_str().ok()).map(parse_challenge);
        self.proof = match challenge.filter(|_| response.status() == StatusCode::UNAUTHORIZED) {
            None => return Ok(response),
            Some((scheme, parameters)) if scheme == "bearer" => Proof::Token(self.token(&parameters).await?),
            Some(_) => Proof::Login,
        };
        self.send(url).await
    }

    async fn send(&self, url: Url) -> Result<Response, Cause> {
        let request = self.client.get(url)?.header(ACCEPT, format!("{MANIFEST_TYPE}, */*"));
        let request = match &self.proof {
            Proof::None => request,
            Proof::Login => self.client.with_login(request),
            Proof::Token(token) => request.bearer_auth(token),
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

/// The lowercase scheme and the parameters of a `WWW-Authenticate` header.
fn parse_challenge(header: &str) -> (String, HashMap<String, String>) {
    let (scheme, rest) = header.split_once(' ').unwrap_or((header, ""));
    let mut quoted = false;
    let parameters = rest.split(|next| {
        quoted ^= next == '"';
        next == ',' && !quoted
    });
    let parameters = parameters.filter_map(|parameter| parameter.split_once('='));
    (
        scheme.to_lowercase(),
        parameters.map(|(name, value)| (name.trim().to_lowercase(), value.trim().trim_matches('"').into())).collect(),
    )
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_challenge_may_have_commas_in_quotes() {
        let (scheme, parameters) =
            super::parse_challenge(r#"Bearer realm="https://a/t?x=1", scope="repository:b:pull,push",service=c"#);
        assert_eq!(
            [&scheme, &parameters["realm"], &parameters["scope"], &parameters["service"]],
            ["bearer", "https://a/t?x=1", "repository:b:pull,push", "c"]
        );
    }
}
