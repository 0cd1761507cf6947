//! The store's durable queues, on which a host keeps receipts, schedules and awaits.
//!
//! An item is *pending* until it is settled as *done* or *dead*. A pending item is *due*, or *held*
//! by a claim, or *waiting* for its time. All times are spans on the store's own clock, so the
//! hosts that share a store need not agree on the time.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{KvError, KvOp};
use crate::methods::Method;
use crate::wire::objects;
use crate::{CallError, Malformed};

/// The most items that one claim or list answers, or one settle names.
pub const MAX_ITEMS: u32 = 1000;
/// A claim or a list ends once its items' bodies hold this many bytes.
pub const PAGE_BYTES: usize = 8 << 20;
/// The most items that one move or sweep touches, so that neither holds up the store.
pub const MAX_SWEPT: u64 = 10_000;

objects! {
    /// One entry of a queue.
    pub struct Item {
        /// Its name, which no other item of any queue has.
        required id: String,
        /// Its place among all items: a later one has a greater number.
        required seq: u64,
        /// The queue that it is in.
        required queue: String,
        /// Whether it is settled.
        required state: ItemState,
        /// What was pushed. The store does not read it.
        required body: String,
        /// How often it has been claimed, this claim included.
        required attempts: u32,
        /// When it was pushed.
        #[serde(serialize_with = "super::instant::serialize")]
        required pushed_at: Timestamp,
        /// The key that wakes it.
        optional key: Option<String>,
        /// What the last settlement or move that had a note said of it.
        optional note: Option<String>,
    }

    /// `queue.commit`: changes that happen together or not at all.
    pub struct Commit {
        /// Items to add, in order. An item whose id is taken, in any state, is skipped.
        optional pushes: Vec<Push>,
        /// Keys to wake, after the pushes.
        optional wakes: Vec<Wake>,
        /// Values to replace.
        optional swaps: Vec<Swap>,
        /// Nothing happens if there are pushes, and this many items of all queues are pending or
        /// dead already.
        optional limit: Option<u64>,
    }

    /// An item to add. A pending item is due at once.
    pub struct Push {
        /// Its name.
        required id: String,
        /// Its queue.
        required queue: String,
        /// Its contents.
        required body: String,
        /// The key that wakes it.
        optional key: Option<String>,
        /// Pending, unless it only marks its id as taken.
        optional state: ItemState,
    }

    /// Makes a queue's pending items with this key due. An item that is held stays held, and is
    /// due at once if its claim is settled with [`Disposition::Wait`].
    pub struct Wake {
        /// The queue.
        required queue: String,
        /// The key.
        required key: String,
    }

    /// Writes a kv value, if the key still holds exactly the text that was read from it.
    pub struct Swap {
        /// Whose key it is.
        required install: String,
        /// The key.
        required key: String,
        /// The JSON text to write.
        required value: String,
        /// The JSON text that it must hold. Absent, it must be unset.
        optional expected: Option<String>,
    }

    /// `queue.claim`: holds the oldest due items. An item whose lease or wait is over is due.
    pub struct Claim {
        /// The queue.
        required queue: String,
        /// The most items.
        required max: u32,
        /// How long to hold them.
        required lease_ms: u64,
        /// Names this claim. The mark can settle an item, even after the lease, until the item is
        /// claimed again.
        required mark: u32,
    }

    /// The result of `queue.claim`.
    pub struct Claimed {
        /// Oldest first.
        required items: Vec<Item>,
        /// If no item was due: how long until one is. Absent if no item is pending.
        optional next_due_ms: Option<u64>,
    }

    /// `queue.settle`: ends or renews claims. It answers how many of the claims were still valid.
    pub struct Settle {
        /// The items' queue. An item of another queue is skipped.
        required queue: String,
        /// What becomes of each.
        required settlements: Vec<Settlement>,
    }

    /// What becomes of a claimed item.
    pub struct Settlement {
        /// The item.
        required id: String,
        /// The claim's mark.
        required mark: u32,
        /// What becomes of it.
        required fate: Disposition,
        /// Replaces its note.
        optional note: Option<String>,
    }

    /// `queue.move`: changes the state of items, claimed or not, and answers how many. Their claims
    /// end. An item that is made pending is due at once, and its attempts count from 0 again.
    pub struct Move {
        /// Their queue.
        required queue: String,
        /// Only items in this state.
        required from: ItemState,
        /// Their new state.
        required to: ItemState,
        /// Only this item. Absent, the oldest [`MAX_SWEPT`].
        optional id: Option<String>,
        /// Replaces their notes.
        optional note: Option<String>,
    }

    /// `queue.list`: reads items, oldest first unless it says `newest`.
    pub struct ListItems {
        /// The most items.
        required max: u32,
        /// Only this item.
        optional id: Option<String>,
        /// Only this queue's.
        optional queue: Option<String>,
        /// Only those of the queues whose names start with this.
        optional prefix: Option<String>,
        /// Only those in this state.
        optional state: Option<ItemState>,
        /// Only pending items that have this key.
        optional key: Option<String>,
        /// Only those whose `seq` is greater.
        optional after: u64,
        /// Newest first.
        optional newest: bool,
    }

    /// `queue.count`: the size of every queue that has an item, in order of name. Its cost does not
    /// grow with the number of items.
    pub struct Count {}

    /// How many items a queue has.
    pub struct QueueSize {
        /// The queue.
        required queue: String,
        /// Due, held or waiting.
        required pending: u64,
        /// Given up on.
        required dead: u64,
        /// Done, and not yet swept.
        required done: u64,
    }

    /// `queue.sweep`: deletes up to [`MAX_SWEPT`] items that are done, and no others.
    pub struct Sweep {
        /// Only those that have been done for this long.
        required age_ms: u64,
    }

    /// The result of `queue.sweep`.
    pub struct Swept {
        /// How many were deleted.
        required deleted: u64,
        /// How long until the oldest done item that is left has that age, if one is left.
        optional next_ms: Option<u64>,
    }

    /// `queue.watch`, which only a store that hosts share has: waits for a change by any host.
    pub struct Watch {
        /// How long to wait if nothing has changed.
        required wait_ms: u64,
        /// The `next` of the last answer.
        optional after: Option<String>,
    }

    /// The result of `queue.watch`.
    pub struct QueueChanges {
        /// The `after` of the next watch.
        required next: String,
        /// Queues in which an item was pushed, woken, made pending or set to wait.
        defaulted queues: Vec<String>,
        /// Items that have a key, and have stopped being pending.
        defaulted ended: Vec<String>,
        /// Whether anything else may have changed too, as it may before the first answer.
        defaulted missed: bool,
    }
}

impl Commit {
    /// Refuses a swap that `kv.set` would refuse.
    pub fn check(&self) -> Result<(), CallError> {
        self.swaps.iter().enumerate().try_for_each(|(index, swap)| {
            swap.check().map_err(|why| why.refusing(&format!("{}: swaps[{index}]", Self::NAME)))
        })
    }
}

impl Swap {
    fn check(&self) -> Result<(), KvError> {
        let value = RawValue::from_string(self.value.clone())
            .map_err(|_| Malformed::new("value", "expected JSON text"))?;
        KvOp::Set { key: self.key.clone(), value }.check()
    }
}

impl Settle {
    /// Refuses more than [`MAX_ITEMS`] settlements.
    pub fn check(&self) -> Result<(), CallError> {
        if self.settlements.len() <= MAX_ITEMS as usize {
            return Ok(());
        }
        let why = format!("settlements: expected at most {MAX_ITEMS}; send them in several calls");
        Err(KvError::TooLarge(why).refusing(Self::NAME))
    }
}

/// Whether an item is settled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ItemState {
    /// It is still to be dealt with.
    #[default]
    Pending,
    /// It has been dealt with, and may be swept.
    Done,
    /// It has been given up on, and is kept.
    Dead,
}

/// The result of `queue.commit`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Committed {
    /// Everything happened.
    Done {
        /// For each push, whether its id was free.
        added: Vec<bool>,
    },
    /// Nothing happened: a swap's key held something else.
    Conflict,
    /// Nothing happened: the limit has been reached.
    Full,
}

/// What becomes of a claimed item. All but [`Hold`](Self::Hold) end the claim.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Disposition {
    /// It is done.
    #[default]
    Done,
    /// It is dead.
    Dead,
    /// It stays pending, and is due after a time or when it is woken.
    Wait {
        /// The delay, in milliseconds.
        ms: u64,
        /// Replaces its key.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<String>,
    },
    /// The claim goes on.
    Hold {
        /// Its new lease, from now.
        ms: u64,
    },
}

crate::methods::methods! {
    "queue.commit": Commit => Committed,
    "queue.claim": Claim => Claimed,
    "queue.settle": Settle => u64,
    "queue.move": Move => u64,
    "queue.list": ListItems => Vec<Item>,
    "queue.count": Count => Vec<QueueSize>,
    "queue.sweep": Sweep => Swept,
    "queue.watch": Watch => QueueChanges,
}
