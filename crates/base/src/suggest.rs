//! "Did you mean" for mistyped names.

const MAX_LISTED: usize = 40;

/// The candidate that `typed` is most likely a typo of, ignoring case.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let with_distance = |candidate: &'a str| {
        let allowed = (candidate.len() + 1) / 3;
        (typed.len().abs_diff(candidate.len()) <= allowed)
            .then(|| strsim::osa_distance(&typed, &candidate.to_lowercase()))
            .filter(|&distance| distance <= allowed)
            .map(|distance| (distance, candidate))
    };
    candidates.into_iter().filter_map(with_distance).min().map(|(_, candidate)| candidate)
}

/// `message` without the [`hint`] that ends any of its lines, for a reader who must not see those names.
pub fn without_hints(message: &str) -> String {
    let lines = message.lines().map(|line| {
        let starts = ["; did you mean `", "; expected one of ", "; there are none"];
        &line[..starts.iter().filter_map(|start| line.find(start)).min().unwrap_or(line.len())]
    });
    Vec::from_iter(lines).join("\n")
}

/// The end of an error about `typed`: the nearest candidate, else all of them.
pub fn hint(typed: &str, candidates: &[&str]) -> String {
    match nearest(typed, candidates.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if candidates.is_empty() => "there are none".into(),
        None if candidates.len() > MAX_LISTED => {
            format!("expected one of {}, …", candidates[..MAX_LISTED].join(", "))
        }
        None => format!("expected one of {}", candidates.join(", ")),
    }
}
