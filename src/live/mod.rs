//! A capture while it is being made.
//!
//! A [`Recording`] copies a pipe, a growing file or a capture tool's output into one pcapng on disk. A [`Watcher`]
//! follows that file, and analyses its newest minute. So a slow analysis never costs a packet, and the final figures
//! come from the file as any report's do.

mod guardian;
mod interfaces;
mod monitor;
mod owners;
pub mod page;
mod playtest;
mod recording;
mod ring;
mod status;
mod tail;
mod temp_recording;
mod tool;
mod watcher;

pub use guardian::{GUARD_COMMAND, Guardian};
pub use interfaces::{NetworkInterface, interfaces};
pub use monitor::{HostMeter, HostSecond, LiveFinding, LiveSummary, SecondSummary};
pub use playtest::Playtest;
pub use recording::{LiveSource, Recording};
pub use status::{CaptureEnding, Status};
pub use tail::GrowthCheck;
pub use temp_recording::TempRecording;
pub use tool::{CaptureRequest, Tool};
pub use watcher::{Update, WatchOptions, Watcher};
