//! Signed deliveries are sent once each while the module and the host are killed at random.
//!
//! `LF_CRASH_DELIVERIES` (1,000) sets their number, and `LF_CRASH_SEED` (1) the kills.

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;

use nix::sys::signal::{Signal, kill};
use rand::prelude::*;

use super::{ALL, KEY, SIGNATURE, hex_hmac, plain};
use crate::harness::{Host, WAIT_TIMEOUT, eventually, in_parallel, setting};

const SENDERS: usize = 8;
/// On average, something is killed after half this many deliveries.
const MAX_BETWEEN_KILLS: u64 = 150;

#[derive(Default)]
struct Provider {
    total: u64,
    sent: AtomicU64,
    answered: Mutex<Vec<u64>>,
}

impl Provider {
    /// Sends the next delivery, unless the host is gone or all have been sent. Half have an id.
    fn send(&self, port: u16) -> Option<()> {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
        stream.set_read_timeout(Some(WAIT_TIMEOUT)).unwrap();
        let next = |sent| (sent < self.total).then_some(sent + 1);
        let number = self.sent.try_update(SeqCst, SeqCst, next).ok()?;
        let body = number.to_string();
        let (id, signature) = (if number % 2 == 0 { &*body } else { "" }, hex_hmac(KEY, &body));
        let request = format!(
            "POST /api/public/webhook-sync/store/app HTTP/1.1\r\nhost: lf\r\nconnection: close\r\n\
             content-type: application/json\r\nx-id: {id}\r\n{SIGNATURE}: {signature}\r\n\
             content-length: {}\r\n\r\n{body}",
            body.len()
        );
        stream.write_all(request.as_bytes()).ok()?;
        let mut status = [0; 12];
        stream.read_exact(&mut status).ok()?;
        assert_eq!(String::from_utf8_lossy(&status), "HTTP/1.1 200");
        self.answered.lock().unwrap().push(number);
        Some(())
    }

    /// Kills the module some times, and then the host. Returns how often the module was killed.
    fn send_and_kill(&self, host: &Host, random: &mut StdRng) -> usize {
        let (port, mut kills) = (host.tcp.endpoint.port(), 0);
        thread::scope(|scope| {
            for _ in 0..SENDERS {
                scope.spawn(|| while self.send(port).is_some() {});
            }
            loop {
                let goal = self.sent.load(SeqCst) + random.random_range(1..=MAX_BETWEEN_KILLS);
                eventually("more are sent", || self.sent.load(SeqCst) >= goal.min(self.total));
                if random.random_bool(0.4) {
                    return host.process.signal(Signal::SIGKILL);
                }
                let pids = host.pids_of("shop").into_iter();
                kills += pids.filter(|&pid| kill(pid, Signal::SIGKILL).is_ok()).count();
            }
        });
        kills
    }
}

/// How many receipts there are of each number.
fn receipt_counts(host: &Host) -> BTreeMap<u64, usize> {
    let (mut counts, mut after) = (BTreeMap::new(), 0);
    loop {
        let page = host.request("GET", &format!("/v1/events?limit=1000&after={after}"), "").json();
        let receipts = page["receipts"].as_array().unwrap();
        if receipts.is_empty() {
            return counts;
        }
        for receipt in receipts {
            *counts.entry(receipt["event"]["payload"].as_u64().unwrap()).or_default() += 1;
        }
        after = page["next"].as_u64().unwrap();
    }
}

#[test]
fn each_delivery_that_was_answered_has_exactly_one_receipt() {
    let provider = Provider { total: setting("LF_CRASH_DELIVERIES", 1000), ..Provider::default() };
    let mut random = StdRng::seed_from_u64(setting("LF_CRASH_SEED", 1));
    let project = plain(ALL);

    let (mut module_kills, mut host_kills) = (0, 0);
    while provider.sent.load(SeqCst) < provider.total {
        module_kills += provider.send_and_kill(&project.up(), &mut random);
        host_kills += 1;
    }
    let host = project.up();
    eventually("every delivery is read", || host.status()["webhooks"][0]["pending"] == 0);

    let (counts, answered) = (receipt_counts(&host), provider.answered.into_inner().unwrap());
    assert_eq!(
        Vec::from_iter(answered.iter().filter(|n| !counts.contains_key(n))),
        [&0; 0],
        "lost"
    );
    assert_eq!(counts.iter().find(|(_, count)| **count > 1), None, "doubled");
    assert!(answered.len() as u64 > provider.total / 2 && module_kills > 0);
    println!(
        "{} sent, {} answered 200, {} receipts; the module was killed {module_kills} times, and \
         the host {host_kills} times",
        provider.total,
        answered.len(),
        counts.len()
    );
}

#[test]
#[cfg(target_os = "linux")]
fn upgrades_answer_every_delivery_and_give_each_one_receipt() {
    let (provider, project) = (Provider { total: u64::MAX, ..Provider::default() }, plain(ALL));
    let host = project.up();
    let port = host.tcp.endpoint.port();
    thread::scope(|scope| {
        let work = scope.spawn(|| (0..3).for_each(|_| drop(project.lf("upgrade").exits(0))));
        in_parallel(2, |_| {
            while !work.is_finished() {
                provider.send(port).expect("a delivery got no answer");
            }
        });
    });
    eventually("every delivery is read", || host.status()["webhooks"][0]["pending"] == 0);
    let once_each = (0..provider.sent.into_inner()).map(|number| (number, 1));
    assert_eq!(receipt_counts(&host), BTreeMap::from_iter(once_each));
}
