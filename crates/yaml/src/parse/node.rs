//! The tree of a YAML file. Its scalars are kept as typed, and know their lines.

use std::cell::OnceCell;
use std::rc::Rc;

use serde_json::{Number, Value as Json};
use serde_yaml::Value as Yaml;

/// A value, with aliases and merges resolved.
#[derive(Clone, Default)]
pub struct Node {
    /// Where it starts, or where its key does.
    pub line: Option<usize>,
    pub content: Content,
    /// A scalar's text with its variables expanded, once that has been asked for. It holds `None`
    /// if that failed and has been reported.
    pub expanded: OnceCell<Option<String>>,
}

impl Node {
    /// The tree of a JSON value, which has no lines.
    pub fn of_json(json: &Json) -> Self {
        let content = match json {
            Json::Null => Content::Null("null".into()),
            Json::String(text) => Content::Text { text: text.clone(), is_plain: false },
            Json::Bool(_) | Json::Number(_) => {
                Content::Text { text: json.to_string(), is_plain: true }
            }
            Json::Array(items) => Content::List(items.iter().map(Self::of_json).collect()),
            Json::Object(members) => Content::Map(
                members.iter().map(|(key, value)| (key.clone(), Self::of_json(value))).collect(),
            ),
        };
        Self { content, ..Self::default() }
    }
}

/// Lists and mappings are shared with their aliases.
#[derive(Clone)]
pub enum Content {
    /// Nothing, `null` or `~`, as typed.
    Null(String),
    /// Only a plain scalar, which has no quotes, can be a boolean or a number.
    Text {
        text: String,
        is_plain: bool,
    },
    List(Rc<[Node]>),
    Map(Rc<[(String, Node)]>),
}

impl Default for Content {
    fn default() -> Self {
        Self::Null(String::new())
    }
}

/// The boolean or number that YAML takes a plain scalar for, if JSON can hold it. A whole number
/// too large for 64 bits is left as text, so that it loses no digit.
pub fn typed(text: &str) -> Option<Json> {
    // Other text is neither, and must not be parsed as a document.
    text.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c)).then_some(())?;
    match serde_yaml::from_str(text).ok()? {
        Yaml::Bool(flag) => Some(flag.into()),
        Yaml::Number(number) if number.is_f64() => {
            let number = Number::from_f64(number.as_f64()?)?;
            text.contains(['.', 'e', 'E']).then_some(number.into())
        }
        Yaml::Number(number) => serde_json::to_value(number).ok(),
        _ => None,
    }
}
