//! Keeps users' URLs away from link-local addresses, where clouds serve the node's credentials.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use url::{Host, Url};

/// AWS serves instance metadata here too, outside the link-local range.
const AWS_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

fn check(address: IpAddr) -> Result<(), String> {
    let refused = match address.to_canonical() {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local() || address == AWS_METADATA,
    };
    if refused { Err(format!("{address} is a link-local address, which is refused")) } else { Ok(()) }
}

/// Checks a URL whose host is an address. A name is checked when it is resolved.
pub fn check_url(url: &Url) -> Result<(), String> {
    match url.host() {
        Some(Host::Ipv4(address)) => check(address.into()),
        Some(Host::Ipv6(address)) => check(address.into()),
        Some(Host::Domain(_)) | None => Ok(()),
    }
}

fn check_all(addresses: Vec<SocketAddr>) -> Result<Vec<SocketAddr>, String> {
    addresses.iter().try_for_each(|address| check(address.ip())).map(|()| addresses)
}

/// The addresses of `host`, with port zero, if none of them is refused.
pub async fn resolve(host: &str) -> Result<Vec<SocketAddr>, String> {
    let found = tokio::net::lookup_host((host.trim_matches(['[', ']']), 0)).await;
    check_all(found.map_err(|error| format!("cannot resolve {host}: {error}"))?.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn link_local_addresses_are_refused_in_every_spelling() {
        let allowed = |host: &str| check_url(&format!("https://{host}/").parse().unwrap()).is_ok();
        for host in
            ["169.254.169.254", "2852039166", "0xa9.0xfe.0.1", "[::ffff:169.254.0.1]", "[fe80::1]", "[fd00:ec2::254]"]
        {
            assert!(!allowed(host), "{host}");
        }
        for host in ["127.0.0.1", "10.0.0.1", "169.255.0.1", "[::1]", "[fd00::1]", "charts.example.com"] {
            assert!(allowed(host), "{host}");
        }
    }

    #[test]
    fn one_bad_address_refuses_a_name() {
        let addresses = ["10.0.0.1:0", "169.254.0.1:0"].map(|address| address.parse().unwrap());
        assert!(check_all(addresses[..1].into()).is_ok());
        assert!(check_all(addresses.into()).is_err());
    }
}
