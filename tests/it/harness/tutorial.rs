//! Reads a tutorial of the manual as steps to follow.

/// A fenced block, and the text since the block before it.
pub struct Step<'a> {
    pub prose: &'a str,
    pub kind: &'a str,
    pub code: &'a str,
}

/// The blocks that are for everyone, or under the heading `language`.
pub fn steps<'a>(page: &'a str, language: &str) -> Vec<Step<'a>> {
    let (mut steps, mut applies) = (Vec::new(), true);
    for pair in Vec::from_iter(page.split("```")).chunks_exact(2) {
        let (prose, (kind, code)) = (pair[0], pair[1].split_once('\n').unwrap());
        if let Some(heading) = prose.lines().rfind(|line| line.starts_with('#')) {
            applies = heading.strip_prefix("### ").is_none_or(|name| name == language);
        }
        steps.extend(applies.then_some(Step { prose, kind, code }));
    }
    steps
}

/// The last words in backticks that follow `cue`.
pub fn quoted_after<'a>(prose: &'a str, cue: &str) -> Option<&'a str> {
    prose.rsplit_once(&format!("{cue} `"))?.1.split('`').next()
}
