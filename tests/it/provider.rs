//! What a provider with a rolling limit sees of 64 callers.
//!
//! The host decides when a request may leave, and a busy machine delays its arrival. So each
//! arrival is compared with the earliest instant that the limit allows, which no delay can violate.
//! Delay can only lower the use of the limit, so the callers continue until the use is high.

use std::io;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Mutex;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::{Project, WAIT_TIMEOUT, in_parallel};

const CALLERS: usize = 64;
const CALLS: usize = 40;
/// Long, so that the scheduling delays of a busy machine are a small part of it.
const WINDOW: Duration = Duration::from_secs(2);

/// Notes when each request arrives.
struct Provider {
    port: u16,
    arrivals: &'static Mutex<Vec<Instant>>,
}

impl Provider {
    fn start() -> io::Result<Self> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        let port = listener.local_addr()?.port();
        let arrivals: &Mutex<Vec<_>> = Box::leak(Box::default());
        thread::spawn(move || {
            for _request in listener.incoming() {
                arrivals.lock().unwrap().push(Instant::now());
            }
        });
        Ok(Self { port, arrivals })
    }

    /// Whether the rate has been 90% of the limit over three windows. That must hold from each of a
    /// whole window's requests, so that one late arrival cannot inflate the rate.
    fn is_well_used(&self) -> bool {
        let arrivals = self.arrivals.lock().unwrap();
        let spans = arrivals.windows(3 * CALLS + 1).map(|run| run[3 * CALLS] - run[0]);
        let fast: Vec<_> = spans.map(|span| span.mul_f64(0.9) <= 3 * WINDOW).collect();
        fast.windows(CALLS).any(|run| !run.contains(&false))
    }

    /// `wanted` holds the instant from which each request could have been made.
    fn assert_no_excess(&self, mut wanted: Vec<Instant>) {
        wanted.sort();
        let mut allowed = wanted;
        for index in CALLS..allowed.len() {
            allowed[index] = allowed[index].max(allowed[index - CALLS] + WINDOW);
        }
        let arrivals = self.arrivals.lock().unwrap();
        assert_eq!(arrivals.len(), allowed.len());
        for (index, (arrived, allowed)) in arrivals.iter().zip(allowed).enumerate() {
            let early = allowed.saturating_duration_since(*arrived);
            // A limiter counts in whole milliseconds.
            assert!(early <= Duration::from_millis(1), "request {index} came {early:?} early");
        }
    }
}

fn run_callers(host_limits: bool, requests_per_call: usize) {
    let provider = Provider::start().unwrap();
    let limit = json!({"scope": "module", "calls": CALLS, "per": format!("{WINDOW:?}")});
    let project =
        Project::new().declaring("shop", json!({"limits": [limit], "hostLimits": host_limits}));
    let host = project.up();
    let requests = vec![format!("visit={}", provider.port); requests_per_call];
    let call = || {
        let wanted = vec![Instant::now(); requests_per_call];
        host.call("shop", "echo", json!({"requests": requests})).result();
        wanted
    };

    // The callers start late in the first call's window, where a fixed window would admit twice the
    // limit.
    let mut wanted = call();
    thread::sleep(WINDOW.mul_f64(0.7));
    let start = Instant::now();
    let times = in_parallel(CALLERS, |_| {
        let mut wanted = Vec::new();
        while !provider.is_well_used() && start.elapsed() < WAIT_TIMEOUT {
            wanted.extend(call());
        }
        wanted
    });
    wanted.extend(times.concat());

    provider.assert_no_excess(wanted);
    assert!(provider.is_well_used(), "the limit was never 90% used");
}

#[test]
fn counted_per_call_it_sees_no_excess_and_little_waste() {
    run_callers(false, 1);
}

#[test]
fn counted_through_the_door_it_sees_no_excess_and_little_waste() {
    run_callers(true, 2);
}
