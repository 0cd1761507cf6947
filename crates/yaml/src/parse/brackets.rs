//! Bounds the nesting of `[` and `{` before libyaml sees it.
//!
//! libyaml takes time quadratic in that depth, and serde_yaml runs it to the end before any visitor
//! can object. Counting brackets would be fooled by a `]` in quotes or in a comment, and telling
//! whether a `[` opens a list takes a whole parser. But within brackets YAML's tokens are simple.
//! So every opening bracket is supposed real, and all those readings are followed at once, keeping
//! the deepest for each place that a reading can be in.
//!
//! That can only overstate the depth, as when passwords hold stray brackets. So what is limited here
//! is the work that the depth would cause; the exact limit on depth is left to the parser's caller.

use super::flaw::MAX_DEPTH;
use crate::file::MAX_BYTES;

/// The sum of the depth at each character, for the largest file nested to the limit throughout.
const MAX_WORK: usize = MAX_DEPTH * MAX_BYTES;

#[derive(Clone, Copy)]
enum Place {
    Between,
    Plain,
    Anchor,
    Tag,
    Comment,
    Single,
    Double,
    Escape,
}

use Place::{Anchor, Between, Comment, Double, Escape, Plain, Single, Tag};

const PLACES: [Place; 8] = [Between, Plain, Anchor, Tag, Comment, Single, Double, Escape];

/// If parsing would take too long, the line on which the nesting first passes the limit.
pub fn runaway_line(text: &str) -> Option<usize> {
    let (mut work, mut first_too_deep) = (0, None);
    let mut depths = [0_usize; PLACES.len()];
    let mut previous = ' ';
    for (index, c) in text.char_indices() {
        let opens = matches!(c, '[' | '{');
        if opens || depths != [0; PLACES.len()] {
            let mut next = [0; PLACES.len()];
            next[Between as usize] = usize::from(opens);
            for (place, depth) in PLACES.into_iter().zip(depths).filter(|&(_, depth)| depth > 0) {
                let (place, change) = step(place, previous, c);
                let depth = depth.saturating_add_signed(change);
                next[place as usize] = next[place as usize].max(depth);
            }
            depths = next;
            let deepest = depths.into_iter().max().unwrap_or(0);
            work += deepest;
            if deepest > MAX_DEPTH {
                let first = *first_too_deep.get_or_insert(index);
                if work > MAX_WORK {
                    return Some(text[..first].matches('\n').count() + 1);
                }
            }
        }
        previous = c;
    }
    None
}

/// The place after `c`, and the change in depth.
fn step(place: Place, previous: char, c: char) -> (Place, isize) {
    let place = match (place, c) {
        (Comment, '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}') => Between,
        (Single, '\'') | (Double, '"') => Between,
        (Double, '\\') => Escape,
        (Escape, _) => Double,
        (Comment | Single | Double, _) => place,
        (_, '[' | '{') => return (Between, 1),
        (Tag, _) if !is_blank(c) => Tag,
        (_, ']' | '}') => return (Between, -1),
        (_, ',') => Between,
        (Plain, '#') if is_blank(previous) => Comment,
        (Plain, _) if previous == ':' && is_blank(c) => Between,
        (Plain, _) => Plain,
        (Anchor, 'a'..='z' | 'A'..='Z' | '0'..='9' | '-' | '_') => Anchor,
        (_, '#') => Comment,
        (_, '\'') => Single,
        (_, '"') => Double,
        (_, '&' | '*') => Anchor,
        (_, '!') => Tag,
        _ if is_blank(c) || matches!(c, ':' | '?') => Between,
        _ => Plain,
    };
    (place, 0)
}

fn is_blank(c: char) -> bool {
    matches!(c, ' ' | '\t' | '\n' | '\r' | '\u{85}' | '\u{2028}' | '\u{2029}')
}
