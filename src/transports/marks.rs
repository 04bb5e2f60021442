//! What a transport says of one packet.

bitflags::bitflags! {
    /// What a transport says of one packet.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Marks: u16 {
        /// Arrived after a packet that was sent later.
        const LATE = 1;
        /// Carries data that already passed the capture point.
        const RESEND = 2;
        /// Carries new data that the sender repeats if, and only if, it seems lost.
        const RELIABLE = 4;
        /// Carries only acknowledgements or other upkeep of the transport.
        const UPKEEP = 8;
        /// Passed the capture point, but the receiver says that it never came.
        const LOST_LATER = 16;
        /// Asks for a connection, or grants one.
        const HANDSHAKE = 32;
        /// Ends the connection in good order.
        const GOODBYE = 64;
        /// Turns a connection down.
        const REFUSAL = 128;
        /// Carries reliable data that was never acknowledged, and was sent again.
        const UNANSWERED = 256;
        /// Repeats data whose earlier copy was lost.
        const NEEDED = 512;
        /// Repeats data of which an earlier copy had arrived.
        const NEEDLESS = 1024;
        /// Brings reliable data long after what followed it. Its first copy never reached the capture point.
        const FILLS_GAP = 2048;
    }
}

impl Marks {
    /// Whether the receiver had all that the packet repeats.
    #[inline]
    pub fn is_needless_resend(self) -> bool {
        self & (Self::RESEND | Self::NEEDLESS | Self::NEEDED) == Self::RESEND | Self::NEEDLESS
    }
}
