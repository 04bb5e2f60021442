//! Numbers that name things. Each has a type of its own, so that one cannot be taken for another.

macro_rules! id_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(transparent)]
        pub struct $name(pub u32);

        impl $name {
            #[inline]
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }

            /// The first `count`, in order.
            pub fn first(count: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
                (0..count).map(Self::new)
            }

            /// Without end, to number the items of a list.
            pub fn counting() -> impl Iterator<Item = Self> + Clone {
                (0..).map(Self)
            }
        }
    };
}

id_type! {
    /// A packet's position in time order.
    PacketId
}
id_type! {
    /// A link's number, in order of their first packets.
    LinkId
}
id_type! {
    /// A conversation's number, in order of their first packets.
    ConversationId
}
id_type! {
    /// A host's number: servers first, then players in joining order, then the rest.
    HostId
}
