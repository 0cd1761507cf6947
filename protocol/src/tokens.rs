//! Steps through text that is known to be JSON, without decoding or checking it again.

use std::borrow::Cow;
use std::fmt;

use serde::Deserializer;
use serde::de::Visitor;
use serde_json::value::RawValue;

const SHORT: usize = 24;

/// The strings, numbers, words and punctuation of a JSON text, each as it is written.
#[derive(Clone, Debug)]
pub struct Tokens<'a>(&'a str);

impl<'a> Tokens<'a> {
    /// The tokens of `json`, which its type vouches for.
    pub fn new(json: &'a RawValue) -> Self {
        Self(json.get())
    }

    /// Passes over commas and colons, which tell nothing once the text is known to be valid, and
    /// gives the first byte of what follows.
    pub(crate) fn peek(&mut self) -> Option<u8> {
        self.pass(|byte| matches!(byte, b',' | b':' | ..=b' '))
    }

    /// The next bracket or scalar.
    pub(crate) fn part(&mut self) -> Option<&'a str> {
        let first = self.peek()?;
        self.take_token(first)
    }

    /// The next value, whole. `None` at the end of its container, which is then left behind.
    pub(crate) fn value(&mut self) -> Option<&'a str> {
        match self.peek()? {
            b'{' | b'[' => self.take(container_length(self.0.as_bytes())?),
            b'}' | b']' => self.take(1).and(None),
            first => self.take_token(first),
        }
    }

    fn pass(&mut self, is_passed: impl Fn(u8) -> bool) -> Option<u8> {
        let (count, next) = self.0.bytes().enumerate().find(|&(_, byte)| !is_passed(byte))?;
        self.take(count).and(Some(next))
    }

    fn take_token(&mut self, first: u8) -> Option<&'a str> {
        let ends_scalar = |byte| matches!(byte, b',' | b'}' | b']' | ..=b' ');
        self.take(match first {
            b'{' | b'}' | b'[' | b']' | b',' | b':' => 1,
            b'"' => string_end(self.0.as_bytes(), 0)?,
            _ => self.0.bytes().position(ends_scalar).unwrap_or(self.0.len()),
        })
    }

    fn take(&mut self, length: usize) -> Option<&'a str> {
        let taken;
        (taken, self.0) = self.0.split_at_checked(length)?;
        Some(taken)
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = &'a str;

    fn next(&mut self) -> Option<&'a str> {
        let first = self.pass(|byte| byte <= b' ')?;
        self.take_token(first)
    }
}

/// Just past the string whose opening quote is at `start`.
fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    loop {
        let rest = text.get(at..)?;
        // Most strings end before a vector search would have begun.
        let near = rest.iter().take(SHORT).position(|byte| matches!(byte, b'"' | b'\\'));
        at += near.or_else(|| memchr::memchr2(b'"', b'\\', rest))?;
        if text[at] == b'"' {
            return Some(at + 1);
        }
        at += 2;
    }
}

/// Leaps between brackets of the container's own kind, which valid JSON balances by themselves. One
/// is within a string if the quotes so far are odd. Both searches take many bytes at a step.
fn container_length(text: &[u8]) -> Option<usize> {
    let (open, close) = if text.starts_with(b"{") { (b'{', b'}') } else { (b'[', b']') };
    let (mut at, mut depth, mut is_quoted) = (0, 0_usize, false);
    loop {
        let rest = text.get(at..)?;
        let leap = memchr::memchr3(open, close, b'\\', rest)?;
        is_quoted = rest[..leap].iter().fold(is_quoted, |is_odd, &byte| is_odd ^ (byte == b'"'));
        at += leap + 1;
        match rest[leap] {
            b'\\' => at += 1,
            _ if is_quoted => {}
            byte if byte == open => depth += 1,
            _ if depth == 1 => return Some(at),
            _ => depth -= 1,
        }
    }
}

/// What a string token stands for. It is bytes, since JSON can spell half a character.
pub(crate) fn unquote(token: &str) -> Option<Cow<'_, [u8]>> {
    struct Bytes;

    impl Visitor<'_> for Bytes {
        type Value = Vec<u8>;

        fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
            formatter.write_str("a string")
        }

        fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Vec<u8>, E> {
            Ok(bytes.into())
        }
    }

    let inner = token.strip_prefix('"')?.strip_suffix('"')?.as_bytes();
    if !inner.contains(&b'\\') {
        return Some(inner.into());
    }
    serde_json::Deserializer::from_str(token).deserialize_bytes(Bytes).ok().map(Cow::Owned)
}
