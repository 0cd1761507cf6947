//! Whether a request to a module's door comes from that module.

use lf_call::modules::Supervisor;
use lf_http::{Auth, AuthHeader};
use lf_protocol::TEAM_HEADER;

use crate::host::Host;
use crate::server::auth::offered_in;

/// How a request has shown that it is the module's.
#[derive(PartialEq)]
pub enum Proof {
    /// The `LF_HOST_TOKEN` of one of its processes.
    Token,
    /// The secret that `lf` calls it with.
    Secret,
}

/// `header` gives the first value of a header.
pub fn authenticate<'a>(
    host: &Host,
    module: &str,
    header: impl Fn(&str) -> Option<&'a [u8]>,
) -> Option<Proof> {
    let (supervisor, team) = (&host.services.supervisor, host.services.host_info.team.as_bytes());
    // A request need not name a team, but if it does, it must name this host's.
    if header(TEAM_HEADER).is_some_and(|named| !named.eq_ignore_ascii_case(team)) {
        return None;
    }
    let bearer = header(http::header::AUTHORIZATION.as_str()).and_then(offered_in);
    if bearer.is_some_and(|token| supervisor.keyring.opens(module, token)) {
        return Some(Proof::Token);
    }
    let is_offered = |Auth { header: kind, secret }: &Auth| {
        let offered = match kind {
            AuthHeader::Bearer => bearer,
            AuthHeader::Named(name) => header(name.as_str()),
        };
        offered.is_some_and(|offered| secret.matches(offered))
    };
    any_secret(supervisor, module, is_offered).then_some(Proof::Secret)
}

/// During a reload, the instances that still serve may have another secret than the module's file.
fn any_secret(supervisor: &Supervisor, module: &str, test: impl Fn(&Auth) -> bool) -> bool {
    supervisor.module(module).is_some_and(|module| {
        let view = module.view();
        let specs = view.serving.iter().map(|instance| &instance.spec).chain([&view.spec]);
        specs.filter_map(|spec| spec.auth.as_ref()).any(test)
    })
}
