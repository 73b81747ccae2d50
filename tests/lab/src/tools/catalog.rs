//! The pinned versions, and where each tool is published.

use super::release::Release;

const KUBERNETES: &str = "1.34.3";
const HELM: &str = "4.2.0";
const ETCD: &str = "3.6.5";
const REGISTRY: &str = "2.8.3";
const PROMETHEUS: &str = "2.53.0";

/// Base URLs of release downloads.
pub(super) struct Hosts<'a> {
    pub(super) kubernetes: &'a str,
    pub(super) helm: &'a str,
    pub(super) github: &'a str,
}

impl Hosts<'static> {
    pub(super) const MAKERS: Self =
        Self { kubernetes: "https://dl.k8s.io", helm: "https://get.helm.sh", github: "https://github.com" };
}

pub(super) struct Tool {
    /// What it may be called on PATH, its makers' name first.
    pub(super) names: Vec<&'static str>,
    pub(super) version_arguments: &'static str,
    /// Whether a major and minor version on PATH will do.
    pub(super) accepts: fn((u32, u32)) -> bool,
    pub(super) conda: Option<CondaPackage>,
    pub(super) release: Release,
}

pub(super) struct CondaPackage {
    pub(super) name: &'static str,
    pub(super) operator: &'static str,
    pub(super) version: &'static str,
}

impl Tool {
    pub(super) fn kubernetes_server(name: &'static str, hosts: &Hosts) -> Self {
        let url = format!("{}/release/v{KUBERNETES}/bin/linux/{}/{name}", hosts.kubernetes, architecture());
        Self {
            names: vec![name],
            version_arguments: "--version",
            accepts: |version| version == (1, 34),
            conda: Some(CondaPackage { name: "kubernetes-server", operator: "=", version: KUBERNETES }),
            release: Release { version: KUBERNETES, checksums_url: format!("{url}.sha256"), url, member: None },
        }
    }

    pub(super) fn kubectl(hosts: &Hosts) -> Self {
        Self {
            version_arguments: "version --client --kubeconfig /dev/null",
            conda: Some(CondaPackage { name: "kubernetes-client", operator: "=", version: KUBERNETES }),
            ..Self::kubernetes_server("kubectl", hosts)
        }
    }

    pub(super) fn helm(hosts: &Hosts) -> Self {
        let url = format!("{}/helm-v{HELM}-linux-{}.tar.gz", hosts.helm, architecture());
        let member = Some(format!("linux-{}/helm", architecture()));
        Self {
            names: vec!["helm"],
            version_arguments: "version --short --kubeconfig /dev/null",
            accepts: |(major, _)| major == 4,
            conda: Some(CondaPackage { name: "kubernetes-helm", operator: "=", version: HELM }),
            release: Release { version: HELM, checksums_url: format!("{url}.sha256sum"), url, member },
        }
    }

    pub(super) fn etcd(hosts: &Hosts) -> Self {
        let base = format!("{}/etcd-io/etcd/releases/download/v{ETCD}", hosts.github);
        let archive = format!("etcd-v{ETCD}-linux-{}", architecture());
        Self {
            names: vec!["etcd"],
            version_arguments: "--version",
            accepts: |version| version >= (3, 4),
            conda: Some(CondaPackage { name: "etcd", operator: ">=", version: "3.4" }),
            release: Release {
                version: ETCD,
                url: format!("{base}/{archive}.tar.gz"),
                checksums_url: format!("{base}/SHA256SUMS"),
                member: Some(format!("{archive}/etcd")),
            },
        }
    }

    pub(super) fn promtool(hosts: &Hosts) -> Self {
        let base = format!("{}/prometheus/prometheus/releases/download/v{PROMETHEUS}", hosts.github);
        let archive = format!("prometheus-{PROMETHEUS}.linux-{}", architecture());
        Self {
            names: vec!["promtool"],
            version_arguments: "--version",
            accepts: |version| version >= (2, 30),
            conda: None,
            release: Release {
                version: PROMETHEUS,
                url: format!("{base}/{archive}.tar.gz"),
                checksums_url: format!("{base}/sha256sums.txt"),
                member: Some(format!("{archive}/promtool")),
            },
        }
    }

    pub(super) fn registry(hosts: &Hosts) -> Self {
        let base = format!("{}/distribution/distribution/releases/download/v{REGISTRY}", hosts.github);
        let url = format!("{base}/registry_{REGISTRY}_linux_{}.tar.gz", architecture());
        let member = Some("registry".to_owned());
        Self {
            names: vec!["registry", "docker-registry"],
            version_arguments: "--version",
            accepts: |version| version >= (2, 7),
            conda: None,
            release: Release { version: REGISTRY, checksums_url: format!("{url}.sha256"), url, member },
        }
    }
}

/// This machine's architecture, as Go names it.
pub(super) fn architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}
