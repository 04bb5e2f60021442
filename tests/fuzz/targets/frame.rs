//! One frame of any link type, and the same bytes as a DNS answer.

#![no_main]

use wiregrove::formats::LinkType;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [low, high, cut, frame @ ..] = input else {
        return;
    };
    let link_type = LinkType(u16::from_le_bytes([*low, high & 1]));
    wiregrove::headers::describe(link_type, frame, frame.len() + usize::from(*cut), false);
    wiregrove::transports::services::names::in_dns(frame);
});
