//! Holds the tables by which the Node and Python kits check values to the signatures.

use std::path::Path;
use std::{env, fs};

use lf_protocol::{ARRIVAL, EVENT, Shape, signatures};
use serde_json::json;

/// Each kit is a package of its own, so each carries a copy.
const KITS: [&str; 2] = ["kits/node/src", "kits/python/lf_kit"];

/// Each kit's `file` must be an object from names to shapes, one to a line.
fn assert_carried(file: &str, shapes: impl Iterator<Item = (&'static str, Shape)>) {
    let lines = shapes.map(|(name, shape)| format!("  {}: {}", json!(name), json!(shape)));
    let table = format!("{{\n{}\n}}\n", lines.collect::<Vec<_>>().join(",\n"));
    for kit in KITS {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(kit).join(file);
        if env::var_os("LF_UPDATE").is_some_and(|update| update == "1") {
            fs::write(&path, &table).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|text| text == table),
            "{kit}/{file} differs from the signatures; rewrite it with `LF_UPDATE=1 cargo test -p lf-protocol kits`"
        );
    }
}

#[test]
fn kits_carry_the_current_signatures() {
    assert_carried("signatures.json", signatures().map(|method| (method.name, method.params)));
}

#[test]
fn test_harnesses_carry_the_shapes_that_the_host_checks() {
    let results = signatures().map(|method| (method.name, method.result));
    let pushed = [("event", EVENT), ("arrival", ARRIVAL)];
    assert_carried("testing/outputs.json", pushed.into_iter().chain(results));
}
