//! The steps that a script is made of.

use crate::{
    edit::Edit,
    game::{Id, Player},
    setup::Land,
};

#[derive(Debug, Clone)]
pub(crate) enum Step {
    /// Edits with no other step between them happen in one frame.
    Edit(Edit),
    EndFrame,
    /// Every peer is compared with the oracle after a disturbance.
    Disturb(Disturbance),
}

/// Something that happens to the Everstate world and not to the plain one.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Disturbance {
    /// Nothing but the comparison.
    Compare,
    /// The servers close, and new ones open. Clients reconnect.
    Restart,
    /// The servers are dropped as soon as a ticket is saved.
    Crash,
    /// The world is saved to a new file, on which a new server runs from then on.
    MoveToFile,
    /// The world is saved to a file, spoiled, and replaced from that file.
    Quickload,
    Join(Player),
    Leave(Player),
    /// Every connection is cut. Clients reconnect.
    CutLinks,
    Unload(Id),
    Load(Id),
    ReleaseLand(Land),
    LoadLand(Land),
    /// Packets are lost, repeated and reordered from here on.
    BadNetwork,
    GoodNetwork,
    /// A client overwrites a field that only the server may write.
    Tamper(Player, Id),
}

impl Disturbance {
    /// Whether it strikes in the frame of the edits before it, rather than after that frame's tick.
    pub(crate) fn strikes_in_frame(self) -> bool {
        use Disturbance::*;
        matches!(self, Restart | Crash | MoveToFile | Leave(_) | Unload(_) | ReleaseLand(_))
    }
}
