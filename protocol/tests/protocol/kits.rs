//! Holds the tables by which the Node and Python kits check params to the signatures.

use lf_protocol::signatures;
use serde_json::json;

use crate::assert_current;

/// Each kit is a package of its own, so each carries a copy.
const COPIES: [&str; 2] = ["kits/node/src/signatures.json", "kits/python/lf_kit/signatures.json"];

/// An object from each method's name to the shape of its params, a method to a line.
fn table() -> String {
    let lines =
        signatures().map(|method| format!("  {}: {}", json!(method.name), json!(method.params)));
    format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n"))
}

#[test]
fn kits_carry_the_current_signatures() {
    let table = table();
    for copy in COPIES {
        assert_current(copy, &table);
    }
}
