//! Text from outside, made fit for a message.

/// With nothing in it that commands a terminal.
pub(crate) fn printable(text: &str) -> String {
    let is_plain = |it: char| "\"'\\".contains(it);
    text.split_inclusive(is_plain)
        .map(|piece| {
            let body = piece.trim_end_matches(is_plain);
            format!("{}{}", body.escape_debug(), &piece[body.len()..])
        })
        .collect()
}
