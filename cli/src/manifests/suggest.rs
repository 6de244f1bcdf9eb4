//! What a misspelt word was meant to be.

const MIN_SIMILARITY: f64 = 0.8;

/// The candidate most like `word`, letter case and separators aside, if any is close.
pub fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let bare = |text: &str| -> String {
        text.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).take(100).collect()
    };
    let word = bare(word);
    let similarity = |candidate: &str| {
        let candidate = bare(candidate);
        strsim::jaro_winkler(&word, &candidate).max(strsim::normalized_damerau_levenshtein(&word, &candidate))
    };
    let scored = candidates.into_iter().map(|candidate| (similarity(candidate), candidate));
    scored.filter(|(score, _)| *score >= MIN_SIMILARITY).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, best)| best)
}

/// A suggestion for `word`, or else the list of `candidates`, which are `what`.
pub(super) fn advice(word: &str, candidates: &[&str], what: &str) -> String {
    match nearest(word, candidates.iter().copied()) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => format!("the {what} are {}", candidates.join(", ")),
    }
}
