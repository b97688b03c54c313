//! What a store keeps for its journal and its history.

use std::ops::ControlFlow;

use super::{IndexRange, IndexRow, Origin, Point};
use crate::{
    record::{Epoch, Record},
    store::{KeyState, Select, StoreError},
};

type Result<T = ()> = std::result::Result<T, StoreError>;

/// Where a row's later changes are: in the entries of this writer after this point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Link {
    pub writer: i64,
    pub point: Point,
}

/// A record with its tail applied.
#[derive(Debug, Clone, Copy)]
pub struct Folded<'a> {
    pub record: &'a Record,
    /// The version that its row has.
    pub old_version: u64,
    pub link: Link,
}

/// A summary of one writer's tail.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Extent {
    pub writer: i64,
    pub span: Span,
    pub entries: u64,
    /// The entries' size before compression.
    pub size: u64,
    /// The earliest time of an entry.
    pub since: i64,
}

/// The points from `first` to `last`, both included.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Span {
    pub first: Point,
    pub last: Point,
}

impl Span {
    pub(crate) fn of(point: Point) -> Self {
        Self { first: point, last: point }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PointInfo {
    pub point: Point,
    /// The store's clock at the commit. It can be earlier than that of the point before.
    pub at: i64,
    pub origin: Origin,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct PieceInfo {
    /// No two pieces ever have the same id, and a later piece has a higher one.
    pub id: i64,
    pub span: Span,
    /// The bytes that the piece takes in the store.
    pub size: u64,
}

/// A key's state, and the name of the live writer that holds its record or has claimed it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Holding {
    pub state: KeyState,
    pub holder: Option<String>,
}

/// One transaction's access to a store's tables. Times are in milliseconds since the Unix epoch.
pub trait Tables {
    fn now(&mut self) -> Result<i64>;

    /// The id of the writer whose transaction this is. No other writer ever has the same id.
    fn writer(&self) -> Option<i64>;

    // Records.

    /// Like `Store::read_after`, for the rows as they are, without their tails.
    fn rows(
        &mut self,
        select: Select<'_>,
        after: &str,
        visit: &mut dyn FnMut(Record, Option<Link>) -> ControlFlow<()>,
    ) -> Result;

    /// Reads rows, which no other transaction can then change until this one has ended.
    fn lock_rows(&mut self, keys: &[String]) -> Result<Vec<(Record, Option<Link>)>>;

    /// Gives locked rows the poses, states, references, layouts, versions and times of these records.
    fn fold(&mut self, rows: &[Folded<'_>]) -> Result;

    /// Saves and deletes under the epoch rules. Each saved row gets this link.
    fn write(
        &mut self,
        saves: &[Record],
        deletes: &[(String, Epoch)],
        link: Option<Link>,
    ) -> Result;

    /// Locks these keys for a mending, and fences off each of their holders that is not live.
    fn holdings(&mut self, keys: &[String]) -> Result<Vec<Holding>>;

    /// Deletes the tombstones, claims and handovers of these keys.
    fn erase(&mut self, keys: &[String]) -> Result;

    // The journal.

    fn extents(&mut self) -> Result<Vec<Extent>>;

    /// Returns a writer's entries in order. A damaged entry has no bytes.
    fn entries(&mut self, writer: i64, span: Span) -> Result<Vec<(Point, Option<Vec<u8>>)>>;

    fn add_entry(&mut self, writer: i64, point: PointInfo, bytes: &[u8]) -> Result;

    fn delete_entries(&mut self, writer: i64, through: Point) -> Result;

    // The history.

    /// Returns all points, in order.
    fn points(&mut self) -> Result<Vec<PointInfo>>;

    /// Adds the point after the latest. No other transaction can add one until this one has ended.
    fn add_point(&mut self, origin: Origin) -> Result<PointInfo>;

    fn delete_points(&mut self, points: &[Point]) -> Result;

    /// Returns the pieces that end after a point, in the order of their last points and then of their ids.
    fn pieces(&mut self, after: Point) -> Result<Vec<PieceInfo>>;

    /// Returns `None` if the piece has been deleted, and no bytes if it is damaged.
    fn piece(&mut self, id: i64) -> Result<Option<Vec<u8>>>;

    fn add_piece(&mut self, span: Span, bytes: &[u8]) -> Result;

    /// Returns how many of the pieces there were.
    fn delete_pieces(&mut self, ids: &[i64]) -> Result<usize>;

    // The index.

    /// Adds rows, of which no two have the same key and field. One that is there already stays, unless `overwrites`.
    fn put_index(&mut self, rows: &[IndexRow], overwrites: bool) -> Result;

    /// Deletes all rows of these keys.
    fn delete_index(&mut self, keys: &[String]) -> Result;

    fn clear_index(&mut self) -> Result;

    /// Returns the keys in a range.
    fn find_index(&mut self, range: &IndexRange<'_>) -> Result<Vec<String>>;

    /// Returns up to `count` keys that have a mark, in order.
    fn marked(&mut self, count: usize) -> Result<Vec<String>>;

    /// Waits for the transactions of other writers that are under way.
    fn wait_for_writers(&mut self) -> Result;

    // Notes.

    /// Waits for every other transaction that has called this, and makes later ones wait for this one.
    fn lock_notes(&mut self) -> Result;

    fn note(&mut self, name: &str) -> Result<Option<Vec<u8>>>;

    fn set_note(&mut self, name: &str, bytes: Option<&[u8]>) -> Result;
}
