//! The store's queues against a list in memory, over seeded runs of every operation.
//!
//! Each duration is 0 or endless, so no answer depends on how long a step takes.

use std::collections::BTreeMap;

use lf_protocol::slots::Store;
use lf_protocol::slots::queue::ItemState::{Dead, Done, Pending};
use lf_protocol::slots::queue::*;
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::store::{in_process, over_a_socket};
use super::{Served, wait};
use crate::harness::Project;
use crate::harness::postgres::Schema;

both_ways!(every_answer_is_the_models);

#[test]
#[ignore = "needs PostgreSQL"]
fn every_answer_of_postgres_is_the_models() {
    let (schema, folder) = (Schema::new(), Project::in_folder("empty"));
    let mut store = Served::start(&folder, "@lf/postgres-store", "a");
    store.settings.extend(
        [("url", &schema.url), ("schema", &schema.name)]
            .map(|(key, value)| (key.into(), (&**value).into())),
    );
    every_answer_is_the_models(&store);
}

const QUEUES: &[&str] = &["a", "a", "a", "a%", "ab", "b"];
const STATES: &[ItemState] = &[Pending, Pending, Done, Dead];

fn every_answer_is_the_models(store: &dyn Store) {
    let mut run =
        Run { store, random: Random(StdRng::seed_from_u64(1)), rows: vec![], last_seq: 0 };
    for _ in 0..1500 {
        match run.random.0.random_range(0..16) {
            0..4 => run.commit(),
            4..7 => run.claim(),
            7..11 => run.settle(),
            11 => run.move_items(),
            12 => run.sweep(),
            _ => run.list(),
        }
        run.count();
    }
}

struct Random(StdRng);

impl Random {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.0.random_range(0..choices.len())]
    }

    fn word(&mut self, choices: u32) -> String {
        self.0.random_range(0..choices).to_string()
    }

    fn span(&mut self) -> u64 {
        self.pick(&[0, u64::MAX, u64::MAX])
    }

    fn maybe<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> Option<T> {
        self.0.random_bool(0.4).then(|| make(self))
    }

    fn some<T>(&mut self, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.0.random_range(0..4)).map(|_| make(self)).collect()
    }
}

#[derive(Default)]
struct Row {
    item: Item,
    due: bool,
    mark: Option<u32>,
    woken: bool,
}

struct Run<'a> {
    store: &'a dyn Store,
    random: Random,
    /// Oldest first.
    rows: Vec<Row>,
    last_seq: u64,
}

impl Run<'_> {
    fn commit(&mut self) {
        let pushes = self.random.some(|random| Push {
            id: random.word(60),
            queue: random.pick(QUEUES).into(),
            body: random.word(1000),
            key: random.maybe(|random| random.word(2)),
            state: random.pick(&[Pending, Pending, Pending, Done, Dead]),
        });
        let wakes = self
            .random
            .some(|random| Wake { queue: random.pick(QUEUES).into(), key: random.word(3) });
        let waiting = self.rows.iter().filter(|row| row.item.state != Done).count() as u64;
        let limit = self.random.maybe(|random| random.pick(&[waiting, waiting + 1, u64::MAX]));
        let request = Commit { pushes, wakes, swaps: vec![], limit };
        let answer = wait(self.store.commit(request.clone())).unwrap();
        if limit == Some(waiting) && !request.pushes.is_empty() {
            return assert_eq!(answer, Committed::Full);
        }

        let added = request.pushes.into_iter().map(|push| self.add(push)).collect();
        assert_eq!(answer, Committed::Done { added });
        for row in &mut self.rows {
            let Item { queue, key, .. } = &row.item;
            if request
                .wakes
                .iter()
                .any(|wake| wake.queue == *queue && Some(&wake.key) == key.as_ref())
            {
                *if row.mark.is_some() { &mut row.woken } else { &mut row.due } = true;
            }
        }
    }

    fn add(&mut self, Push { id, queue, body, key, state }: Push) -> bool {
        if self.rows.iter().any(|row| row.item.id == id) {
            return false;
        }
        // The store chooses the number and the time.
        let find = ListItems { max: 1, id: Some(id.clone()), ..ListItems::default() };
        let Item { seq, pushed_at, .. } = wait(self.store.list(find)).unwrap()[0];
        assert!(seq > self.last_seq);
        self.last_seq = seq;
        let item = Item { id, seq, queue, state, body, attempts: 0, pushed_at, key, note: None };
        self.rows.push(Row { item, due: true, ..Row::default() });
        true
    }

    fn claim(&mut self) {
        let (queue, max) = (self.random.pick(QUEUES), self.random.pick(&[1, 2, 5]));
        let (lease_ms, mark) = (self.random.span(), self.random.pick(&[0, 1]));
        let answer =
            wait(self.store.claim(Claim { queue: queue.into(), max, lease_ms, mark })).unwrap();

        let is_pending = |row: &Row| row.item.queue == queue && row.item.state == Pending;
        let mut items = vec![];
        for row in self.rows.iter_mut().filter(|row| is_pending(row) && row.due).take(max as usize)
        {
            (row.due, row.mark, row.woken) = (lease_ms == 0, Some(mark), false);
            row.item.attempts += 1;
            items.push(row.item.clone());
        }
        assert_eq!(answer.items, items);
        assert_eq!(
            answer.next_due_ms.is_some(),
            items.is_empty() && self.rows.iter().any(is_pending)
        );
    }

    fn settle(&mut self) {
        let queue = self.random.pick(QUEUES);
        let claimed = self.rows.iter().filter(|row| row.mark.is_some());
        let ids: Vec<_> = claimed.map(|row| &*row.item.id).chain(["0", "unknown"]).collect();
        let settlements = self.random.some(|random| Settlement {
            id: random.pick(&ids).into(),
            mark: random.pick(&[0, 1]),
            fate: match random.0.random_range(0..6) {
                0 => Disposition::Done,
                1 => Disposition::Dead,
                2 => Disposition::Hold { ms: random.span() },
                _ => Disposition::Wait {
                    ms: random.span(),
                    key: random.maybe(|random| random.word(3)),
                },
            },
            note: random.maybe(|random| random.word(1000)),
        });
        let request = Settle { queue: queue.into(), settlements: settlements.clone() };

        let mut stood = 0;
        for Settlement { id, mark, fate, note } in settlements {
            let named = |row: &&mut Row| {
                row.item.id == id && row.item.queue == queue && row.mark == Some(mark)
            };
            let Some(row) = self.rows.iter_mut().find(named) else { continue };
            stood += 1;
            row.item.note = note.or(row.item.note.take());
            row.mark = None;
            match fate {
                Disposition::Done => row.item.state = Done,
                Disposition::Dead => row.item.state = Dead,
                Disposition::Hold { ms } => (row.due, row.mark) = (ms == 0, Some(mark)),
                Disposition::Wait { ms, key } => {
                    row.due = ms == 0 || row.woken;
                    row.item.key = key.or(row.item.key.take());
                }
            }
        }
        assert_eq!(wait(self.store.settle(request)).unwrap(), stood);
    }

    fn move_items(&mut self) {
        let (queue, from, to) =
            (self.random.pick(QUEUES), self.random.pick(STATES), self.random.pick(STATES));
        let (id, note) = (
            self.random.maybe(|random| random.word(60)),
            self.random.maybe(|random| random.word(1000)),
        );
        let mut moved = 0;
        for Row { item, due, mark, .. } in &mut self.rows {
            if item.queue == queue && item.state == from && id.iter().all(|id| *id == item.id) {
                (item.state, *due, *mark) = (to, true, None);
                item.attempts *= u32::from(to != Pending);
                item.note = note.clone().or(item.note.take());
                moved += 1;
            }
        }
        let request = Move { queue: queue.into(), from, to, id, note };
        assert_eq!(wait(self.store.move_items(request)).unwrap(), moved);
    }

    fn sweep(&mut self) {
        let age_ms = self.random.pick(&[0, 0, u64::MAX]);
        let answer = wait(self.store.sweep(Sweep { age_ms })).unwrap();
        let swept = self.rows.extract_if(.., |row| age_ms == 0 && row.item.state == Done);
        assert_eq!(answer.deleted, swept.count() as u64);
        assert_eq!(answer.next_ms.is_some(), self.rows.iter().any(|row| row.item.state == Done));
    }

    fn list(&mut self) {
        let request = ListItems {
            max: self.random.pick(&[0, 1, 3, 7, 100]),
            id: self.random.maybe(|random| random.maybe(|random| random.word(60))).flatten(),
            queue: self.random.maybe(|random| random.pick(QUEUES).into()),
            prefix: self.random.maybe(|random| random.pick(QUEUES).into()),
            state: self.random.maybe(|random| random.pick(STATES)),
            key: self.random.maybe(|random| random.maybe(|random| random.word(2))).flatten(),
            after: self.random.pick(&[0, 0, self.last_seq * 3 / 4, self.last_seq, u64::MAX]),
            newest: self.random.pick(&[false, true]),
        };
        let mut items: Vec<_> = self.rows.iter().map(|row| row.item.clone()).collect();
        items.retain(|item| {
            item.seq > request.after
                && request.id.iter().all(|id| *id == item.id)
                && request.queue.iter().all(|queue| *queue == item.queue)
                && request.prefix.iter().all(|prefix| item.queue.starts_with(prefix))
                && request.state.iter().all(|state| *state == item.state)
                && (request.key.is_none() || (item.key == request.key && item.state == Pending))
        });
        if request.newest {
            items.reverse();
        }
        items.truncate(request.max as usize);
        assert_eq!(wait(self.store.list(request.clone())).unwrap(), items, "{request:?}");
    }

    fn count(&self) {
        let mut sizes = BTreeMap::new();
        for Row { item: Item { queue, state, .. }, .. } in &self.rows {
            let empty = QueueSize { queue: queue.clone(), ..QueueSize::default() };
            let size = sizes.entry(queue).or_insert(empty);
            size.pending += u64::from(*state == Pending);
            size.done += u64::from(*state == Done);
            size.dead += u64::from(*state == Dead);
        }
        assert_eq!(wait(self.store.count()).unwrap(), Vec::from_iter(sizes.into_values()));
    }
}
