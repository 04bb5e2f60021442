//! The parts of pages that the window, the reports and the commands share.

pub mod json_keys;
pub mod message_table;
pub mod packet;
pub mod parts;
pub mod plan;
pub mod rules;
pub mod shape;
pub mod story;
pub mod tables;
