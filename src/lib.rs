//! Analyses packet captures of multiplayer games. Each module imports only those listed before it.

#[macro_use]
mod registry;

pub mod units;

pub mod progress;

pub mod merge;

pub mod capture;

pub mod files;

pub mod decode;

pub mod protocol;

pub mod model;

pub mod game;

pub mod metrics;

pub mod content;

pub mod replay;

pub mod rules;

pub mod profile;

pub mod filter;

pub mod analysis;

pub mod optimize;

pub mod synth;

pub mod report;

#[cfg(feature = "gui")]
pub mod gui;

pub mod cli;
