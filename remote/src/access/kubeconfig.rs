//! Users' kubeconfigs, rebuilt from the parts that can neither run a program nor read a file.

use base64::{Engine, prelude::BASE64_STANDARD};
use outfitter_api::brief_list;
use outfitter_plan::yaml;
use serde_json::Value;
use url::Url;

use crate::{address, tls};

const REFUSED: [(&str, &[&str]); 2] = [
    ("cluster", &["certificate-authority"]),
    ("user", &["exec", "auth-provider", "tokenFile", "client-certificate", "client-key", "username"]),
];

/// An error names the cause, and repeats no credential.
pub(super) fn parse(text: &[u8]) -> Result<kube::Config, String> {
    let file = yaml::documents(text).map_err(|error| error.to_string())?.into_iter().next().unwrap_or_default();
    if !file.is_object() {
        return Err("it is not a kubeconfig; was it base64-encoded twice?".into());
    }
    let context = context(&file)?;
    let (cluster, user) = (named(&file, "cluster", &context["cluster"])?, named(&file, "user", &context["user"])?);
    for ((section, fields), entry) in REFUSED.iter().zip([cluster, user]) {
        if let Some(field) = fields.iter().find(|field| !entry[field].is_null() && entry[field] != "") {
            return Err(format!(
                "its {section} needs `{field}`, which is refused; run `outfitter join NAME --from-context CONTEXT` where \
                 this kubeconfig works, or give the CA, and a token or a client certificate, inline"
            ));
        }
    }

    let with_scheme = |server: &str| if server.contains("://") { server.into() } else { format!("https://{server}") };
    let server = text_of(&cluster["server"]).and_then(|server| Url::parse(&with_scheme(server)).ok());
    let server = server.filter(|url| {
        url.scheme() == "https" && url.username().is_empty() && url.password().is_none() && url.query().is_none()
    });
    let server = server.ok_or("its server must be an https:// URL")?;
    address::check_url(&server)?;
    let mut config = kube::Config::new(server.as_str().parse().map_err(|_| "its server is not a usable URL")?);
    if let Some(bundle) = decoded(cluster, "certificate-authority-data")? {
        let certificates: Vec<_> = tls::certificates(&bundle).iter().map(|der| der.to_vec()).collect();
        config.root_cert = Some(
            Some(certificates)
                .filter(|all| !all.is_empty())
                .ok_or("its certificate-authority-data holds no certificate")?,
        );
    }
    config.accept_invalid_certs = cluster["insecure-skip-tls-verify"] == true;
    config.tls_server_name = text_of(&cluster["tls-server-name"]).map(Into::into);
    config.proxy_url = text_of(&cluster["proxy-url"]).map(proxy).transpose()?;

    let encoded = |field| decoded(user, field).map(|bytes| bytes.map(|bytes| BASE64_STANDARD.encode(bytes)));
    let auth = &mut config.auth_info;
    auth.token = text_of(&user["token"]).map(|token| token.to_owned().into());
    auth.impersonate = text_of(&user["as"]).map(Into::into);
    auth.impersonate_groups = serde_json::from_value(user["as-groups"].clone()).unwrap_or_default();
    auth.client_certificate_data = encoded("client-certificate-data")?;
    auth.client_key_data = encoded("client-key-data")?.map(Into::into);
    if auth.token.is_none() && (auth.client_certificate_data.is_none() || auth.client_key_data.is_none()) {
        return Err("its user has neither a token, nor both client-certificate-data and client-key-data".into());
    }
    Ok(config)
}

fn text_of(field: &Value) -> Option<&str> {
    field.as_str().map(str::trim).filter(|text| !text.is_empty())
}

fn proxy(text: &str) -> Result<http::Uri, String> {
    let unusable = "its proxy-url must be an http://, https:// or socks5:// URL";
    let url =
        Url::parse(text).ok().filter(|url| ["http", "https", "socks5"].contains(&url.scheme())).ok_or(unusable)?;
    // Only the URLs of the web have their hosts read as addresses.
    address::check_url(&format!("http://{}", url.host_str().unwrap_or_default()).parse().map_err(|_| unusable)?)?;
    Ok(url.as_str().parse().map_err(|_| unusable)?)
}

fn context(file: &Value) -> Result<&Value, String> {
    let contexts = file["contexts"].as_array().map(Vec::as_slice).unwrap_or_default();
    match (&file["current-context"], contexts) {
        (_, []) => Err("it has no context".into()),
        (current, _) if !current.is_null() && current != "" => named(file, "context", current),
        (_, [only]) => Ok(&only["context"]),
        (_, several) => {
            let names = brief_list(several.iter().map(|context| &context["name"]));
            Err(format!("it has several contexts ({names}) and no current-context to choose one"))
        }
    }
}

fn named<'a>(file: &'a Value, section: &str, name: &Value) -> Result<&'a Value, String> {
    let entry = file[format!("{section}s")].as_array().into_iter().flatten().find(|entry| entry["name"] == *name);
    entry.map(|entry| &entry[section]).ok_or_else(|| format!("it has no {section} named {name}"))
}

fn decoded(entry: &Value, field: &str) -> Result<Option<Vec<u8>>, String> {
    let text =
        entry[field].as_str().map(|text| text.split_whitespace().collect::<String>()).filter(|text| !text.is_empty());
    text.map(|text| BASE64_STANDARD.decode(text).map_err(|_| format!("its {field} is not base64"))).transpose()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn file(current: &str, server: &str, user: &str) -> String {
        let contexts = "[{name: a, context: {cluster: a, user: u}}, {name: b, context: {cluster: b, user: u}}]";
        let clusters =
            format!("[{{name: a, cluster: {{server: 'https://a'}}}}, {{name: b, cluster: {{server: '{server}'}}}}]");
        format!(
            "\u{feff}current-context: {current}\r\ncontexts: {contexts}\r\nclusters: {clusters}\r\nusers: [{{name: u, user: {user}}}]\r\n"
        )
    }

    #[tokio::test]
    async fn the_current_context_is_taken_and_nothing_else_carries_over() {
        let config =
            parse(file("b", "https://b:6443/prefix/", "{token: \"hunter2\\n\", extensions: [x]}").as_bytes()).unwrap();
        let dialer = crate::connection::dial::network();
        let (rebuilt, token) = crate::Session::new(config, &dialer).unwrap().kubeconfig_with_token_file("/token");
        assert_eq!(rebuilt["clusters"][0]["cluster"]["server"], "https://b:6443/prefix");
        assert_eq!((&rebuilt["users"][0]["user"], token.as_str()), (&json!({"tokenFile": "/token"}), "hunter2"));
    }

    #[test]
    fn what_cannot_be_used_is_named_and_no_credential_is_repeated() {
        let token = "{token: hunter2}";
        for (text, expected) in [
            (file("", "https://b", token), r#"several contexts ("a", "b")"#),
            (file("c", "https://b", token), r#"no context named "c""#),
            (file("b", "http://b", token), "https://"),
            (file("b", "https://u:hunter2@b", token), "https://"),
            (file("b", "https://169.254.169.254", token), "link-local"),
            (file("b", "https://b', proxy-url: 'socks5://u:hunter2@169.254.169.254", token), "link-local"),
            (file("b", "https://b', proxy-url: 'ftp://u:hunter2@p", token), "proxy-url"),
            (file("b", "https://b", "{exec: {command: hunter2}}"), "`exec`, which is refused; run `outfitter join"),
            (file("b", "https://b", "{auth-provider: {name: gcp}}"), "`auth-provider`"),
            (file("b", "https://b", "{tokenFile: /hunter2}"), "`tokenFile`"),
            (file("b", "https://b", "{client-key-data: 'hunter2!'}"), "not base64"),
            (file("b", "https://b", "{}"), "neither a token"),
            (file("b", "https://b", "*hunter2"), "line 4"),
            ("hunter2".into(), "encoded twice"),
        ] {
            let message = parse(text.as_bytes()).unwrap_err();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{message}");
        }
    }
}
