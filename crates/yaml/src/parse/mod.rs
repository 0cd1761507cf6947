//! YAML text to a tree whose scalars are kept as typed and know their lines.
//!
//! `serde_yaml` gives a scalar's source text only to a caller that already knows a scalar comes
//! next, and gives a line only in an error. So the text is read twice: [`shape`] learns the
//! structure and enforces the limits, and the pass here follows it, asking for each scalar's text.

mod brackets;
mod flaw;
mod shape;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::Value as Json;

pub use self::flaw::Flaw;
use self::flaw::too_deep;
use self::shape::Shape;

/// A value, with aliases and merges resolved.
#[derive(Default)]
pub struct Node {
    /// Where it starts, or where its key does.
    pub line: Option<usize>,
    pub content: Content,
    /// What YAML makes of a scalar that is not text to it.
    typed: Option<Json>,
}

impl Node {
    /// A whole number too large for 64 bits stays text, so that it loses no digit.
    pub fn json(&self) -> Json {
        match &self.content {
            Content::Null(_) => Json::Null,
            Content::Text(text) => {
                let is_too_large = |typed: &Json| {
                    typed.is_number()
                        && !typed.is_i64()
                        && !typed.is_u64()
                        && !text.contains(['.', 'e', 'E'])
                };
                self.typed
                    .clone()
                    .filter(|typed| !is_too_large(typed))
                    .unwrap_or_else(|| text[..].into())
            }
            Content::List(items) => items.iter().map(Self::json).collect(),
            Content::Map(entries) => entries.iter().map(|(key, node)| (key, node.json())).collect(),
        }
    }
}

pub enum Content {
    /// Nothing, `null` or `~`, as typed.
    Null(String),
    Text(String),
    List(Vec<Node>),
    Map(Vec<(String, Node)>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Null(String::new())
    }
}

/// The tree and the flaws that it survives, or the one flaw that leaves no tree.
pub fn parse(text: &str) -> Result<(Node, Vec<Flaw>), Flaw> {
    if let Some(line) = brackets::runaway_line(text) {
        return Err(Flaw { line: Some(line), key: None, message: too_deep() });
    }
    let shape = shape::of(text).map_err(|flaw| pasted(text).unwrap_or(flaw))?;
    if matches!(shape, Shape::Null) {
        return Ok((Node::default(), Vec::new()));
    }
    let mut notes = Notes::default();
    let root = Guided { shape: &shape, notes: &mut notes }
        .deserialize(serde_yaml::Deserializer::from_str(text))?;
    Ok((root, notes.flaws.into_values().collect()))
}

/// The key path of the entry `key` in the mapping at `parent`.
pub fn key_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// What a copy from a web page or a chat has left in text that does not parse. The parser's own
/// message for these points at some other place, and they are hard to see.
fn pasted(text: &str) -> Option<Flaw> {
    text.lines().zip(1..).find_map(|(line, number)| {
        let message = if line.starts_with("```") {
            "invalid YAML: this is a Markdown code fence; remove it"
        } else if line.trim_start_matches(' ').starts_with('\u{a0}') || line.contains(":\u{a0}") {
            "invalid YAML: this line has a no-break space; type a plain space in its place"
        } else {
            return None;
        };
        Some(Flaw { line: Some(number), key: None, message: message.into() })
    })
}

#[derive(Default)]
struct Notes {
    /// The keys that lead to the value being read.
    path: Vec<String>,
    /// By line and key, so that a flaw in an anchor is reported once however often it is used.
    flaws: BTreeMap<(Option<usize>, String), Flaw>,
}

impl Notes {
    fn flaw(&mut self, line: Option<usize>, key: &str, message: String) {
        self.flaws.entry((line, key.to_owned())).or_insert_with(|| {
            let key = Some(key_path(&self.path.join("."), key));
            Flaw { line, key, message }
        });
    }
}

/// Reads a value whose shape is known.
struct Guided<'a> {
    shape: &'a Shape,
    notes: &'a mut Notes,
}

impl<'de> DeserializeSeed<'de> for Guided<'_> {
    type Value = Node;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Node, D::Error> {
        let (content, typed): (fn(String) -> Content, _) = match self.shape {
            Shape::Null => (Content::Null, None),
            Shape::Scalar(typed) => (Content::Text, typed.clone()),
            Shape::Nested(_) => return deserializer.deserialize_any(self),
        };
        let (text, line) = Scalar.deserialize(deserializer)?;
        Ok(Node { line, content: content(text), typed })
    }
}

impl<'de> Visitor<'de> for Guided<'_> {
    type Value = Node;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Node, A::Error> {
        let mut items = Vec::new();
        for shape in self.shape.children() {
            items.extend(list.next_element_seed(Guided { shape, notes: self.notes })?);
        }
        Ok(Node {
            line: items.first().and_then(|item| item.line),
            content: Content::List(items),
            typed: None,
        })
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Node, A::Error> {
        let mut entries = Vec::new();
        let mut lines = HashMap::new();
        for shape in self.shape.children() {
            let Some((key, line)) = map.next_key_seed(Scalar)? else { break };
            self.notes.path.push(key.clone());
            let value = map.next_value_seed(Guided { shape, notes: self.notes })?;
            self.notes.path.pop();
            if let Some(first) = lines.get(&key) {
                let message = format!("duplicate key, first on line {first}; keep one");
                self.notes.flaw(line, &key, message);
            } else {
                lines.insert(key.clone(), line.unwrap_or(1));
                entries.push((key, Node { line, ..value }));
            }
        }
        let line = entries.first().and_then(|(_, value)| value.line);
        merge(&mut entries, self.notes);
        Ok(Node { line, content: Content::Map(entries), typed: None })
    }
}

/// Resolves `<<`: a mapping's own keys win, then those of earlier sources.
fn merge(entries: &mut Vec<(String, Node)>, notes: &mut Notes) {
    let Some(index) = entries.iter().position(|(key, _)| key == "<<") else { return };
    let (key, node) = entries.remove(index);
    let line = node.line;
    let sources = match node.content {
        Content::List(sources) => sources,
        _ => vec![node],
    };
    let mut seen: HashSet<_> = entries.iter().map(|(key, _)| key.clone()).collect();
    for source in sources {
        match source.content {
            Content::Map(more) => {
                entries.extend(more.into_iter().filter(|(key, _)| seen.insert(key.clone())));
            }
            Content::Null(_) => {}
            _ => notes.flaw(line, &key, "only mappings can be merged".into()),
        }
    }
}

/// Reads a scalar's source text and line.
struct Scalar;

impl<'de> DeserializeSeed<'de> for Scalar {
    type Value = (String, Option<usize>);

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        let mut text = None;
        let said = deserializer.deserialize_str(Capture(&mut text)).err();
        let said = said.map(|error| error.to_string()).unwrap_or_default();
        let text = text.ok_or_else(|| de::Error::custom(&said))?;
        // The error ends "… at line 3 column 7", except at the very start of the text.
        let place = said.rsplit_once(Capture::MARK).map(|(_, place)| place).unwrap_or_default();
        let line = place.split_whitespace().find_map(|word| word.parse().ok());
        Ok((text, line.or(Some(1))))
    }
}

/// Keeps the text and then fails, so that the deserializer says where it is. The scalar has been
/// consumed by then, and reading goes on.
struct Capture<'a>(&'a mut Option<String>);

impl Capture<'_> {
    const MARK: &'static str = "captured";
}

impl Visitor<'_> for Capture<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a scalar")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<(), E> {
        *self.0 = Some(text.to_owned());
        Err(E::custom(Self::MARK))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn valid_yaml_is_never_called_invalid(
            text in r#"(a|b|1|é|: |:|- |\? |\n|\n  | |,|\[|\]|\{|\}|&a |\*a|<<: |'|"|#|!!str |~|\||---\n){0,12}"#
        ) {
            let invalid = super::parse(&text).is_err_and(|flaw| flaw.message.starts_with("invalid YAML"));
            prop_assert!(!invalid || serde_yaml::from_str::<serde_yaml::Value>(&text).is_err());
        }
    }
}
