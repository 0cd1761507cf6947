//! Short-lived stand-ins for the API token, so that no link need hold the token itself.

use std::collections::VecDeque;
use std::time::Duration;

use lf_base::Secret;
use parking_lot::Mutex;
use tokio::time::Instant;

/// Beyond this the oldest gives way.
const MOST: usize = 64;

#[derive(Default)]
pub struct Tickets(Mutex<VecDeque<Ticket>>);

struct Ticket {
    secret: Secret,
    expires: Instant,
    is_single_use: bool,
}

impl Tickets {
    pub fn issue(&self, life: Duration, is_single_use: bool) -> Secret {
        let (secret, mut tickets) = (Secret::random(), self.0.lock());
        tickets.truncate(MOST - 1);
        tickets.push_front(Ticket {
            secret: secret.clone(),
            expires: Instant::now() + life,
            is_single_use,
        });
        secret
    }

    pub fn redeem(&self, offered: &[u8]) -> bool {
        let mut tickets = self.0.lock();
        tickets.retain(|it| it.expires > Instant::now());
        let found = tickets.iter().position(|it| it.secret.matches(offered));
        found.filter(|&at| tickets[at].is_single_use).map(|at| tickets.remove(at));
        found.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_ticket_opens_nothing() {
        let tickets = Tickets::default();
        let issued = [Duration::ZERO, Duration::from_secs(600)].map(|it| tickets.issue(it, false));
        assert_eq!(issued.map(|it| tickets.redeem(it.expose().as_bytes())), [false, true]);
    }
}
