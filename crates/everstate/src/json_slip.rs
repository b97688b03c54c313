//! Explains common mistakes in JSON that a person wrote or pasted, where a parser says only what it expected.

/// The message for text with a NUL in it, which valid JSON never has.
pub const HAS_NUL: &str = "there is a NUL byte, so the text is probably UTF-16 with no byte-order \
    mark, UTF-32 or damaged; save it as UTF-8";

/// The likely cause of a syntax error, given the text from the byte that the parser stopped at.
pub fn json_slip(rest: &[u8]) -> Option<&'static str> {
    let starts_with =
        |starts: &[&str]| starts.iter().any(|start| rest.starts_with(start.as_bytes()));
    Some(match rest.first()? {
        0 => HAS_NUL,
        b'/' | b'#' => "JSON has no comments; remove this one",
        b'`' => "this looks like the fence of a Markdown code block; remove those lines",
        _ if starts_with(&["'", "“", "”", "„", "‘", "’"]) => {
            "JSON needs straight double quotes"
        }
        _ if starts_with(&["NaN", "Infinity"]) => {
            r#"JSON needs quotes around "NaN", "Infinity" and "-Infinity""#
        }
        _ => return None,
    })
}

/// Like [`json_slip`], for an error in parsing the whole of this text.
pub(crate) fn json_slip_in(text: &str, error: &serde_json::Error) -> Option<&'static str> {
    if text.trim().is_empty() {
        return Some("it is empty");
    }
    let line = text.split('\n').nth(error.line().checked_sub(1)?).filter(|_| error.is_syntax())?;
    let (before, rest) = line.as_bytes().split_at_checked(error.column().checked_sub(1)?)?;
    let start =
        text.split('\n').take(error.line() - 1).flat_map(str::bytes).chain(before.iter().copied());
    match (start.filter(|byte| !byte.is_ascii_whitespace()).last(), rest.first()) {
        (Some(b','), Some(b']' | b'}')) => Some("JSON has no comma after the last item"),
        _ => json_slip(rest),
    }
}
