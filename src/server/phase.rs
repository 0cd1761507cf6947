//! The phases in which a set of listeners serves, from its start to its end.

/// A set of listeners only moves forwards through these, and may skip any.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Phase {
    /// Nothing is accepted yet, so connections wait in the kernel.
    Held,
    Open,
    /// As `Parking`, but requests to the doors are still served over plain TCP, since a call in
    /// flight to a remote module may need them.
    DoorsOnly,
    /// As `Draining`, but a plain connection that is idle is set aside for the next binary, with
    /// whatever its client has written since. A client cannot tell.
    Parking,
    /// Nothing is accepted, and each answer tells its client that the connection will close. An idle
    /// connection is closed once its client is unlikely to be about to use it.
    Draining,
    /// As `Draining`, but an idle connection is closed at once.
    Finishing,
}

impl Phase {
    pub fn is_ending(self) -> bool {
        self > Self::Open
    }

    pub fn parks(self) -> bool {
        matches!(self, Self::DoorsOnly | Self::Parking)
    }
}
