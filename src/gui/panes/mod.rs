//! One file for each pane. None calls another.

pub(crate) mod filter_box;
pub(super) mod frame;
pub(crate) mod graph;
pub(crate) mod inspector;
pub(crate) mod lists;
pub(crate) mod live_bar;
pub(crate) mod monitor;
pub(crate) mod network_bar;
pub(crate) mod overview;
pub(crate) mod status;
pub(crate) mod summary;
pub(crate) mod timeline;
pub(crate) mod top_bar;
pub(crate) mod topology;
pub(crate) mod trend;
pub(crate) mod warnings;
pub(crate) mod welcome;
