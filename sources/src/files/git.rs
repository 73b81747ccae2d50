//! A Git repository, by the real git. That is told which address to dial, and follows no redirect, so the guard holds.

use std::{fs, net::SocketAddr};

use outfitter_api::{Cause, Git, Reason, names};
use outfitter_plan::{Range, Version};
use outfitter_remote::address;
use tempfile::{TempDir, TempPath};
use url::Url;

use super::{location::Location, tree::Part};
use crate::{
    net::{Client, SshKey, is_same_host, local},
    program::{self, MemoryFile},
};

const SETTINGS: [(&str, &str); 11] = [
    ("fetch.unpackLimit", "1"),
    ("gc.auto", "0"),
    ("http.followRedirects", "false"),
    ("http.lowSpeedLimit", "1"),
    ("http.lowSpeedTime", "60"),
    ("maintenance.auto", "false"),
    ("protocol.allow", "never"),
    ("protocol.http.allow", "always"),
    ("protocol.https.allow", "always"),
    ("protocol.ssh.allow", "always"),
    ("ssh.variant", "ssh"),
];
const PROXY_VARIABLES: [&str; 6] = ["HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy", "ALL_PROXY", "all_proxy"];
const OTHER_VARIABLES: [&str; 2] = ["NO_PROXY", "no_proxy"];
/// Files are taken as they were committed.
const ATTRIBUTES: &str = "* -export-ignore -export-subst -text -ident -filter -working-tree-encoding\n";

pub(super) struct Remote<'a> {
    client: &'a Client<'a>,
    url: String,
    /// They go by the environment, since they have the login.
    settings: Vec<(&'static str, String)>,
    files: Vec<MemoryFile>,
    home: TempDir,
}

impl<'a> Remote<'a> {
    pub(super) async fn open(client: &'a Client<'a>, location: &Location) -> Result<Self, Cause> {
        let settings = SETTINGS.map(|(key, value)| (key, value.into())).into();
        let mut remote = Self {
            client,
            url: location.origin.address().into(),
            settings,
            files: Vec::new(),
            home: client.downloads.folder()?,
        };
        match location.url.scheme() {
            "ssh" => remote.over_ssh(&location.url).await?,
            _ => remote.over_http(&location.url).await?,
        }
        Ok(remote)
    }

    fn file(&mut self, content: impl AsRef<[u8]>) -> Result<String, Cause> {
        Ok(self.files.push_mut(MemoryFile::new(content).map_err(local)?).path())
    }

    async fn over_ssh(&mut self, url: &Url) -> Result<(), Cause> {
        let client = self.client;
        let lacks_key =
            || client.subject.fails(Reason::InvalidCredentials, "SSH needs a secretRef with identity and known_hosts");
        let SshKey { identity, known_hosts } = client.credentials.ssh.as_ref().ok_or_else(lacks_key)?;
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = address::resolve(host).await.map_err(|why| client.unavailable(why))?;
        let address = addresses
            .into_iter()
            .min_by_key(SocketAddr::is_ipv6)
            .ok_or_else(|| client.unavailable("its host has no address"))?;
        let options = [
            format!("HostName={}", address.ip()),
            format!(
                "HostKeyAlias={}",
                url.port().filter(|port| *port != 22).map_or(host.into(), |port| format!("[{host}]:{port}"))
            ),
            format!("IdentityFile={}", self.file(identity)?),
            format!("UserKnownHostsFile={}", self.file(known_hosts)?),
        ];
        let fixed = "BatchMode=yes ConnectTimeout=10 GlobalKnownHostsFile=/dev/null IdentitiesOnly=yes LogLevel=ERROR \
                     ServerAliveInterval=20 StrictHostKeyChecking=yes UpdateHostKeys=no";
        let options =
            options.iter().map(String::as_str).chain(fixed.split(' ')).map(|option| format!(" -o '{option}'"));
        self.settings.push(("core.sshCommand", format!("ssh -F /dev/null{}", String::from_iter(options))));
        Ok(())
    }

    /// Our own client asks first, and finds where the repository has moved to.
    async fn over_http(&mut self, url: &Url) -> Result<(), Cause> {
        let (client, mut probe) = (self.client, url.clone());
        probe.set_path(&format!("{}/info/refs", url.path().trim_end_matches('/')));
        probe.set_query(Some("service=git-upload-pack"));
        let request = client
            .with_login(client.get(probe))
            .header("Git-Protocol", "version=2")
            .header("User-Agent", "git/2 (outfitter)");
        let moved = client.accept(client.send(request).await?, "such repository")?.url().clone();
        let base = moved[..url::Position::AfterPath].strip_suffix("/info/refs");
        self.url =
            base.ok_or_else(|| client.unavailable("it redirects to what is no repository, as for a login"))?.into();

        let credentials = client.credentials;
        let login = credentials.login.as_ref().filter(|_| is_same_host(url, &moved));
        self.settings.extend(login.map(|login| ("http.extraHeader", format!("Authorization: {}", login.header()))));
        self.settings.extend(std::env::var("SSL_CERT_FILE").map(|file| ("http.sslCAInfo", file)));
        let pair =
            credentials.certificate.iter().flat_map(|pair| ["http.sslCert", "http.sslKey"].into_iter().zip(pair));
        for (setting, content) in credentials.ca.iter().map(|ca| ("http.sslCAInfo", ca)).chain(pair) {
            let path = self.file(content)?;
            self.settings.push((setting, path));
        }
        let Some(host) = moved.domain() else { return Ok(()) };
        match address::resolve(host).await {
            Ok(addresses) => {
                let listed = addresses.iter().map(|address| {
                    if address.is_ipv6() { format!("[{}]", address.ip()) } else { address.ip().to_string() }
                });
                let port = moved.port_or_known_default().unwrap_or_default();
                self.settings
                    .push(("http.curloptResolve", format!("{host}:{port}:{}", Vec::from_iter(listed).join(","))));
                Ok(())
            }
            // The proxy resolves it.
            Err(_) if PROXY_VARIABLES.iter().any(|name| std::env::var_os(name).is_some()) => Ok(()),
            Err(why) => Err(client.unavailable(why)),
        }
    }

    async fn git(&self, arguments: &[&str]) -> Result<String, Cause> {
        let mut git = program::command("git", self.home.path());
        git.args(arguments).envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_TERMINAL_PROMPT", "0"),
            ("GIT_DIR", "repository"),
        ]);
        git.envs(
            PROXY_VARIABLES.iter().chain(&OTHER_VARIABLES).filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        git.env("GIT_CONFIG_COUNT", self.settings.len().to_string());
        for (index, (key, value)) in self.settings.iter().enumerate() {
            git.env(format!("GIT_CONFIG_KEY_{index}"), key).env(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
        let output = program::output(&mut git).await.map_err(|words| {
            let reason = match words.split("\nfatal: ").next().unwrap_or_default() {
                first if first.contains("Permission denied") || first.contains("Host key verification") => {
                    Reason::RepositoryUnauthorized
                }
                _ if ["not our ref", "does not appear to be a git", "not found"]
                    .iter()
                    .any(|part| words.contains(part)) =>
                {
                    Reason::SourceNotFound
                }
                _ => Reason::RepositoryUnavailable,
            };
            self.client.subject.fails(reason, words)
        })?;
        Ok(String::from_utf8_lossy(&output).into())
    }

    pub(super) async fn head(&self, Git { branch, tag, semver, .. }: &Git) -> Result<String, Cause> {
        let (filter, what) = match (branch.as_str(), tag.as_str(), semver.as_str()) {
            ("", "", "") => ("--symref", "default branch".into()),
            ("", "", range) => ("--tags", format!("tag in the range {range}")),
            ("", tag, _) => ("--tags", format!("tag {tag}")),
            (branch, ..) => ("--heads", format!("branch {branch}")),
        };
        let listing = self.git(&["ls-remote", filter, "--", &self.url]).await?;
        let references = listing
            .lines()
            .filter_map(|line| line.split_once('\t'))
            .filter(|(commit, _)| names::commit(commit).is_ok());
        let range = semver.parse::<Range>().ok().filter(|_| !semver.is_empty());
        // An annotated tag is listed again, later, with its commit.
        let ranked = references.filter_map(|(commit, name)| {
            let name = name.trim_end_matches("^{}");
            let version = name.strip_prefix("refs/tags/").and_then(|tag| tag.parse::<Version>().ok());
            let is_wanted = match &range {
                Some(range) => version.as_ref().is_some_and(|version| range.contains(version)),
                None if filter == "--symref" => name == "HEAD",
                None => name.splitn(3, '/').nth(2) == Some(if branch.is_empty() { tag } else { branch }),
            };
            is_wanted.then_some((version, commit))
        });
        Ok(ranked.max_by(|a, b| a.0.cmp(&b.0)).ok_or_else(|| self.client.subject.lacks(&what))?.1.into())
    }

    /// The files of one commit, with no history.
    pub(super) async fn archive(&self, commit: &str) -> Result<Part, Cause> {
        names::commit(commit).map_err(|why| Cause::new(Reason::InvalidSpec, format!("the commit {why}")))?;
        self.git(&["init", "--bare", "--quiet", "--template="]).await?;
        let info = self.home.path().join("repository/info");
        fs::create_dir_all(&info).and_then(|()| fs::write(info.join("attributes"), ATTRIBUTES)).map_err(local)?;
        self.git(&["fetch", "--quiet", "--depth=1", "--no-tags", "--no-recurse-submodules", "--", &self.url, commit])
            .await?;
        let file = TempPath::try_from_path(self.home.path().with_extension("tar")).map_err(local)?;
        self.git(&["archive", "--format=tar", "--output", &file.to_string_lossy(), commit]).await?;
        Ok(Part { file, name: String::new() })
    }
}
