//! The parts of pages that the window, the reports and the commands share.

pub mod brief;
pub(crate) mod fields;
pub(crate) mod message_table;
pub(crate) mod networks;
pub(crate) mod packet;
pub(crate) mod parts;
pub(crate) mod plan;
pub(crate) mod players;
pub mod relay;
pub mod rules;
pub(crate) mod shape;
pub(crate) mod story;
pub(crate) mod tables;
