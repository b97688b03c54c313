//! An input as a list of parts, such as sections or packets.
//!
//! They have a mark between them and no lengths, so a part can grow or shrink and leave the others whole.

use std::iter;

const MARK: &[u8; 4] = b"\xfe<>\xfe";

pub(crate) fn split(input: &[u8]) -> impl Iterator<Item = &[u8]> {
    let mut rest = Some(input);
    iter::from_fn(move || {
        let all = rest?;
        let end = find_mark(all);
        rest = end.map(|end| &all[end + MARK.len()..]);
        Some(&all[..end.unwrap_or(all.len())])
    })
}

/// It leaves the search to the standard library, whose comparisons the fuzzer does not trace.
fn find_mark(bytes: &[u8]) -> Option<usize> {
    let mut rest = bytes;
    loop {
        std::io::BufRead::skip_until(&mut rest, MARK[0]).ok().filter(|&skipped| skipped > 0)?;
        if rest.starts_with(&MARK[1..]) {
            return Some(bytes.len() - rest.len() - 1);
        }
    }
}

pub(crate) fn join(parts: &[Vec<u8>]) -> Vec<u8> {
    parts.join(&MARK[..])
}
