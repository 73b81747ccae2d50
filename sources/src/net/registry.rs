//! The pull side of the OCI distribution protocol. It is written here so that every URL passes the address guard.

use std::collections::HashMap;

use outfitter_api::{Cause, Reason};
use outfitter_plan::{Version, json, short_hash};
use reqwest::{
    Response, StatusCode,
    header::{ACCEPT, CONTENT_TYPE, LINK, WWW_AUTHENTICATE},
};
use serde_json::Value;
use url::{Url, form_urlencoded};

use super::{
    client::{Client, Download, is_same_host, with_login},
    login::Login,
};

const MANIFEST_TYPES: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
                              application/vnd.docker.distribution.manifest.v2+json, */*";
/// Of the manifests that an index lists, how many are looked at.
const INDEX_LIMIT: usize = 16;
const PAGE_LIMIT: usize = 1000;

enum Credential {
    None,
    Login(Option<Login>),
    Token(String),
}

/// A manifest, with its digest.
pub(crate) struct Stored {
    pub(crate) digest: String,
    pub(crate) body: Value,
}

/// One repository of a registry.
pub(crate) struct Registry<'a> {
    pub(crate) client: &'a Client<'a>,
    address: Url,
    host: String,
    /// It begins with a slash.
    path: String,
    plain_http: bool,
    credential: Credential,
}

impl<'a> Registry<'a> {
    /// `name` goes after the URL's path, unless it is empty.
    pub(crate) fn new(client: &'a Client<'a>, url: &Url, name: &str, plain_http: bool) -> Self {
        let host = if url.authority() == "docker.io" { "registry-1.docker.io" } else { url.authority() };
        let path = format!("{}/{name}", url.path().trim_end_matches('/')).trim_end_matches('/').into();
        Self { client, address: url.clone(), host: host.into(), path, plain_http, credential: Credential::None }
    }

    /// By its tag or digest.
    pub(crate) async fn manifest(&mut self, reference: &str) -> Result<Option<Stored>, Cause> {
        let stored = self.document(&format!("manifests/{reference}")).await?;
        stored.as_ref().map_or(Ok(()), |stored| self.check(reference, &stored.digest)).map(|()| stored)
    }

    /// The layers that `is_wanted` of a manifest, or of the first in an index that has any.
    pub(crate) async fn layers(
        &mut self,
        manifest: &Value,
        is_wanted: fn(&Value) -> bool,
    ) -> Result<Vec<Value>, Cause> {
        let of = |manifest: &Value| {
            Vec::from_iter(manifest["layers"].as_array().into_iter().flatten().filter(|it| is_wanted(it)).cloned())
        };
        let mut layers = of(manifest);
        for listed in Vec::from_iter(
            manifest["manifests"].as_array().into_iter().flatten().filter_map(digest_of).take(INDEX_LIMIT),
        ) {
            if layers.is_empty() {
                layers = self.manifest(&listed).await?.map_or_else(Vec::new, |stored| of(&stored.body));
            }
        }
        Ok(layers)
    }

    pub(crate) async fn blob(&mut self, digest: &str, limit: u64) -> Result<Download, Cause> {
        let response = self.get(self.url(&format!("blobs/{digest}"))?).await?;
        let blob = self.client.save(self.client.accept(response, &format!("layer {digest}"))?, limit).await?;
        self.check(digest, &blob.sha256()).map(|()| blob)
    }

    /// An index of the manifests that refer to this one. A registry without that API has it under a tag.
    pub(crate) async fn referrers(&mut self, digest: &str) -> Result<Option<Stored>, Cause> {
        match self.document(&format!("referrers/{digest}")).await {
            Ok(Some(index)) => Ok(Some(index)),
            Ok(None) | Err(_) => self.manifest(&digest.replace(':', "-")).await,
        }
    }

    fn check(&self, reference: &str, digest: &str) -> Result<(), Cause> {
        if !reference.contains(':') || reference == digest {
            return Ok(());
        }
        Err(self.client.subject.fails(Reason::VerificationFailed, format_args!("it gives {digest} for {reference}")))
    }

    async fn document(&mut self, rest: &str) -> Result<Option<Stored>, Cause> {
        match self.get(self.url(rest)?).await? {
            response if response.status() == StatusCode::NOT_FOUND => Ok(None),
            response => self.json(response, "such version").await.map(Some),
        }
    }

    async fn json(&self, response: Response, what: &str) -> Result<Stored, Cause> {
        let bytes = self.client.bytes(self.client.accept(response, what)?).await?;
        let body =
            json::parse(&bytes).map_err(|_| self.client.unavailable("it does not answer as an OCI registry does"))?;
        Ok(Stored { digest: format!("sha256:{}", short_hash(&bytes, 64)), body })
    }

    /// The tags that are versions.
    pub(crate) async fn tags(&mut self) -> Result<Vec<(Version, String)>, Cause> {
        let (mut page, mut tags) = (self.url("tags/list")?, Vec::new());
        for _ in 0..PAGE_LIMIT {
            let response = self.get(page.clone()).await?;
            page = Some(response.url().clone()).filter(|url| is_same_host(&page, url)).unwrap_or(page);
            let link = response.headers().get(LINK).and_then(|link| link.to_str().ok()?.split(['<', '>']).nth(1));
            let next = link.and_then(|link| page.join(link).ok()).filter(|next| next.origin() == page.origin());
            let list = self.json(response, "such repository").await?.body;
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
        let url = format!("{}://{}/v2{}/{rest}", if self.plain_http { "http" } else { "https" }, self.host, self.path);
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
        let login = if is_own { self.client.registry_login(&self.address).await? } else { None };
        let bearer = bearer_challenge(&header);
        let credential =
            match bearer.ok_or_else(|| self.client.unavailable("its WWW-Authenticate header is malformed"))? {
                Some(parameters) => Credential::Token(self.token(parameters, login.as_ref()).await?),
                None if is_own => Credential::Login(login),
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
            Credential::Login(login) => with_login(request, login.as_ref()),
            Credential::Token(token) => request.bearer_auth(token),
        };
        self.client.send(request).await
    }

    async fn token(&self, mut challenge: HashMap<String, String>, login: Option<&Login>) -> Result<String, Cause> {
        let realm = challenge.get("realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm.filter(|realm| realm.scheme() == "https" || self.plain_http);
        let mut realm = realm.ok_or_else(|| self.client.unavailable("its token service is not an https:// URL"))?;
        challenge.entry("scope".into()).or_insert(format!("repository:{}:pull", self.path.trim_start_matches('/')));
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
                with_login(self.client.get(realm), login)
            }
        };
        let answer = self.json(self.client.send(request).await?, "token service").await?.body;
        let token = ["access_token", "token"].iter().filter_map(|key| answer[key].as_str()).find(|it| !it.is_empty());
        token.map(Into::into).ok_or_else(|| self.client.unavailable("its token service gave no token"))
    }
}

/// It goes into a URL.
pub(crate) fn digest_of(descriptor: &Value) -> Option<String> {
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
