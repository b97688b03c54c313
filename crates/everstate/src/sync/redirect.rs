//! What a server tells a client about other servers.
//!
//! A move or a list of neighbours is one frame outside any piece, so it can overtake a backlog, even mid-piece.
//!
//! ```text
//! move:       MOVE       | token | the address, or none for this server | the last input used | the pass, if any
//! neighbours: NEIGHBOURS | token | the lease in ms | this server's address | those of the others
//! ```

use std::time::Duration;

use super::{
    Violation,
    pass::MAX_PASS_SIZE,
    wire::{Cursor, Put},
};

/// The longest address, in bytes. The longest host name fits, with a port and a fingerprint.
pub(crate) const MAX_ADDRESS_SIZE: usize = 480;

/// How many other servers a client is told of. They fit one frame.
const MAX_OTHERS: usize = 128;

const SHORTEST_LEASE: Duration = Duration::from_millis(250);
const LONGEST_LEASE: Duration = Duration::from_secs(3600);

/// A redirect of a client to a server.
#[derive(Debug)]
pub(super) struct Move {
    /// Empty if the client is to reconnect to the same server.
    pub(super) address: String,
    /// The number of the last of the client's inputs that this server has used.
    pub(super) used_input: u64,
    pub(super) pass: Vec<u8>,
}

impl Move {
    pub(super) fn write(&self) -> Vec<u8> {
        let mut body = Vec::new();
        body.prefixed(self.address.as_bytes());
        body.number(self.used_input);
        body.extend(&self.pass);
        body
    }

    pub(super) fn read(mut cursor: Cursor<'_>) -> Result<Self, Violation> {
        let (address, used_input) = (read_address(&mut cursor)?, cursor.number()?);
        match cursor.0.len() <= MAX_PASS_SIZE {
            true => Ok(Self { address, used_input, pass: cursor.0.to_vec() }),
            false => Err(Violation::Malformed("a pass is too long")),
        }
    }
}

/// The servers of a world.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Neighbours {
    pub(super) lease: Duration,
    pub(super) own: String,
    pub(super) others: Vec<String>,
}

impl Neighbours {
    /// Keeps the `MAX_OTHERS` addresses that follow `own` in sorted order, so each server lists different ones.
    pub(crate) fn new(lease: Duration, own: &str, all: &[String]) -> Self {
        let is_other =
            |address: &&String| *address != own && (1..=MAX_ADDRESS_SIZE).contains(&address.len());
        let mut others: Vec<_> = all.iter().filter(is_other).cloned().collect();
        others.sort_unstable_by(|a, b| (a.as_str() < own, a).cmp(&(b.as_str() < own, b)));
        others.dedup();
        others.truncate(MAX_OTHERS);
        Self { lease: lease.clamp(SHORTEST_LEASE, LONGEST_LEASE), own: own.to_owned(), others }
    }

    pub(super) fn write(&self) -> Vec<u8> {
        let mut body = Vec::new();
        body.millis(self.lease);
        body.prefixed(self.own.as_bytes());
        self.others.iter().for_each(|address| body.prefixed(address.as_bytes()));
        body
    }

    pub(super) fn read(mut cursor: Cursor<'_>) -> Result<Self, Violation> {
        let lease = cursor.millis()?.clamp(SHORTEST_LEASE, LONGEST_LEASE);
        let (own, mut others) = (read_address(&mut cursor)?, Vec::new());
        while !cursor.is_empty() {
            if others.len() == MAX_OTHERS {
                return Err(Violation::Malformed("a server has too many neighbours"));
            }
            others.push(read_address(&mut cursor)?);
        }
        Ok(Self { lease, own, others })
    }
}

fn read_address(cursor: &mut Cursor<'_>) -> Result<String, Violation> {
    let address = Some(cursor.text()?).filter(|text| text.len() <= MAX_ADDRESS_SIZE);
    address.map(str::to_owned).ok_or(Violation::Malformed("an address is too long"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::transport::MAX_MESSAGE_SIZE;

    #[test]
    fn any_number_of_neighbours_fits_a_frame() {
        let all: Vec<_> = (0..500).map(|i| format!("{i:0MAX_ADDRESS_SIZE$}")).collect();
        let neighbours = Neighbours::new(Duration::MAX, &all[499], &all);
        let body = neighbours.write();
        assert!(body.len() + 5 <= MAX_MESSAGE_SIZE);
        assert_eq!(Neighbours::read(Cursor(&body)).unwrap(), neighbours);
        assert!(Neighbours::read(Cursor(&[&body[..], &[0]].concat())).is_err());
    }

    #[test]
    fn a_move_with_too_long_a_part_is_refused() {
        for (address, pass) in [(MAX_ADDRESS_SIZE + 1, 0), (0, MAX_PASS_SIZE + 1)] {
            let body =
                Move { address: "x".repeat(address), used_input: 300, pass: vec![0; pass] }.write();
            assert!(Move::read(Cursor(&body)).is_err());
        }
    }
}
