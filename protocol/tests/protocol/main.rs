//! The crate, through its public API.
#![cfg(test)]

mod address;
mod envelope;
mod examples;
mod kits;
mod manifest;
mod methods;
mod names;
mod properties;
mod reference;
mod slots;
mod validation;

use std::path::{Path, PathBuf};
use std::{env, fs};

use serde_json::value::RawValue;
use serde_json::{Value, json};

fn raw(text: &str) -> &RawValue {
    serde_json::from_str(text).unwrap()
}

fn value(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// Checks that a generated file of the repository holds `text`. `LF_UPDATE=1` writes it first.
fn assert_current(file: &str, text: &str) {
    let path = repository(file);
    let is_current = || fs::read_to_string(&path).is_ok_and(|old| old == text);
    // Writing a file that the binary carries would rebuild it, even if nothing has changed.
    if env::var_os("LF_UPDATE").is_some_and(|update| update == "1") && !is_current() {
        fs::write(&path, text).unwrap();
    }
    assert!(
        is_current(),
        "{file} is out of date; rewrite it with `LF_UPDATE=1 cargo test --workspace --test protocol`"
    );
}

/// Every value that differs from `original` in one place: a key left out, or a value replaced.
fn mutants(original: &Value) -> Vec<Value> {
    let mut all = vec![
        json!(null),
        json!(true),
        json!(-1),
        json!(0),
        json!(1.5),
        json!("?"),
        json!([]),
        json!({}),
    ];
    for (index, item) in original.as_array().into_iter().flatten().enumerate() {
        for mutant in mutants(item) {
            all.push(original.clone());
            all.last_mut().unwrap()[index] = mutant;
        }
    }
    for (key, item) in original.as_object().into_iter().flatten() {
        all.push(original.clone());
        all.last_mut().unwrap().as_object_mut().unwrap().remove(key);
        for mutant in mutants(item) {
            all.push(original.clone());
            all.last_mut().unwrap()[key] = mutant;
        }
    }
    all
}
