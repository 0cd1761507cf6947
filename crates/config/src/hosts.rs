//! `allowHosts`: the hosts that a self-hosted connector's connection may name.

use http::uri::Authority;
use lf_yaml::Value;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct AllowHosts(Vec<Rule>);

#[derive(Clone, Debug, PartialEq)]
struct Rule {
    /// Whether the rule matches the host's subdomains instead of the host itself.
    is_wildcard: bool,
    /// A rule without a port allows any port.
    authority: Authority,
}

impl AllowHosts {
    pub(crate) fn read(value: &Value<'_>) -> Self {
        let rule = |text: &str| {
            let below = text.strip_prefix("*.");
            let authority = authority(below.unwrap_or(text));
            authority.map(|authority| Rule { is_wildcard: below.is_some(), authority }).ok_or(
                "is not a host; write it as `git.example.com`, `*.example.com` or `10.0.0.7:8443`",
            )
        };
        Self(value.parse_items(rule))
    }

    /// `host` may have a port. It is refused if it has anything else, such as a path or a user.
    pub fn allows(&self, host: &str) -> bool {
        let Some(given) = authority(host) else { return false };
        self.0.iter().any(|Rule { is_wildcard, authority }| {
            let Some(prefix) = given.host().strip_suffix(authority.host()) else { return false };
            let host_matches = if *is_wildcard { prefix.ends_with('.') } else { prefix.is_empty() };
            host_matches && authority.port_u16().is_none_or(|port| given.port_u16() == Some(port))
        })
    }
}

fn authority(text: &str) -> Option<Authority> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
    let authority: Authority = text.to_ascii_lowercase().parse().ok().filter(|_| is_plain)?;
    (authority.port_u16().is_some() || authority.host() == authority.as_str()).then_some(authority)
}
