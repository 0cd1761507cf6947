//! Names the events in a delivery, so that reading it again doubles none. Free of I/O.
//!
//! A mended module may find more events than before, in another order, or with other payloads. So
//! an event is compared with those of the earlier readings, and takes the name of the one it is.

use std::collections::{HashMap, VecDeque};

use lf_api::push::Event;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::inbox::Sightings;
use crate::listens::EventName;
use crate::queues::stored;

/// What all the readings of one delivery have found.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Reading {
    /// The checkpoint that the first reading was given, which a replay is given too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<RawValue>>,
    events: Vec<Seen>,
    #[serde(default, skip_serializing_if = "Sightings::is_empty")]
    pub arrivals: Sightings,
    /// How many arrivals the last reading found.
    #[serde(default)]
    pub arrival_count: usize,
}

#[derive(Clone, Deserialize, Serialize)]
struct Seen {
    digest: String,
    /// The event's `idempotencyKey` when it was first seen.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
    /// The event's `externalId`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    record: Option<String>,
}

/// The ways to tell that two events are the same, surest first. Each gives what must be equal in
/// the earlier event and the new one, or `None` for an event that it does not apply to.
const LIKENESSES: [(Likeness, Likeness); 4] = [
    (|old| Some(&old.digest), |new| Some(&new.digest)),
    (|old| old.key.as_deref(), |new| new.key.as_deref()),
    (|old| old.record.as_deref().filter(|_| old.key.is_none()), |new| new.record.as_deref()),
    (|old| (old.key.is_none() && old.record.is_none()).then_some(""), |_| Some("")),
];

type Likeness = fn(&Seen) -> Option<&str>;

impl Reading {
    pub fn new(checkpoint: Option<Box<RawValue>>) -> Self {
        Self { checkpoint, ..Self::default() }
    }

    /// Arrivals count as events.
    pub fn event_count(&self) -> usize {
        self.events.len() + self.arrival_count
    }

    /// Names each of the `events` that were read from the delivery `id`, and adds the new ones.
    pub fn name(&mut self, id: &str, events: &[Event<'_>]) -> Vec<EventName> {
        let found = Vec::from_iter(events.iter().map(|event| Seen {
            digest: stored::name_for([event.raw.get()]),
            key: event.head.idempotency_key.clone().filter(|key| !key.is_empty()),
            record: event.head.external_id.clone(),
        }));
        let earlier = self.match_up(&found);
        let name = |(seen, earlier): (Seen, Option<usize>)| {
            let place = earlier.unwrap_or(self.events.len());
            match self.events.get_mut(place) {
                Some(old) => old.digest = seen.digest,
                None => self.events.push(seen),
            }
            let name = self.events[place].key.clone().unwrap_or_else(|| format!("{id}/{place}"));
            EventName { name, is_known: earlier.is_some() }
        };
        found.into_iter().zip(earlier).map(name).collect()
    }

    /// For each event that was `found`, the place of the earlier event that it is. Events that are
    /// equally alike are paired in their order.
    fn match_up(&self, found: &[Seen]) -> Vec<Option<usize>> {
        let mut places = vec![None; found.len()];
        let mut is_taken = vec![false; self.events.len()];
        for (of_old, of_new) in LIKENESSES {
            let mut free = HashMap::<_, VecDeque<_>>::new();
            for (place, old) in self.events.iter().enumerate() {
                if let Some(likeness) = of_old(old).filter(|_| !is_taken[place]) {
                    free.entry(likeness).or_default().push_back(place);
                }
            }
            for (new, place) in found.iter().zip(&mut places).filter(|(_, place)| place.is_none()) {
                *place = of_new(new).and_then(|likeness| free.get_mut(likeness)?.pop_front());
                place.inspect(|&place| is_taken[place] = true);
            }
        }
        places
    }
}
