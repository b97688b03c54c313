//! Chooses which connection to drop when too many have not finished logging in.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, Ipv6Addr},
};

use super::ConnectionId;

/// What counts as one address: an IPv4 address, or the /64 network that an IPv6 customer is given.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Origin(IpAddr);

impl From<IpAddr> for Origin {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            v4 => v4,
        })
    }
}

/// A set of connections, grouped by address. Later connections must have higher ids.
///
/// The connection to drop is the oldest of the address that has the most. So an address that opens connections
/// without end pushes out only its own.
#[derive(Debug, Default)]
pub struct Crowd {
    origins: BTreeMap<ConnectionId, Option<Origin>>,
    members: BTreeMap<Option<Origin>, BTreeSet<ConnectionId>>,
}

impl Crowd {
    /// How many connections there are.
    pub fn count(&self) -> usize {
        self.origins.len()
    }

    /// How many connections are from one address.
    pub fn count_from(&self, origin: Origin) -> usize {
        self.members.get(&Some(origin)).map_or(0, BTreeSet::len)
    }

    /// Adds a connection. All connections with an unknown address count as from one address.
    pub fn add(&mut self, connection: ConnectionId, origin: Option<Origin>) {
        self.origins.insert(connection, origin);
        self.members.entry(origin).or_default().insert(connection);
    }

    /// Removes a connection, if it is in the set.
    pub fn remove(&mut self, connection: ConnectionId) {
        if let Some(origin) = self.origins.remove(&connection)
            && let Some(members) = self.members.get_mut(&origin)
        {
            members.remove(&connection);
            if members.is_empty() {
                self.members.remove(&origin);
            }
        }
    }

    /// The connection to drop next.
    pub fn next_to_evict(&self) -> Option<ConnectionId> {
        let oldest =
            self.members.values().filter_map(|members| Some((members.len(), *members.first()?)));
        oldest.max_by_key(|&(count, id)| (count, std::cmp::Reverse(id))).map(|(_, id)| id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(text: &str) -> Origin {
        text.parse::<IpAddr>().unwrap().into()
    }

    #[test]
    fn an_ipv6_network_is_one_address_and_a_mapped_ipv4_address_is_itself() {
        assert_eq!(origin("2001:db8:0:1::1"), origin("2001:db8:0:1:ffff::2"));
        assert_ne!(origin("2001:db8:0:1::1"), origin("2001:db8:0:2::1"));
        assert_eq!(origin("::ffff:192.0.2.1"), origin("192.0.2.1"));
        assert_ne!(origin("::ffff:192.0.2.1"), origin("::ffff:192.0.2.2"));
    }

    #[test]
    fn the_oldest_of_the_most_crowded_address_goes_first() {
        let mut crowd = Crowd::default();
        for (id, host) in (0..).zip([1, 2, 3, 2, 2]) {
            crowd.add(ConnectionId(id), Some(origin(&format!("192.0.2.{host}"))));
        }
        let order = std::iter::from_fn(|| crowd.next_to_evict().inspect(|&id| crowd.remove(id)));
        assert_eq!(Vec::from_iter(order), [1, 3, 0, 2, 4].map(ConnectionId));
    }
}
