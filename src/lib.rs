//! Analyses packet captures of multiplayer games. Each module imports only those listed before it.

// Some columns and charts are shown only in the window.
#![cfg_attr(not(feature = "gui"), allow(dead_code))]

pub mod base;

pub mod formats;

pub mod files;

pub mod headers;

pub mod messages;

pub mod transports;

pub mod capture;

pub mod ingest;

pub mod game;

pub mod payloads;

pub mod fields;

pub mod metrics;

pub mod fixes;

pub mod rules;

pub mod profile;

pub mod relay;

pub mod sample;

pub mod filter;

pub mod analysis;

pub mod planning;

pub mod story;

pub mod render;

pub mod page;

pub mod report;

pub mod tools;

pub mod live;

pub mod rehearsal;

#[cfg(feature = "gui")]
pub mod gui;

pub mod cli;
