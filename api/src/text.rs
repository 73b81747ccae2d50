//! Text for messages.

/// One line of at most `limit` bytes, without the control characters that could steer a terminal.
pub fn shorten(text: &str, limit: usize) -> String {
    let words = text.split(|next: char| next.is_whitespace() || next.is_control()).filter(|word| !word.is_empty());
    let mut line = words.collect::<Vec<_>>().join(" ");
    if line.len() > limit {
        line.truncate(line.floor_char_boundary(limit - 3));
        line.push_str("...");
    }
    line
}

/// The first few of `items`, and how many more there are.
pub fn brief_list(items: impl IntoIterator<Item = impl ToString>) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(3).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// An error with those of its sources that add something.
pub fn describe(error: &dyn std::error::Error) -> String {
    let sources = std::iter::successors(error.source(), |error| error.source()).map(ToString::to_string);
    sources
        .fold(error.to_string(), |text, source| if text.contains(&source) { text } else { format!("{text}: {source}") })
}

/// A commit or a digest, as people quote it.
pub fn abbreviated(resolved: &str) -> &str {
    &resolved[..resolved.floor_char_boundary(resolved.find(':').map_or(0, |colon| colon + 1) + 12)]
}

/// What has no version goes by its commit or digest.
pub fn version_label(version: &str, source: &str) -> String {
    if version.is_empty() { abbreviated(source) } else { version }.into()
}
#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn messages_are_one_harmless_bounded_line() {
        assert_eq!(shorten("a\r\n  b\u{1b}[31m", 20), "a b [31m");
        assert_eq!(shorten("ééééé", 8), "éé...");
    }
}
