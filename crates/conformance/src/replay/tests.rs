//! The matching rules, over recordings of every shape.

use lf_base::json::raw;
use lf_call::recording::Exchange;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use super::conversation::Conversation;
use super::*;

/// Each request is a number, answered with a number, after some earlier ones.
type Plan = Vec<(u8, u8, Vec<usize>)>;

fn conversation(plan: &Plan, keep: impl Fn(&mut Exchange) -> bool) -> Conversation {
    let request = |(n, answer, after): &(u8, u8, Vec<usize>)| json!({"family": "f", "method": "m", "args": {"n": n}, "after": after, "answer": answer});
    let requests: Value = plan.iter().map(request).collect();
    let line = json!({
        "kit": "host", "version": 3, "entry": "run", "input": {}, "methods": ["f.m"],
        "requests": requests, "result": null,
    });
    let recording = serde_json::from_str(&line.to_string()).unwrap();
    Conversation::new(Script::of_some(vec![(1, recording)], keep))
}

/// Asks, and gives the answers that this lets out.
fn ask(conversation: &mut Conversation, n: u8) -> Vec<u8> {
    let asked =
        ReplayRequest { family: "f".into(), method: "m".into(), args: raw(&json!({"n": n})) };
    let _ = conversation.ask(asked);
    let answer = |exchange: &Exchange| exchange.answer.as_ref().unwrap().get().parse().unwrap();
    std::iter::from_fn(|| conversation.serve_next().map(|(_, exchange)| answer(exchange))).collect()
}

/// Plays the requests one at a time, as a caller that waits for each answer does.
fn play(plan: &Plan, requests: impl IntoIterator<Item = u8>) -> Verdict {
    let mut conversation = conversation(plan, |_| true);
    for n in requests {
        ask(&mut conversation, n);
        conversation.give_up();
    }
    conversation.verdict()
}

/// A plan in which requests recur, always with the same answer, and an order that it allows.
fn plan_and_order(distinct: u8) -> impl Strategy<Value = (Plan, Vec<usize>)> {
    vec((0..distinct, vec(any::<Index>(), 0..3), any::<u8>()), 1..14).prop_map(|requests| {
        let mut plan = Plan::new();
        for (at, (n, after, _)) in requests.iter().enumerate() {
            let after = after.iter().filter(|_| at > 0).map(|pick| pick.index(at));
            plan.push((*n, *n, after.collect()));
        }
        let mut order = Vec::new();
        while let Some(next) = (0..plan.len())
            .filter(|at| !order.contains(at) && plan[*at].2.iter().all(|dep| order.contains(dep)))
            .min_by_key(|&at| requests[at].2)
        {
            order.push(next);
        }
        (plan, order)
    })
}

fn any_plan() -> impl Strategy<Value = (Plan, Vec<usize>)> {
    prop_oneof![plan_and_order(3), plan_and_order(200)]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::with_cases(512)
    })]

    #[test]
    fn every_order_that_after_allows_conforms((plan, order) in any_plan()) {
        let verdict = play(&plan, order.iter().map(|&at| plan[at].0));
        prop_assert_eq!((verdict.divergence, verdict.served), (None, plan.len()));
    }

    #[test]
    fn the_part_of_an_allowed_order_that_one_module_sees_conforms((plan, order) in any_plan()) {
        let is_own = |n: u8| n.is_multiple_of(2);
        let mut conversation =
            conversation(&plan, |exchange| is_own(exchange.answer.as_ref().unwrap().get().parse().unwrap()));
        for n in order.iter().map(|&at| plan[at].0).filter(|&n| is_own(n)) {
            prop_assert_eq!(ask(&mut conversation, n), [n]);
        }
        prop_assert!(conversation.verdict().conforms);
    }

    #[test]
    fn requests_made_all_at_once_are_served_in_an_order_that_after_allows(
        (mut plan, _) in any_plan(), arrival in Just(Vec::from_iter(0..14u8)).prop_shuffle(),
    ) {
        (0..).zip(&mut plan).for_each(|(n, row)| (row.0, row.1) = (n, n));
        let mut conversation = conversation(&plan, |_| true);
        let arrival = arrival.into_iter().filter(|&n| usize::from(n) < plan.len());
        let served: Vec<_> = arrival.flat_map(|n| ask(&mut conversation, n)).map(usize::from).collect();
        prop_assert_eq!(served.len(), plan.len());
        for (at, &slot) in served.iter().enumerate() {
            prop_assert!(plan[slot].2.iter().all(|dep| served[..at].contains(dep)));
        }
    }

    #[test]
    fn a_changed_missing_or_extra_request_diverges((plan, order) in any_plan(), at: Index) {
        let requests: Vec<_> = order.iter().map(|&at| plan[at].0).collect();
        let at = at.index(requests.len());
        let with = |instead: &[u8]| play(&plan, [&requests[..at], instead, &requests[at + 1..]].concat());

        prop_assert_eq!(with(&[255]).unmatched.unwrap().args.get().to_owned(), r#"{"n":255}"#);
        prop_assert!(with(&[]).divergence.unwrap().contains("never made"));
        prop_assert!(with(&[requests[at]; 2]).divergence.unwrap().contains("made already"));
    }
}

#[test]
fn equal_requests_get_their_answers_in_the_recorded_order() {
    let plan = vec![(1, 10, vec![]), (2, 20, vec![0]), (1, 11, vec![1])];
    let mut conversation = conversation(&plan, |_| true);
    assert_eq!([1, 1, 2].map(|n| ask(&mut conversation, n)), [vec![10], vec![], vec![20, 11]]);
}

#[test]
fn branches_that_make_the_same_request_may_swap() {
    // One branch asks 1, 9 and 2, and then the other 3, 9 and 4. In the replay the second
    // branch gets to 9 first.
    let plan =
        [(1, vec![]), (3, vec![]), (9, vec![0]), (2, vec![2]), (9, vec![1, 3]), (4, vec![4])];
    let mut conversation = conversation(&plan.map(|(n, after)| (n, n, after)).into(), |_| true);
    let served = [3, 9, 1, 4, 9, 2].map(|n| ask(&mut conversation, n));
    assert_eq!(served, [vec![3], vec![], vec![1, 9], vec![], vec![9, 4], vec![2]]);
}

#[test]
fn a_reordering_names_the_request_that_was_never_made() {
    let plan = vec![(1, 1, vec![]), (2, 2, vec![0]), (3, 3, vec![1])];
    let mut conversation = conversation(&plan, |_| true);
    assert_eq!([3, 2].map(|n| ask(&mut conversation, n).len()), [0, 0]);
    assert_eq!(conversation.give_up().len(), 2);
    assert_eq!(
        conversation.verdict().divergence.unwrap(),
        r#"request 2, f.m {"n":3} is reordered: it waited on request 0, f.m {"n":1}, which was never made"#
    );
}

#[test]
fn order_holds_through_another_modules_request() {
    let plan = vec![(1, 1, vec![]), (2, 2, vec![0]), (3, 3, vec![1])];
    let mut conversation = conversation(&plan, |exchange| exchange.args.get() != r#"{"n":2}"#);
    assert_eq!([3, 1].map(|n| ask(&mut conversation, n)), [vec![], vec![1, 3]]);
}
