//! A whole file, through every reader, transport, rule and report.

#![no_main]

use wiregrove::analysis::Study;
use wiregrove::formats::Source;
use wiregrove::progress::Progress;
use wiregrove::report::{Format, Report};

static PROFILE: std::sync::LazyLock<wiregrove::profile::Profile> =
    std::sync::LazyLock::new(wiregrove::tools::traffic_model::samples::profile);

libfuzzer_sys::fuzz_target!(|file: &[u8]| {
    let progress = Progress::default();
    let Ok(study) = Study::open(
        &[Source::memory("fuzz", file)],
        PROFILE.clone(),
        false,
        &progress,
    ) else {
        return;
    };
    let analysis = study.analyse(None, "", &progress).unwrap();

    for packet in study
        .capture
        .all_links()
        .flat_map(|link| link.iter())
        .take(100)
    {
        study
            .capture
            .frame(packet)
            .map(|frame| study.capture.layers(packet, &frame));
    }
    let format = Format::ALL[file.len() % Format::ALL.len()];
    Report::new(&analysis, Default::default(), &progress)
        .unwrap()
        .write(format, false, &mut std::io::sink())
        .unwrap();
});
