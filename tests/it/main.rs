//! One test program, since each would link the whole crate again.

mod brief;
mod cleaning;
mod cli;
mod declared;
mod earned;
mod encryption;
mod engines;
mod fields;
mod files;
mod filter;
mod formats;
mod game;
mod health;
mod inference;
mod live;
mod loss;
mod messages;
mod models;
mod optimize;
mod playtests;
mod privacy;
mod profiles;
mod project;
mod rates;
mod recordings;
mod relay;
mod reports;
mod review;
mod rules;
mod safety;
mod sessions;
mod share;
mod size;
mod stacks;
mod strangers;
mod support;
mod transports;
mod verdict;
#[cfg(feature = "gui")]
mod window;
#[cfg(feature = "gui")]
mod window_live;
#[cfg(feature = "gui")]
mod window_sharing;
#[cfg(feature = "gui")]
mod window_work;
mod wrappers;
