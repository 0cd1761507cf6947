//! Recordings, arranged for finding a request's counterpart.

use std::collections::HashMap;

use lf_api::runs::Ending;
use lf_call::recording::{Exchange, Recording, fingerprint};
use lf_protocol::slots::same_json;
use serde_json::value::RawValue;

/// The requests of one or more runs, end to end. No `after` crosses from one run to another.
#[derive(Default)]
pub struct Script {
    pub requests: Vec<RecordedRequest>,
    /// For each distinct request, the indexes of its occurrences in `requests`.
    pub kinds: Vec<Vec<usize>>,
    /// The same for each distinct pair of request and answer. These "twins" are interchangeable.
    pub twins: Vec<Vec<usize>>,
    pub endings: Vec<Ending>,
    kinds_by_hash: HashMap<u64, Vec<usize>>,
    twins_by_hash: HashMap<(usize, u64), Vec<usize>>,
}

pub struct RecordedRequest {
    /// Its `after` holds indexes into the script's `requests`.
    pub exchange: Exchange,
    /// How a message names the request.
    pub place: String,
    /// An index into the script's `twins`. `None` for another module's request, which is kept only
    /// for the order that its `after` imposes.
    pub twins: Option<usize>,
}

impl Script {
    /// Every request of these runs, each with its line in the file.
    pub fn new(recordings: Vec<(usize, Recording)>) -> Self {
        Self::of_some(recordings, |_| true)
    }

    /// Only the requests that `keep` passes, which it may also rewrite.
    pub fn of_some(runs: Vec<(usize, Recording)>, keep: impl Fn(&mut Exchange) -> bool) -> Self {
        let (mut script, are_several) = (Self::default(), runs.len() > 1);
        for (line, recording) in runs {
            script.endings.push(recording.ending());
            let first = script.requests.len();
            let of_line = if are_several { format!(" of line {line}") } else { String::new() };
            for (position, mut exchange) in recording.requests.into_iter().enumerate() {
                exchange.after.iter_mut().for_each(|earlier| *earlier += first);
                let twins = keep(&mut exchange).then(|| script.classify(&exchange));
                let place = format!("request {position}{of_line}");
                script.requests.push(RecordedRequest { exchange, place, twins });
            }
        }
        script
    }

    pub fn kind_of(&self, family: &str, method: &str, args: &RawValue) -> Option<usize> {
        let is_equal = |&kind: &usize| {
            let first = &self.requests[self.kinds[kind][0]].exchange;
            first.family == family && first.method == method && same_json(&first.args, args)
        };
        self.kinds_by_hash.get(&fingerprint(args))?.iter().copied().find(is_equal)
    }

    /// Adds the next request to its kind and its set of twins, and returns the index of that set.
    fn classify(&mut self, exchange: &Exchange) -> usize {
        let Exchange { family, method, args, answer, error, .. } = exchange;
        let kind = self.kind_of(family, method, args).unwrap_or_else(|| {
            self.kinds_by_hash.entry(fingerprint(args)).or_default().push(self.kinds.len());
            self.kinds.push(Vec::new());
            self.kinds.len() - 1
        });
        self.kinds[kind].push(self.requests.len());

        let answer = answer.as_deref().unwrap_or(RawValue::NULL);
        let is_alike = |&twins: &usize| {
            let first = &self.requests[self.twins[twins][0]].exchange;
            first.error == *error
                && same_json(first.answer.as_deref().unwrap_or(RawValue::NULL), answer)
        };
        let candidates = self.twins_by_hash.entry((kind, fingerprint(answer))).or_default();
        let twins = candidates.iter().copied().find(is_alike).unwrap_or_else(|| {
            candidates.push(self.twins.len());
            self.twins.push(Vec::new());
            self.twins.len() - 1
        });
        self.twins[twins].push(self.requests.len());
        twins
    }
}
