//! Comparing and copying the few bytes of a value. For the usual sizes, a call to the C library takes
//! several times as long as the work.

/// Evaluates `$usual` for a common size, with that size as the constant `N`, and `$other` for any other size.
macro_rules! by_size {
    ($size:expr, |$n:ident| $usual:expr, $other:expr) => {
        by_size!($size, $n, $usual, $other; 1 2 4 8 12 16)
    };
    ($size:expr, $n:ident, $usual:expr, $other:expr; $($each:literal)*) => {
        match $size {
            $($each => {
                const $n: usize = $each;
                $usual
            })*
            _ => $other,
        }
    };
}

#[inline(always)]
pub(crate) fn same(a: &[u8], b: &[u8]) -> bool {
    a.len() == b.len() && by_size!(a.len(), |N| a[..N] == b[..N], a.is_empty() || a == b)
}

/// `from` and `to` must have the same length.
#[inline(always)]
pub(crate) fn copy(from: &[u8], to: &mut [u8]) {
    by_size!(from.len(), |N| to[..N].copy_from_slice(&from[..N]), to.copy_from_slice(from));
}

/// `extend_from_slice` is not inlined even for a size that is known, and `extend` with an array is.
#[inline(always)]
pub(crate) fn append(from: &[u8], to: &mut Vec<u8>) {
    by_size!(from.len(), |N| to.extend(from.as_chunks::<N>().0[0]), to.extend_from_slice(from));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_of_every_size_counts() {
        for size in 0..40 {
            let from = Vec::from_iter(1..=size);
            let (mut copied, mut appended) = (vec![0; from.len()], vec![0]);
            copy(&from, &mut copied);
            append(&from, &mut appended);
            assert_eq!((&copied[..], &appended[1..]), (&from[..], &from[..]));
            assert!(same(&from, &copied) && !same(&from, &[&from[..], &[0]].concat()));
            for index in 0..from.len() {
                let mut other = from.clone();
                other[index] = 0;
                assert!(!same(&from, &other), "{index} of {size}");
            }
        }
    }
}
