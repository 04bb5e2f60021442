//! A whole file, through every reader, transport, rule and report.

#![no_main]

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    wiregrove_fuzz::report(file, None);
});
