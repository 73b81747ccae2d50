//! The pull side of the OCI distribution protocol. It is written here so that every URL passes the address guard.

use std::collections::HashMap;

use outfitter_api::{Cause, Reason};
use outfitter_plan::Version;
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LINK, WWW_AUTHENTICATE},
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::{
    ChartSource, Login,
    client::{ARCHIVE_LIMIT, Client, Download, is_same_host},
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, */*";
/// Of the manifests that an index lists, how many are looked at.
const INDEX_LIMIT: usize = 16;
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

    /// The version's tag, its archive, and the digest that the manifest gives for that.
    pub(super) async fn pull(&mut self, version: &Version) -> Result<(String, (Download, String)), Cause> {
        let (tag, manifest) = self.tagged(version).await?;
        let mut digest = chart_layer(&manifest);
        for listed in manifest["manifests"].as_array().into_iter().flatten().filter_map(digest_of).take(INDEX_LIMIT) {
            if digest.is_none() {
                digest = self.manifest(&listed).await?.as_ref().and_then(chart_layer);
            }
        }
        let digest = digest.ok_or_else(|| {
            Cause::new(Reason::ChartInvalid, format!("{} {version} is not a Helm chart", self.source))
        })?;
        let blob = self.get(self.url(&format!("blobs/{digest}"))?).await?;
        Ok((
            tag,
            (self.client.save(self.client.accept(blob, "archive for that version")?, ARCHIVE_LIMIT).await?, digest),
        ))
    }

    /// The tag that is spelled as the version is, or else one that means the same. Not everyone may list tags.
    async fn tagged(&mut self, version: &Version) -> Result<(String, Value), Cause> {
        // A tag cannot hold a plus sign.
        let literal = version.spelling().replace('+', "_");
        let with_or_without_v = literal.strip_prefix('v').map_or_else(|| format!("v{literal}"), Into::into);
        for tag in [literal, with_or_without_v] {
            if let Some(manifest) = self.manifest(&tag).await? {
                return Ok((tag, manifest));
            }
        }
        let tags = self.tags().await?;
        if let Some((_, tag)) = tags.iter().find(|(tagged, _)| tagged == version || tagged.is_build_of(version))
            && let Some(manifest) = self.manifest(tag).await?
        {
            return Ok((tag.clone(), manifest));
        }
        Err(self.source.version_not_found(version, tags.into_iter().map(|(version, _)| version).collect()))
    }

    async fn manifest(&mut self, reference: &str) -> Result<Option<Value>, Cause> {
        match self.get(self.url(&format!("manifests/{reference}"))?).await? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(None),
            response => self.client.json(self.client.accept(response, "such version")?).await.map(Some),
        }
    }

    /// The tags that are versions.
    async fn tags(&mut self) -> Result<Vec<(Version, String)>, Cause> {
        let (mut page, mut tags) = (self.url("tags/list")?, Vec::new());
        for _ in 0..PAGE_LIMIT {
            let response = self.get(page.clone()).await?;
            let response = self.client.accept(response, "such chart")?;
            page = Some(response.url().clone()).filter(|url| is_same_host(&page, url)).unwrap_or(page);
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

    /// Answers one challenge, and keeps the credential for later requests. A host that it was redirected to is answered
    /// without the login.
    async fn get(&mut self, url: Url) -> Result<Response, Cause> {
        let response = self.send(url.clone(), &self.credential).await?;
        let headers =
            response.headers().get_all(WWW_AUTHENTICATE).iter().map(|it| String::from_utf8_lossy(it.as_bytes()));
        let header = Vec::from_iter(headers).join(", ");
        if response.status() != StatusCode::UNAUTHORIZED || header.is_empty() {
            return Ok(response);
        }
        let is_own = is_same_host(&url, response.url());
        let login = self.source.login.as_ref().filter(|_| is_own);
        let bearer = bearer_challenge(&header);
        let credential =
            match bearer.ok_or_else(|| self.client.unavailable("its WWW-Authenticate header is malformed"))? {
                Some(parameters) => Credential::Token(self.token(parameters, login).await?),
                None if is_own => Credential::Login,
                None => return Ok(response),
            };
        if !is_own {
            return self.send(response.url().clone(), &credential).await;
        }
        self.credential = credential;
        self.send(url, &self.credential).await
    }

    async fn send(&self, url: Url, credential: &Credential) -> Result<Response, Cause> {
        let request = self.client.get(url).header(ACCEPT, MANIFEST_TYPES);
        let request = match credential {
            Credential::None => request,
            Credential::Login => self.client.with_login(request),
            Credential::Token(token) => request.bearer_auth(token),
        };
        self.client.send(request).await
    }

    async fn token(&self, mut challenge: HashMap<String, String>, login: Option<&Login>) -> Result<String, Cause> {
        let ChartSource { repository, name, plain_http, .. } = self.source;
        let realm = challenge.get("realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm.filter(|realm| realm.scheme() == "https" || *plain_http);
        let mut realm = realm.ok_or_else(|| self.client.unavailable("its token service is not an https:// URL"))?;
        let path = format!("{}/{name}", repository.path());
        challenge.entry("scope".into()).or_insert(format!("repository:{}:pull", path.trim_start_matches('/')));
        let parameters = ["service", "scope"].into_iter().filter_map(|name| challenge.get_key_value(name));
        let request = match login {
            Some(login) if !login.registry_token.is_empty() => return Ok(login.registry_token.clone()),
            Some(Login { identity_token, .. }) if !identity_token.is_empty() => {
                let grant =
                    [("grant_type", "refresh_token"), ("client_id", "outfitter"), ("refresh_token", identity_token)];
                let form = form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(parameters)
                    .extend_pairs(grant)
                    .finish();
                self.client.post(realm).header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form)
            }
            _ => {
                realm.query_pairs_mut().extend_pairs(parameters);
                login.iter().fold(self.client.get(realm), |request, _| self.client.with_login(request))
            }
        };
        let answer = self.client.json(self.client.accept(self.client.send(request).await?, "token service")?).await?;
        let token = ["access_token", "token"].iter().filter_map(|key| answer[key].as_str()).find(|it| !it.is_empty());
        token.map(Into::into).ok_or_else(|| self.client.unavailable("its token service gave no token"))
    }
}

fn chart_layer(manifest: &Value) -> Option<String> {
    let mut layers = manifest["layers"].as_array()?.iter();
    digest_of(layers.find(|layer| CHART_TYPES.iter().any(|media| layer["mediaType"] == *media))?)
}

/// It goes into a URL.
fn digest_of(descriptor: &Value) -> Option<String> {
    let digest = descriptor["digest"].as_str()?;
    digest.strip_prefix("sha256:").is_some_and(|sum| sum.len() == 64 && hex::decode(sum).is_ok()).then(|| digest.into())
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
