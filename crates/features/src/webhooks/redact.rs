//! Removes named members from a body or a query. Every other byte stays as it was. Free of I/O.

use lf_base::json;
use lf_protocol::Tokens;
use serde_json::value::RawValue;

use super::body;

const MULTIPART: &str = "multipart/form-data";

/// The names of the members to remove.
#[derive(Clone, Copy)]
pub struct Redaction<'a>(pub &'a [String]);

impl Redaction<'_> {
    /// Returns `None` if the body has no such member. As for its module, JSON is JSON whatever type
    /// it claims.
    pub fn body(self, body: &[u8], content_type: Option<&str>) -> Option<Vec<u8>> {
        if let Some(kept) = self.json(body) {
            return (kept != body).then_some(kept);
        }
        let kept = if body::is_type(content_type, body::FORM) {
            self.form(json::without_bom(body))
        } else if body::is_type(content_type, MULTIPART) {
            self.multipart(body, parameter(content_type?, "boundary")?)
        } else {
            return None;
        };
        (kept != body).then_some(kept)
    }

    /// A form or a query. A field that holds JSON, as Slack's `payload` does, is searched too.
    pub fn form(self, form: &[u8]) -> Vec<u8> {
        let keep = |pair: &[u8]| {
            let Some((name, value)) = form_urlencoded::parse(pair).next() else {
                return Some(pair.to_vec());
            };
            if self.names_field(&name) {
                return None;
            }
            let Some(kept) = self.json(value.as_bytes()).filter(|kept| kept != value.as_bytes())
            else {
                return Some(pair.to_vec());
            };
            let name = pair.split(|&byte| byte == b'=').next().unwrap_or_default();
            let value = String::from_iter(form_urlencoded::byte_serialize(&kept));
            Some([name, b"=", value.as_bytes()].concat())
        };
        Vec::from_iter(form.split(|&byte| byte == b'&').filter_map(keep)).join(&b'&')
    }

    fn multipart(self, body: &[u8], boundary: &str) -> Vec<u8> {
        let (delimiter, mut kept) = (format!("\n--{boundary}"), Vec::new());
        let ends = memchr::memmem::find_iter(body, &delimiter).map(|at| at + 1);
        let mut start = 0;
        for end in ends.chain([body.len()]) {
            let part = &body[std::mem::replace(&mut start, end)..end];
            let head_size = memchr::memmem::find(part, b"\r\n\r\n").map_or(part.len(), |at| at + 4);
            let (head, value) = part.split_at(head_size);
            let text = String::from_utf8_lossy(head);
            let mut names = text.lines().filter_map(|line| {
                let (header, value) = line.split_once(':')?;
                header
                    .eq_ignore_ascii_case("content-disposition")
                    .then(|| parameter(value, "name"))?
            });
            if !names.any(|name| self.names_field(name)) {
                kept.extend_from_slice(head);
                kept.extend_from_slice(self.json(value).as_deref().unwrap_or(value));
            }
        }
        kept
    }

    /// A form spells a nested member as `user[token]`.
    fn names_field(self, field: &str) -> bool {
        field.split(['[', ']']).chain([field]).any(|part| self.0.iter().any(|name| name == part))
    }

    /// Returns `None` unless `text` is JSON, or several values in a row as in NDJSON.
    fn json(self, text: &[u8]) -> Option<Vec<u8>> {
        let values = serde_json::Deserializer::from_slice(json::without_bom(text));
        let offset = |token: &str| token.as_ptr().addr() - text.as_ptr().addr();
        let (mut kept, mut copied) = (Vec::with_capacity(text.len()), 0);
        for value in values.into_iter::<&RawValue>() {
            let (mut tokens, mut previous) = (Tokens::new(value.ok()?), "");
            while let Some(token) = tokens.next() {
                let key = std::mem::replace(&mut previous, token);
                if token != ":" || !self.names_key(key) {
                    continue;
                }
                kept.extend_from_slice(&text[copied..offset(key)]);
                let (last, next) = (skip_value(&mut tokens)?, tokens.next()?);
                copied = offset(last) + last.len();
                // One comma goes with the member: the one after it, or else the one before it.
                if next == "," {
                    copied = offset(next) + 1;
                } else if let Some(before) = kept.trim_ascii_end().strip_suffix(b",") {
                    kept.truncate(before.len());
                }
            }
        }
        kept.extend_from_slice(&text[copied..]);
        Some(kept)
    }

    fn names_key(self, token: &str) -> bool {
        serde_json::from_str::<String>(token).is_ok_and(|key| self.0.contains(&key))
    }
}

/// Steps over one value, and returns its last token.
fn skip_value<'a>(tokens: &mut Tokens<'a>) -> Option<&'a str> {
    let mut depth = 0_usize;
    tokens.find(|token| {
        match *token {
            "{" | "[" => depth += 1,
            "}" | "]" => depth -= 1,
            _ => {}
        }
        depth == 0
    })
}

/// A parameter of a header's value, such as the `boundary` of a content type.
fn parameter<'a>(value: &'a str, wanted: &str) -> Option<&'a str> {
    let mut parameters = value.split(';').filter_map(|part| part.split_once('='));
    let (_, value) = parameters.find(|(name, _)| name.trim().eq_ignore_ascii_case(wanted))?;
    Some(value.trim().trim_matches('"'))
}
