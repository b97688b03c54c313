//! Text that is safe to show, whoever wrote it.

/// Whether a character can command a terminal, break a line or reorder the text around it.
pub fn is_unsafe(character: char) -> bool {
    character.is_control() || matches!(character, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text, with each [unsafe](is_unsafe) character written as an escape.
pub fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        if is_unsafe(character) {
            shown.extend(character.escape_default());
        } else {
            shown.push(character);
        }
    }
    shown
}

/// The [printable] text, cut to `length` characters and an ellipsis if it is longer.
pub fn shortened(text: &str, length: usize) -> String {
    let mut shown = printable(&text.chars().take(length + 1).collect::<String>());
    if let Some((end, _)) = shown.char_indices().nth(length) {
        shown.replace_range(end.., "…");
    }
    shown
}

/// A number with commas between its thousands.
pub fn grouped(number: impl Into<u64>) -> String {
    match number.into() {
        small @ ..1000 => small.to_string(),
        large => format!("{},{:03}", grouped(large / 1000), large % 1000),
    }
}
