//! Makes text from a module safe to show on a terminal.

use std::borrow::Cow;

use anstyle_parse::{DefaultCharAccumulator, Params, Parser, Perform};

/// One line without its control characters and escape sequences, but for tabs and colour.
pub fn printable(line: &str) -> Cow<'_, str> {
    if !line.contains(char::is_control) {
        return Cow::Borrowed(line);
    }
    let mut filter = Filter(String::with_capacity(line.len()));
    let mut parser = Parser::<DefaultCharAccumulator>::new();
    line.bytes().for_each(|byte| parser.advance(&mut filter, byte));
    Cow::Owned(filter.0)
}

/// Any number of lines as [`printable`] leaves them, and without colour.
pub fn plain(text: &str) -> String {
    let strip = |line| anstream::adapter::strip_str(&printable(line)).to_string();
    text.lines().map(strip).collect::<Vec<_>>().join("\n")
}

struct Filter(String);

impl Perform for Filter {
    fn print(&mut self, character: char) {
        if !character.is_control() {
            self.0.push(character);
        }
    }

    fn execute(&mut self, byte: u8) {
        if byte == b'\t' {
            self.0.push('\t');
        }
    }

    fn csi_dispatch(&mut self, params: &Params, intermediates: &[u8], ignore: bool, action: u8) {
        if action == b'm' && intermediates.is_empty() && !ignore {
            let param =
                |parts: &[u16]| parts.iter().map(u16::to_string).collect::<Vec<_>>().join(":");
            let params: Vec<_> = params.iter().map(param).collect();
            self.0.extend(["\x1b[", &params.join(";"), "m"]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn colour_stays_and_every_other_escape_goes() {
        for (line, expected) in [
            ("\x1b[1;31mred\x1b[0m\té", "\x1b[1;31mred\x1b[0m\té"),
            ("a\x1b[2J\x1b[Hb\x1bcc", "abc"),
            ("a\x1b]0;title\x07b\x1b]52;c;eA==\x1b\\c", "abc"),
            ("a\rb\x08\x07\x7f\u{9b}c", "abc"),
            ("a\x1b[>4;2mb\x1b[", "ab"),
        ] {
            assert_eq!(printable(line), expected);
        }
    }

    #[test]
    fn an_open_sequence_ends_with_its_line() {
        assert_eq!(plain("\x1b[31ma\x1b]0;title\nb"), "a\nb");
    }
}
