//! Makes JSON that the reference calls right or wrong, for the real validation to judge.

use serde_json::{Value, json};

use super::model::{Body, Key, Protocol, Required, Type};

pub struct Sample {
    pub value: Value,
    pub is_valid: bool,
    /// The keys that lead to what this sample tries, as in `.position.identity`.
    pub path: String,
}

fn sample(value: Value, is_valid: bool) -> Sample {
    Sample { value, is_valid, path: String::new() }
}

/// Samples that try every key and word of a type. The first is valid.
pub fn samples(protocol: &Protocol, of: &Type) -> Vec<Sample> {
    let scalar = |right, wrong| vec![sample(right, true), sample(wrong, false)];
    let wrapped = |of, wrap: fn(Value) -> Value| {
        let inner = samples(protocol, of).into_iter();
        let all = inner.map(|inner| Sample { value: wrap(inner.value), ..inner });
        all.chain([sample(json!("?"), false)]).collect()
    };
    match of {
        Type::Any => vec![sample(json!("?"), true), sample(json!([1]), true)],
        Type::Null => scalar(Value::Null, json!("?")),
        Type::Boolean => scalar(json!(false), json!("?")),
        // These values also pass as a duration, and as the status of a reply or a refusal.
        Type::String => scalar(json!("1s"), json!(1)),
        Type::Integer => scalar(json!(404), json!(404.5)),
        Type::Number => scalar(json!(1.5), json!("?")),
        Type::Array(items) => wrapped(items, |item| json!([item])),
        Type::Map(values) => wrapped(values, |value| json!({ "key": value })),
        Type::Nullable(of) => {
            samples(protocol, of).into_iter().chain([sample(Value::Null, true)]).collect()
        }
        Type::Named(name) => of_body(protocol, &protocol.definition(name).body),
    }
}

fn of_body(protocol: &Protocol, body: &Body) -> Vec<Sample> {
    match body {
        Body::Object(keys) => of_object(protocol, json!({}), keys),
        Body::Alias(of) => samples(protocol, of),
        Body::Words(variants) => {
            let words = variants.iter().filter_map(|variant| variant.word.as_ref());
            let other = sample(json!("?"), variants.iter().any(|variant| variant.word.is_none()));
            words.map(|word| sample(json!(word), true)).chain([other]).collect()
        }
        Body::Tagged(tag, variants) => variants
            .iter()
            .flat_map(|variant| of_object(protocol, json!({ tag: variant.word }), &variant.keys))
            .chain([sample(json!({ tag: "?" }), false)])
            .collect(),
        Body::Either(variants) => variants
            .iter()
            .flat_map(|variant| &variant.holds)
            .flat_map(|of| samples(protocol, of))
            .collect(),
    }
}

/// The least that the object must have, and then that with each key changed or left out.
fn of_object(protocol: &Protocol, mut least: Value, keys: &[Key]) -> Vec<Sample> {
    let named = || keys.iter().filter_map(|key| Some((key.name.as_ref()?, key)));
    for (name, key) in named().filter(|(_, key)| key.required != Required::No) {
        least[name] = samples(protocol, &key.of).swap_remove(0).value;
    }
    let mut all = vec![sample(least.clone(), true), sample(json!("?"), false)];
    for (name, key) in named() {
        let mut changes = samples(protocol, &key.of);
        if key.required == Required::No {
            changes.push(sample(Value::Null, true));
        }
        for change in changes {
            let mut value = least.clone();
            value[name] = change.value;
            all.push(Sample { value, path: format!(".{name}{}", change.path), ..change });
        }
        if key.required == Required::Yes {
            let mut value = least.clone();
            value.as_object_mut().unwrap().remove(name);
            all.push(Sample { value, is_valid: false, path: format!(".{name}") });
        }
    }
    all
}
