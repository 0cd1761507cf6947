//! Builds a tree from the parser's events, within limits on depth and on expanded size.
//!
//! The events come from `granit-parser`, because `serde_yaml` gives no positions and confuses
//! anchors that share a name. `serde_yaml` says what type a scalar has.

mod flaw;
mod node;

use std::collections::{HashMap, HashSet};

use granit_parser::{Event, Options, Parser, ScalarStyle, StrInput, Tag};

pub use self::flaw::Flaw;
use self::flaw::MAX_DEPTH;
pub use self::node::{Content, Node, typed};

/// What a document may come to once its aliases are expanded: its text, plus a charge per value.
const MAX_EXPANDED_BYTES: usize = 4 << 20;
const BYTES_PER_VALUE: usize = 32;
/// Keys are repeated in the path of everything below them.
const MAX_KEY_BYTES: usize = 256;
const TAG_ADVICE: &str = "YAML tags are not supported; write `${NAME}` for a variable, put an \
                          included file's text in place, and quote text that starts with `!`";

/// The tree and the flaws that it survives, or the one flaw that leaves no tree.
pub fn parse(text: &str) -> Result<(Node, Vec<Flaw>), Flaw> {
    let mut options = Options::default();
    // The parser reads ahead of its events, so it needs the limit too.
    options.flow_nesting_limit = MAX_DEPTH;
    let mut builder = Builder {
        text,
        parser: Parser::new_from_str_with_options(text, options),
        anchors: HashMap::new(),
        size: 0,
        path: Vec::new(),
        flaws: Vec::new(),
    };
    let mut root = None;
    loop {
        match builder.next()? {
            (Event::StreamEnd { .. }, _) => return Ok((root.unwrap_or_default(), builder.flaws)),
            (Event::DocumentStart { .. }, line) if root.is_some() => {
                let message = "holds several YAML documents; remove the `---` between them";
                return Err(Flaw::new(line, message));
            }
            (Event::DocumentStart { .. }, _) => root = builder.node(0)?.map(|(node, _)| node),
            _ => {}
        }
    }
}

/// The key path of the entry `key` in the mapping at `parent`.
pub fn key_path(parent: &str, key: &str) -> String {
    if parent.is_empty() { key.to_owned() } else { format!("{parent}.{key}") }
}

/// How many levels of lists and mappings a value has.
type Height = usize;

struct Anchored {
    content: Content,
    height: Height,
    size: usize,
}

struct Builder<'a> {
    text: &'a str,
    parser: Parser<'a, StrInput<'a>>,
    /// By the parser's id, which is new each time that a name is defined.
    anchors: HashMap<usize, Anchored>,
    /// The size so far, with aliases expanded.
    size: usize,
    /// The keys that lead to the value being read.
    path: Vec<String>,
    flaws: Vec<Flaw>,
}

impl<'a> Builder<'a> {
    fn next(&mut self) -> Result<(Event<'a>, usize), Flaw> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => Ok((event, span.start.line())),
            Some(Err(error)) => Err(Flaw::of_syntax(&error, self.text)),
            None => Err(Flaw::new(1, "invalid YAML: it ends too soon")),
        }
    }

    /// The next value, or `None` at the end of the list or mapping that is being read.
    fn node(&mut self, depth: usize) -> Result<Option<(Node, Height)>, Flaw> {
        let (event, line) = self.next()?;
        let size_before = self.size;
        let tag = event.tag().map(core_tag).transpose();
        let tag = tag.map_err(|()| Flaw::new(line, TAG_ADVICE))?;
        let (content, height) = match &event {
            Event::Alias { anchor_id, .. } => self.alias(*anchor_id, depth, line)?,
            Event::Scalar { value, style, .. } => {
                let is_plain = matches!(style, ScalarStyle::Plain { .. });
                let value: &str = if style.is_omitted() { "" } else { value };
                if style.is_omitted() && event.anchor_id().is_some() {
                    let message = "this anchor has no value; quote text that starts with `&`";
                    return Err(Flaw::new(line, message));
                }
                self.grow(BYTES_PER_VALUE + value.len(), line)?;
                let unfit =
                    || Flaw::new(line, "the value does not fit its `!!` tag; remove the tag");
                (scalar(value, is_plain, tag).ok_or_else(unfit)?, 0)
            }
            Event::SequenceStart { .. } | Event::MappingStart { .. } if depth == MAX_DEPTH => {
                return Err(Flaw::too_deep(line));
            }
            Event::SequenceStart { .. } => self.list(depth, line)?,
            Event::MappingStart { .. } => self.mapping(depth, line)?,
            _ => return Ok(None),
        };
        if let Some(id) = event.anchor_id() {
            let size = self.size - size_before;
            self.anchors.insert(id, Anchored { content: content.clone(), height, size });
        }
        Ok(Some((Node { line: Some(line), content, ..Node::default() }, height)))
    }

    fn alias(&mut self, id: usize, depth: usize, line: usize) -> Result<(Content, Height), Flaw> {
        // An anchor is missing only while its own value is being read, which makes that endless.
        let anchored = self.anchors.get(&id).filter(|found| depth + found.height <= MAX_DEPTH);
        let Anchored { content, height, size } = anchored.ok_or_else(|| Flaw::too_deep(line))?;
        let (aliased, size) = ((content.clone(), *height), *size);
        self.grow(size, line).map(|()| aliased)
    }

    fn list(&mut self, depth: usize, line: usize) -> Result<(Content, Height), Flaw> {
        self.grow(BYTES_PER_VALUE, line)?;
        let (mut items, mut tallest) = (Vec::new(), 0);
        while let Some((item, height)) = self.node(depth + 1)? {
            items.push(item);
            tallest = tallest.max(height);
        }
        Ok((Content::List(items.into()), tallest + 1))
    }

    fn mapping(&mut self, depth: usize, line: usize) -> Result<(Content, Height), Flaw> {
        self.grow(BYTES_PER_VALUE, line)?;
        let (mut entries, mut tallest) = (Vec::new(), 0);
        let mut lines = HashMap::new();
        while let Some((key, line)) = self.key(depth + 1)? {
            self.path.push(key.clone());
            let (value, height) = self.node(depth + 1)?.unwrap_or_default();
            self.path.pop();
            tallest = tallest.max(height);
            if let Some(first) = lines.get(&key) {
                self.flaw(line, &key, format!("duplicate key, first on line {first}; keep one"));
            } else {
                lines.insert(key.clone(), line);
                entries.push((key, Node { line: Some(line), ..value }));
            }
        }
        self.merge(&mut entries);
        Ok((Content::Map(entries.into()), tallest + 1))
    }

    fn key(&mut self, depth: usize) -> Result<Option<(String, usize)>, Flaw> {
        let Some((node, _)) = self.node(depth)? else { return Ok(None) };
        let line = node.line.unwrap_or(1);
        let (Content::Null(key) | Content::Text { text: key, .. }) = node.content else {
            let message = "a key must be text; quote a value that starts with `{` or `[`";
            return Err(Flaw::new(line, message));
        };
        if key.len() > MAX_KEY_BYTES {
            return Err(Flaw::new(line, format!("a key is longer than {MAX_KEY_BYTES} bytes")));
        }
        Ok(Some((key, line)))
    }

    /// Resolves `<<`: a mapping's own keys win, then those of earlier sources.
    fn merge(&mut self, entries: &mut Vec<(String, Node)>) {
        let Some(index) = entries.iter().position(|(key, _)| key == "<<") else { return };
        let (key, node) = entries.remove(index);
        let sources = match &node.content {
            Content::List(sources) => sources,
            _ => std::slice::from_ref(&node),
        };
        let mut seen: HashSet<_> = entries.iter().map(|(key, _)| key.clone()).collect();
        for source in sources {
            match &source.content {
                Content::Map(more) => {
                    entries
                        .extend(more.iter().filter(|(key, _)| seen.insert(key.clone())).cloned());
                }
                Content::Null(_) => {}
                _ => {
                    let message = "only mappings can be merged".into();
                    return self.flaw(node.line.unwrap_or(1), &key, message);
                }
            }
        }
    }

    fn grow(&mut self, bytes: usize, line: usize) -> Result<(), Flaw> {
        self.size += bytes;
        let message = "too large: with aliases expanded, its values pass the limit of 4 MiB";
        if self.size > MAX_EXPANDED_BYTES { Err(Flaw::new(line, message)) } else { Ok(()) }
    }

    fn flaw(&mut self, line: usize, key: &str, message: String) {
        self.flaws.push(Flaw { line, key: Some(key_path(&self.path.join("."), key)), message });
    }
}

/// The name of one of YAML's own tags that leaves a value as it is written.
fn core_tag(tag: &Tag) -> Result<&str, ()> {
    let is_known = matches!(tag.suffix(), "merge" | "timestamp") && tag.original_handle() == "!!";
    tag.core_suffix().or(is_known.then(|| tag.suffix())).ok_or(())
}

/// Returns `None` if the text does not fit its tag.
fn scalar(text: &str, is_plain: bool, tag: Option<&str>) -> Option<Content> {
    let is_null = matches!(text, "" | "~" | "null" | "Null" | "NULL");
    let is_plain = match tag {
        None => is_plain,
        Some("null") => is_null.then_some(true)?,
        Some("bool") => typed(text)?.is_boolean().then_some(true)?,
        Some("int" | "float") => typed(text)?.is_number().then_some(true)?,
        Some(_) => false,
    };
    let text = text.to_owned();
    Some(if is_plain && is_null { Content::Null(text) } else { Content::Text { text, is_plain } })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    proptest! {
        #![proptest_config(Config { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_text_gives_a_tree_or_a_flaw_with_its_line(
            text in r#"(a|b|1|é|: |:|- |\? |\n|\n  | |,|\[|\]|\{|\}|&a |\*a|<<: |'|"|#|!!str |~|\||---\n){0,12}"#
        ) {
            if let Err(flaw) = super::parse(&text) {
                prop_assert!((1..=text.lines().count() + 1).contains(&flaw.line));
            }
        }
    }
}
