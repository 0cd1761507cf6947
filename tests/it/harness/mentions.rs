//! Assertions on what a text holds.

/// Asserts that a text, or a JSON value as it prints, holds every one of `parts`.
#[track_caller]
pub fn assert_mentions(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(text.contains(part), "expected `{part}` in:\n{text}");
    }
}

/// Asserts that a text, or a JSON value as it prints, holds none of `parts`.
#[track_caller]
pub fn assert_omits(text: impl ToString, parts: &[&str]) {
    let text = text.to_string();
    for part in parts {
        assert!(!text.contains(part), "did not expect {part:?} in:\n{text}");
    }
}
