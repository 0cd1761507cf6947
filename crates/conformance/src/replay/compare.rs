//! Where two JSON values differ.

use lf_base::json::{self, Object};
use lf_protocol::slots::same_json;
use serde::Deserialize;
use serde_json::value::RawValue;

/// Each level is parsed again, so a path is followed only this deep.
const MAX_PATH_DEPTH: usize = 64;

/// Describes the first place below `root` at which the two values differ, if they do.
pub fn difference(root: &str, recorded: &RawValue, given: &RawValue) -> Option<String> {
    if same_json(recorded, given) {
        return None;
    }
    let mut path = root.to_owned();
    let mut pair = [recorded, given].map(|value| Some(value.to_owned()));
    for _ in 0..MAX_PATH_DEPTH {
        let [Some(recorded), Some(given)] = &pair else { break };
        let Some((step, parts)) = differing_part(recorded, given) else { break };
        (path, pair) = (path + &step, parts);
    }
    let [recorded, given] =
        pair.map(|part| part.map_or("nothing".into(), |value| json::excerpt(&value)));
    Some(format!("at {path} the recording has {recorded}, and the replay {given}"))
}

type Parts = [Option<Box<RawValue>>; 2];

fn differing_part(a: &RawValue, b: &RawValue) -> Option<(String, Parts)> {
    let differ = |step: String, parts: [Option<&RawValue>; 2]| match parts {
        [Some(a), Some(b)] if same_json(a, b) => None,
        _ => Some((step, parts.map(|part| part.map(ToOwned::to_owned)))),
    };
    if let [Ok(a), Ok(b)] = [a, b].map(Object::deserialize) {
        let mut keys = a.iter().chain(b.iter()).map(|(key, _)| key);
        return keys
            .find_map(|key| differ(format!(".{}", key.escape_debug()), [a.get(key), b.get(key)]));
    }
    let [Ok(a), Ok(b)] = [a, b].map(Vec::<&RawValue>::deserialize) else { return None };
    (0..a.len().max(b.len()))
        .find_map(|at| differ(format!("[{at}]"), [a.get(at).copied(), b.get(at).copied()]))
}
