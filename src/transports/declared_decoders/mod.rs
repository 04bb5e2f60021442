//! The readers of the protocols that a profile declares.

mod datagrams;
mod inside;

pub(super) use datagrams::DeclaredDatagrams;
pub(super) use inside::{DeclaredEngine, declared_or, split_run};
