//! The ways to compress payloads, and what one of them gives.

use std::fmt;

/// A way to compress payloads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Method {
    /// For each link, the best of the quick ones: LZ4, code table and delta.
    Best,
    Lz4,
    Deflate,
    /// Deflate with its window kept across messages.
    Stream,
    Dictionary,
    CodeTable,
    Delta,
    /// With a new reference every so many packets.
    Snapshot(u32),
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Best => f.write_str("the best of LZ4, a code table and a delta"),
            Self::Lz4 => f.write_str("LZ4 on each packet alone"),
            Self::Deflate => f.write_str("deflate on each packet alone"),
            Self::Stream => f.write_str("deflate across messages, as permessage-deflate does"),
            Self::Dictionary => f.write_str("LZ4 with a dictionary trained on other packets"),
            Self::CodeTable => f.write_str("a Huffman code table trained on other packets"),
            Self::Delta => f.write_str("a delta against the previous packet"),
            Self::Snapshot(every) => write!(
                f,
                "a delta against a reference snapshot every {every} packets"
            ),
        }
    }
}

/// The result of compressing a sample.
#[derive(Clone)]
pub(crate) struct CompressionResult {
    pub method: Method,
    /// The new length of each sampled payload.
    pub lengths: Vec<u32>,
    /// Of the payload bytes.
    pub saved_share: f64,
}
