//! A run that has not ended: its requests so far, and the order among them. Free of I/O.

use std::collections::BTreeSet;

use lf_api::runs::{Ending, RecordedError};
use lf_protocol::CallError;
use serde_json::value::RawValue;

use super::format::{Exchange, Recording};
use super::notes::{Note, Notes};

#[derive(Clone, Default)]
pub struct Draft {
    methods: BTreeSet<String>,
    requests: Vec<Exchange>,
    /// For each request, how many notes the host had made by then.
    notes_before: Vec<usize>,
    /// The answered requests that no other implies, each with how many had been made by then.
    frontier: Vec<(usize, usize)>,
}

impl Draft {
    /// Returns the request's index. The request is recorded as a failure until it is answered.
    pub fn add_request(&mut self, family: &str, method: &str, notes_so_far: usize) -> usize {
        self.notes_before.push(notes_so_far);
        let mut after: Vec<_> = self.frontier.iter().map(|&(index, _)| index).collect();
        after.sort_unstable();
        let unanswered = CallError::new("unanswered", "the run did not wait for this answer");
        self.requests.push(Exchange {
            family: family.into(),
            method: method.into(),
            args: Box::default(),
            after,
            answer: None,
            error: Some(unanswered.into()),
        });
        self.requests.len() - 1
    }

    /// Sets a request's args, and lists its method and the others that its module serves.
    pub fn describe(&mut self, index: usize, args: Box<RawValue>, served: &[&str]) {
        self.requests[index].args = args;
        let Exchange { family, method, .. } = &self.requests[index];
        let served = served.iter().copied().chain([method.as_str()]);
        self.methods.extend(served.map(|method| format!("{family}.{method}")));
    }

    pub fn answer(&mut self, index: usize, outcome: Result<Box<RawValue>, RecordedError>) {
        let request = &mut self.requests[index];
        (request.error, request.answer) = (outcome.as_ref().err().cloned(), outcome.ok());
        // This request implies every request that was answered before it was made.
        self.frontier.retain(|&(_, made_by_then)| made_by_then > index);
        self.frontier.push((index, self.requests.len()));
    }

    /// `notes` are the newest of the `total` that the host has made.
    pub fn end(self, ending: Ending, notes: Vec<Note>, total: usize) -> Recording {
        let notes = Notes::new(notes, self.notes_before.iter().map(|earlier| total - earlier));
        Recording::new(self.methods.into_iter().collect(), self.requests, notes, ending)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default()
        })]

        /// Compares with the format's definition of `after`, worked out the slow way.
        #[test]
        fn after_is_what_was_answered_less_what_that_implies(steps: Vec<Option<usize>>) {
            let (mut draft, mut open, mut answered) = (Draft::default(), Vec::new(), Vec::new());
            let mut seen_by: Vec<Vec<usize>> = Vec::new();
            for step in steps {
                if let Some(pick) = step.filter(|_| !open.is_empty()) {
                    let index = open.swap_remove(pick % open.len());
                    draft.answer(index, Ok(Box::default()));
                    answered.push(index);
                } else {
                    open.push(draft.add_request("crm", "describe", 0));
                    seen_by.push(answered.clone());
                }
            }
            for (request, seen) in draft.requests.iter().zip(&seen_by) {
                let implied = |n: &usize| seen.iter().any(|&other| seen_by[other].contains(n));
                let mut least: Vec<_> = seen.iter().copied().filter(|n| !implied(n)).collect();
                least.sort_unstable();
                prop_assert_eq!(&request.after, &least);
            }
        }
    }
}
