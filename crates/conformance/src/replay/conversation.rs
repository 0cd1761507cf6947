//! The matching rules. Free of I/O and of the clock.

use std::collections::{BTreeMap, HashSet, VecDeque};

use lf_api::runs::Ending;
use lf_base::json;
use lf_call::recording::Exchange;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::compare::difference;
use super::script::Slot;
use super::{Divergence, Script};

/// A request of the replay.
#[derive(Clone, Debug, Serialize)]
pub struct ReplayRequest {
    pub family: String,
    pub method: String,
    pub args: Box<RawValue>,
}

/// Names a request that has a counterpart, in the order of their arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Ticket(usize);

#[derive(Debug, Serialize)]
pub struct Verdict {
    pub conforms: bool,
    pub served: usize,
    pub recorded: usize,
    /// The first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub divergence: Option<String>,
    /// The request that has no counterpart, if that is the divergence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unmatched: Option<ReplayRequest>,
}

pub struct Conversation {
    script: Script,
    is_served: Vec<bool>,
    /// How many of each kind, and of each set of twins, have been served. Those are their first.
    served_of_kind: Vec<usize>,
    served_of_twins: Vec<usize>,
    /// By kind. The front of a queue has the kind's earliest unserved slot as its counterpart.
    waiting: BTreeMap<usize, VecDeque<Ticket>>,
    tickets: usize,
    ended: usize,
    first_divergence: Option<(Divergence, Option<ReplayRequest>)>,
}

impl Conversation {
    pub fn new(script: Script) -> Self {
        Self {
            is_served: vec![false; script.slots.len()],
            served_of_kind: vec![0; script.kinds.len()],
            served_of_twins: vec![0; script.twins.len()],
            script,
            waiting: BTreeMap::new(),
            tickets: 0,
            ended: 0,
            first_divergence: None,
        }
    }

    /// Puts a request in line for [`serve_next`](Self::serve_next), if it has a counterpart.
    pub fn ask(&mut self, asked: ReplayRequest) -> Result<Ticket, Divergence> {
        let kind = self.script.kind_of(&asked.family, &asked.method, &asked.args);
        let made =
            |kind| self.served_of_kind[kind] + self.waiting.get(&kind).map_or(0, VecDeque::len);
        let Some(kind) = kind.filter(|&kind| made(kind) < self.script.kinds[kind].len()) else {
            let ReplayRequest { family, method, args } = &asked;
            let (named, nearest) = (describe(family, method, args), self.nearest(&asked, kind));
            let why = format!("{named} has no counterpart in the recording; {nearest}");
            return Err(self.diverge(why, Some(asked)));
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
        let slot = self.counterpart(kind);
        // Others' requests on the way here are settled too, so that no walk passes them again.
        if self.blocker(slot).is_none() {
            let passed = self.ancestors(slot, |it| self.is_foreign(it) && !self.is_served[it]);
            passed
                .into_iter()
                .for_each(|it| self.is_served[it] |= self.script.slots[it].twins.is_none());
        }
        self.is_served[slot] = true;
        self.served_of_kind[kind] += 1;
        self.served_of_twins[self.script.slots[slot].twins?] += 1;
        Some((ticket, &self.script.slots[slot].exchange))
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
        let essence = |ending: &Ending| match ending {
            Ending::Result(result) => json::object([("result", &**result)]),
            Ending::Failure(it) => json::raw(&json!({
                "failure": {"class": it.class, "code": it.code, "message": it.message}
            })),
        };
        let differs = match self.script.endings.get(self.ended) {
            Some(recorded) => difference("$", &essence(recorded), &essence(ending)),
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
        let (divergence, unmatched) = match self.first_divergence.clone() {
            Some((Divergence(why), unmatched)) => (Some(why), unmatched),
            None => (self.never_made(), None),
        };
        Verdict {
            conforms: divergence.is_none(),
            served: self.served_of_kind.iter().sum(),
            recorded: self.script.kinds.iter().map(Vec::len).sum(),
            divergence,
            unmatched,
        }
    }

    fn counterpart(&self, kind: usize) -> usize {
        self.script.kinds[kind][self.served_of_kind[kind]]
    }

    /// What the next request of `kind` must still wait for.
    ///
    /// Among twins there is no telling which one a request is meant as. So the first may go when
    /// any of them could, and the others wait for nothing.
    fn blocker_of(&self, kind: usize) -> Option<usize> {
        let slot = self.counterpart(kind);
        let twins = self.script.slots[slot].twins.filter(|&it| self.served_of_twins[it] == 0)?;
        let blocker = self.blocker(slot)?;
        self.script.twins[twins][1..]
            .iter()
            .all(|&it| self.blocker(it).is_some())
            .then_some(blocker)
    }

    /// The earliest request in the `after` of `slot` that has not been served, nor a twin in its place.
    fn blocker(&self, slot: usize) -> Option<usize> {
        let after = self.ancestors(slot, |it| self.is_foreign(it) && !self.is_served[it]);
        let is_missing = |&other: &usize| {
            let Some(twins) = self.script.slots[other].twins else { return false };
            let (served, twins) = (self.served_of_twins[twins], &self.script.twins[twins]);
            let needed = || {
                let before = self.ancestors(slot, |it| it > twins[0]);
                twins.iter().filter(|it| before.contains(it)).count()
            };
            !self.is_served[other] && (served == 0 || served < needed())
        };
        after.into_iter().filter(is_missing).min()
    }

    /// Follows a request that is itself waiting to the one that was never made.
    fn root_of(&self, mut slot: usize) -> usize {
        let is_waiting = |slot| self.waiting.keys().any(|&kind| self.counterpart(kind) == slot);
        while let Some(earlier) = self.blocker(slot).filter(|_| is_waiting(slot)) {
            slot = earlier;
        }
        slot
    }

    /// The `after` of `slot`, and in turn that of each request which `enters` passes.
    fn ancestors(&self, slot: usize, enters: impl Fn(usize) -> bool) -> HashSet<usize> {
        let (mut found, mut pending) = (HashSet::new(), vec![slot]);
        while let Some(slot) = pending.pop() {
            let after = self.script.slots[slot].exchange.after.iter().copied();
            pending.extend(after.filter(|&it| found.insert(it) && enters(it)));
        }
        found
    }

    fn is_foreign(&self, slot: usize) -> bool {
        self.script.slots[slot].twins.is_none()
    }

    fn unserved(&self) -> impl Iterator<Item = usize> {
        (0..self.is_served.len()).filter(|&slot| !self.is_served[slot] && !self.is_foreign(slot))
    }

    fn never_made(&self) -> Option<String> {
        self.unserved().next().map(|slot| format!("{} was never made", self.name(slot)))
    }

    /// Says which recorded request `asked` is most like. It has a `kind` if it is one too many.
    fn nearest(&self, asked: &ReplayRequest, kind: Option<usize>) -> String {
        if let Some(&last) = kind.and_then(|kind| self.script.kinds[kind].last()) {
            return format!("the nearest is {}, which has been made already", self.name(last));
        }
        let args = json::compact(&asked.args);
        let likeness = |&slot: &usize| {
            let Exchange { family, method, args: recorded, .. } = &self.script.slots[slot].exchange;
            let shared = args.bytes().zip(recorded.get().bytes()).take_while(|(a, b)| a == b);
            let is_called_alike = (*method == asked.method, *family == asked.family);
            (is_called_alike, !self.is_served[slot], shared.count(), std::cmp::Reverse(slot))
        };
        let own = (0..self.is_served.len()).filter(|&slot| !self.is_foreign(slot));
        let Some(slot) = own.max_by_key(likeness) else { return "it has no request".into() };
        let recorded = &self.script.slots[slot].exchange;
        let differs = difference("args", &recorded.args, &asked.args);
        let differs = differs.filter(|_| recorded.method == asked.method);
        format!(
            "the nearest is {}{}",
            self.name(slot),
            differs.map_or(String::new(), |it| format!(": {it}"))
        )
    }

    fn name(&self, slot: usize) -> String {
        let Slot { exchange: Exchange { family, method, args, .. }, place, .. } =
            &self.script.slots[slot];
        format!("{place}, {}", describe(family, method, args))
    }

    fn diverge(&mut self, why: String, unmatched: Option<ReplayRequest>) -> Divergence {
        self.first_divergence.get_or_insert_with(|| (Divergence(why.clone()), unmatched));
        Divergence(why)
    }
}

fn describe(family: &str, method: &str, args: &RawValue) -> String {
    format!("{}.{} {}", family.escape_debug(), method.escape_debug(), json::excerpt(args))
}
