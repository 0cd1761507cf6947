//! A module on no kit delivers by all three ways, while it and the host are killed.

use std::collections::BTreeSet;
use std::fs::OpenOptions;
use std::io::Write;

use nix::sys::signal::{Signal, kill};
use serde_json::json;

use super::{identities, wait_for_identity};
use crate::harness::{Project, eventually, repository};
use crate::outbound::awaits::outcome;
use crate::outbound::post;

const EDGES: [&str; 3] = ["Pushed", "Polled", "Hooked"];
const ROUNDS: usize = 5;
const PER_ROUND: usize = 200;

/// Adds replies to each edge of a ticket, at the provider.
fn add_replies(project: &Project, ticket: &str, ids: impl Iterator<Item = usize>) {
    let line = |id| json!({"id": format!("r{id}"), "ticket": ticket, "body": format!("no. {id}")});
    let lines = String::from_iter(ids.map(|id| line(id).to_string() + "\n"));
    for edge in EDGES {
        let path = project.path(&format!("externals/helpdesk/{edge}.jsonl"));
        let mut file = OpenOptions::new().create(true).append(true).open(path).unwrap();
        file.write_all(lines.as_bytes()).unwrap();
    }
}

#[test]
#[ignore = "needs node"]
fn a_thousand_arrivals_by_each_way_get_one_receipt_each_and_an_await_lands() {
    let listens =
        EDGES.map(|edge| format!("{edge}: {{module: helpdesk, edge: {edge}, scope: 88}}"));
    let project = Project::new().config(&format!("listens: {{{}}}", listens.join(", ")));
    project.copy(&repository("tests/fixtures/helpdesk"), "externals/helpdesk");
    let mut host = project.up();
    eventually("the first poll is over", || !host.status()["schedules"][0]["lastRun"].is_null());
    let waits = EDGES.map(|edge| {
        let wanted = json!({"Body": "no. 999"});
        let terms = json!({"module": "helpdesk", "recordId": "88", "edge": edge, "where": wanted});
        post(&host, "/v1/awaits", terms)
    });

    for round in 0..ROUNDS {
        let first = round * PER_ROUND;
        add_replies(&project, "88", first..first + PER_ROUND);
        // One way has just delivered, so the others are likely to be under way.
        wait_for_identity(&host, EDGES[round % 3], &format!("r{first}"));
        if round % 2 == 0 {
            kill(host.pid_of("helpdesk"), Signal::SIGKILL).unwrap();
        } else {
            host = host.crash(&project);
        }
    }

    let all = BTreeSet::from_iter((0..ROUNDS * PER_ROUND).map(|id| format!("r{id}")));
    for (edge, wait) in EDGES.into_iter().zip(waits) {
        assert_eq!(outcome(&host, &wait)["landing"]["recordId"], "r999", "{edge}");
        eventually("all have come", || BTreeSet::from_iter(identities(&host, edge)) == all);
    }
    // The module reports everything again before it reports this.
    add_replies(&project, "88", 1000..1001);
    EDGES.iter().for_each(|edge| drop(wait_for_identity(&host, edge, "r1000")));
    eventually("every delivery has been read", || host.status()["webhooks"][0]["pending"] == 0);
    for listen in host.status()["listens"].as_array().unwrap() {
        assert_eq!([&listen["pending"], &listen["dead"]], [1001, 0], "{listen}");
    }
}
