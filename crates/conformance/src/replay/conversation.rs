//! The matching rules. Free of I/O and of the clock.

use std::collections::{BTreeMap, HashSet, VecDeque};

use lf_api::runs::Ending;
use lf_base::json;
use lf_call::recording::Exchange;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::compare::difference;
use super::script::{RecordedRequest, Script};

/// Why a request is not answered.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct Divergence(pub String);

#[derive(Clone, Debug, Serialize)]
pub struct ReplayRequest {
    pub family: String,
    pub method: String,
    pub args: Box<RawValue>,
}

/// Identifies a request that has a counterpart in the recording. Tickets sort by arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(usize);

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub conforms: bool,
    pub served: usize,
    pub recorded: usize,
    /// The first divergence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divergence: Option<String>,
    /// The request that has no counterpart, if that is the divergence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<ReplayRequest>,
}

pub struct Conversation {
    script: Script,
    is_served: Vec<bool>,
    /// How many requests of each kind and each set of twins have been served, in recorded order.
    served_of_kind: Vec<usize>,
    served_of_twins: Vec<usize>,
    /// The waiting requests of each kind. The first matches the kind's earliest unserved request.
    waiting: BTreeMap<usize, VecDeque<Ticket>>,
    tickets: usize,
    ended: usize,
    first_divergence: Option<(String, Option<ReplayRequest>)>,
}

impl Conversation {
    pub fn new(script: Script) -> Self {
        Self {
            is_served: vec![false; script.requests.len()],
            served_of_kind: vec![0; script.kinds.len()],
            served_of_twins: vec![0; script.twins.len()],
            script,
            waiting: BTreeMap::new(),
            tickets: 0,
            ended: 0,
            first_divergence: None,
        }
    }

    /// Whether the recording has such a request, served or not.
    pub fn has(&self, ReplayRequest { family, method, args }: &ReplayRequest) -> bool {
        self.script.kind_of(family, method, args).is_some()
    }

    /// Puts a request in line for [`serve_next`](Self::serve_next), if it has a counterpart.
    pub fn ask(&mut self, request: ReplayRequest) -> Result<Ticket, Divergence> {
        let kind = self.script.kind_of(&request.family, &request.method, &request.args);
        let made =
            |kind| self.served_of_kind[kind] + self.waiting.get(&kind).map_or(0, VecDeque::len);
        let Some(kind) = kind.filter(|&kind| made(kind) < self.script.kinds[kind].len()) else {
            let ReplayRequest { family, method, args } = &request;
            let (named, nearest) = (describe(family, method, args), self.nearest(&request, kind));
            let why = format!("{named} has no counterpart in the recording; {nearest}");
            return Err(self.diverge(why, Some(request)));
        };
        self.tickets += 1;
        self.waiting.entry(kind).or_default().push_back(Ticket(self.tickets));
        Ok(Ticket(self.tickets))
    }

    /// Serves one waiting request whose turn has come.
    pub fn serve_next(&mut self) -> Option<(Ticket, &Exchange)> {
        let kind = self.waiting.keys().copied().find(|&kind| self.blocker_of(kind).is_none())?;
        let queue = self.waiting.get_mut(&kind)?;
        let ticket = queue.pop_front()?;
        if queue.is_empty() {
            self.waiting.remove(&kind);
        }
        let index = self.counterpart(kind);
        // Mark other modules' requests before this one as served, so that later walks skip them.
        if self.blocker(index).is_none() {
            let enters = |other| self.is_foreign(other) && !self.is_served[other];
            for other in self.ancestors(index, enters) {
                self.is_served[other] |= self.is_foreign(other);
            }
        }
        self.is_served[index] = true;
        self.served_of_kind[kind] += 1;
        self.served_of_twins[self.script.requests[index].twins?] += 1;
        Some((ticket, &self.script.requests[index].exchange))
    }

    /// Refuses every waiting request, as one that was made out of its order.
    pub fn give_up(&mut self) -> Vec<(Ticket, Divergence)> {
        let mut refused = Vec::new();
        for (&kind, queue) in &self.waiting {
            let Some(blocker) = self.blocker_of(kind) else { continue };
            let (early, awaited) =
                (self.name(self.counterpart(kind)), self.name(self.root_of(blocker)));
            let why = format!("{early} is reordered: it waited on {awaited}, which was never made");
            refused.extend(queue.iter().map(|&ticket| (ticket, why.clone())));
        }
        self.waiting.clear();
        refused.sort();
        refused.into_iter().map(|(ticket, why)| (ticket, self.diverge(why, None))).collect()
    }

    pub fn end(&mut self, ending: &Ending) -> Result<(), Divergence> {
        let comparable = |ending: &Ending| match ending {
            Ending::Result(result) => json::object([("result", &**result)]),
            Ending::Failure(error) => json::raw(&json!({
                "failure": {"class": error.class, "code": error.code, "message": error.message}
            })),
        };
        let differs = match self.script.endings.get(self.ended) {
            Some(recorded) => difference("$", &comparable(recorded), &comparable(ending)),
            None => Some("every recorded run has ended already".into()),
        };
        self.ended += 1;
        let Some(differs) = differs else { return Ok(()) };
        // A request that was left out comes before the ending, and most likely explains it.
        let left_out = self.never_made().filter(|_| self.ended == self.script.endings.len());
        let why = left_out.unwrap_or_else(|| format!("the run ended differently: {differs}"));
        Err(self.diverge(why, None))
    }

    pub fn verdict(&self) -> Verdict {
        let (why, unmatched) = self.first_divergence.clone().unzip();
        let divergence = why.or_else(|| self.never_made());
        Verdict {
            conforms: divergence.is_none(),
            served: self.served_of_kind.iter().sum(),
            recorded: self.script.kinds.iter().map(Vec::len).sum(),
            divergence,
            unmatched: unmatched.flatten(),
        }
    }

    fn counterpart(&self, kind: usize) -> usize {
        self.script.kinds[kind][self.served_of_kind[kind]]
    }

    /// What the next request of `kind` must still wait for.
    ///
    /// A request could be meant as any of its twins. So the first may be served as soon as any twin
    /// could be, and the others do not wait.
    fn blocker_of(&self, kind: usize) -> Option<usize> {
        let index = self.counterpart(kind);
        let twins =
            self.script.requests[index].twins.filter(|&twins| self.served_of_twins[twins] == 0)?;
        let blocker = self.blocker(index)?;
        let others = &self.script.twins[twins][1..];
        others.iter().all(|&twin| self.blocker(twin).is_some()).then_some(blocker)
    }

    /// The earliest request in the `after` of `index` for which neither it nor a twin was served.
    fn blocker(&self, index: usize) -> Option<usize> {
        let is_missing = |&other: &usize| {
            let Some(twins) = self.script.requests[other].twins else { return false };
            let (served, twins) = (self.served_of_twins[twins], &self.script.twins[twins]);
            let needed = || {
                let before = self.ancestors(index, |other| other > twins[0]);
                twins.iter().filter(|twin| before.contains(twin)).count()
            };
            !self.is_served[other] && (served == 0 || served < needed())
        };
        let after = self.ancestors(index, |other| self.is_foreign(other) && !self.is_served[other]);
        after.into_iter().filter(is_missing).min()
    }

    /// Follows a request that is itself waiting to the one that was never made.
    fn root_of(&self, mut index: usize) -> usize {
        let is_waiting = |index| self.waiting.keys().any(|&kind| self.counterpart(kind) == index);
        while let Some(earlier) = self.blocker(index).filter(|_| is_waiting(index)) {
            index = earlier;
        }
        index
    }

    /// The `after` of `index`, and in turn that of each request which `enters` passes.
    fn ancestors(&self, index: usize, enters: impl Fn(usize) -> bool) -> HashSet<usize> {
        let (mut found, mut pending) = (HashSet::new(), vec![index]);
        while let Some(index) = pending.pop() {
            let after = self.script.requests[index].exchange.after.iter().copied();
            pending.extend(after.filter(|&other| found.insert(other) && enters(other)));
        }
        found
    }

    fn is_foreign(&self, index: usize) -> bool {
        self.script.requests[index].twins.is_none()
    }

    fn never_made(&self) -> Option<String> {
        let is_left = |&index: &usize| !self.is_served[index] && !self.is_foreign(index);
        let index = (0..self.is_served.len()).find(is_left)?;
        Some(format!("{} was never made", self.name(index)))
    }

    /// Says which recorded request is most like `request`. `kind` is set if it was made too often.
    fn nearest(&self, request: &ReplayRequest, kind: Option<usize>) -> String {
        if let Some(&last) = kind.and_then(|kind| self.script.kinds[kind].last()) {
            return format!("the nearest is {}, which has been made already", self.name(last));
        }
        let given = json::compact(&request.args);
        let similarity = |&index: &usize| {
            let Exchange { family, method, args, .. } = &self.script.requests[index].exchange;
            let shared = given.bytes().zip(args.get().bytes()).take_while(|(a, b)| a == b);
            let is_called_alike = (*method == request.method, *family == request.family);
            (is_called_alike, !self.is_served[index], shared.count(), std::cmp::Reverse(index))
        };
        let own = (0..self.is_served.len()).filter(|&index| !self.is_foreign(index));
        let Some(index) = own.max_by_key(similarity) else { return "it has no request".into() };
        let recorded = &self.script.requests[index].exchange;
        let differs = difference("args", &recorded.args, &request.args);
        let differs = differs.filter(|_| recorded.method == request.method);
        let differs = differs.map(|difference| format!(": {difference}")).unwrap_or_default();
        format!("the nearest is {}{differs}", self.name(index))
    }

    fn name(&self, index: usize) -> String {
        let RecordedRequest { exchange, place, .. } = &self.script.requests[index];
        format!("{place}, {}", describe(&exchange.family, &exchange.method, &exchange.args))
    }

    fn diverge(&mut self, why: String, unmatched: Option<ReplayRequest>) -> Divergence {
        self.first_divergence.get_or_insert_with(|| (why.clone(), unmatched));
        Divergence(why)
    }
}

fn describe(family: &str, method: &str, args: &RawValue) -> String {
    format!("{}.{} {}", family.escape_debug(), method.escape_debug(), json::excerpt(args))
}
