//! Short-lived secrets that this host has handed out: the tickets of dashboard links, and nonces.

use std::collections::VecDeque;
use std::time::Duration;

use lf_base::Secret;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Beyond this the oldest ticket is dropped.
const MAX_TICKETS: usize = 64;

#[derive(Default)]
pub struct Tickets(Mutex<VecDeque<Ticket>>);

struct Ticket {
    secret: Secret,
    expires: Instant,
    is_single_use: bool,
}

impl Tickets {
    pub fn issue(&self, lifetime: Duration, is_single_use: bool) -> Secret {
        let (secret, mut tickets) = (Secret::random(), self.0.lock());
        tickets.truncate(MAX_TICKETS - 1);
        let expires = Instant::now() + lifetime;
        tickets.push_front(Ticket { secret: secret.clone(), expires, is_single_use });
        secret
    }

    pub fn redeem(&self, offered: &[u8]) -> bool {
        let mut tickets = self.0.lock();
        tickets.retain(|ticket| ticket.expires > Instant::now());
        let found = tickets.iter().position(|ticket| ticket.secret.matches(offered));
        found.filter(|&at| tickets[at].is_single_use).map(|at| tickets.remove(at));
        found.is_some()
    }
}

/// Each lets one request run. A browser resends a POST whose connection closed before an answer,
/// and a page cannot stop it.
///
/// The host issues them, rather than remembering the keys that clients choose, so that it refuses
/// whatever it has forgotten, even in a restart.
#[derive(Default)]
pub struct Nonces(Tickets);

impl Nonces {
    const LIFETIME: Duration = Duration::from_secs(60);

    pub fn issue(&self) -> Secret {
        self.0.issue(Self::LIFETIME, true)
    }

    pub fn spend(&self, offered: &[u8]) -> bool {
        self.0.redeem(offered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_ticket_opens_nothing() {
        let tickets = Tickets::default();
        let issued =
            [Duration::ZERO, Duration::from_secs(600)].map(|ttl| tickets.issue(ttl, false));
        assert_eq!(issued.map(|ticket| tickets.redeem(ticket.expose().as_bytes())), [false, true]);
    }
}
