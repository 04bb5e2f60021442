//! What users type: a filter, a profile or a model.

#![no_main]

use std::sync::LazyLock;

use wiregrove::analysis::Study;
use wiregrove::base::progress::Progress;
use wiregrove::formats::CaptureSource;
use wiregrove::tools::traffic_model;
use wiregrove::{filter, profile::Profile};

static STUDY: LazyLock<Study> = LazyLock::new(|| {
    let file = &include_bytes!("../../../samples/openarena.pcap")[..20_000];
    Study::open(
        &[CaptureSource::memory("fuzz", file)],
        wiregrove::sample::profile(),
        false,
        &Progress::default(),
    )
    .unwrap()
});

libfuzzer_sys::fuzz_target!(|text: &str| {
    filter::complete(text, &STUDY.capture, &STUDY.game);
    STUDY.show(text, &Progress::default()).ok();
    if let Ok(profile) = Profile::parse("fuzz", text) {
        profile.file.to_toml(text).unwrap();
        STUDY
            .with_profile(profile.into())
            .analyse(None, "", &Progress::default())
            .unwrap();
    }
    if let Ok(model) = traffic_model::Model::parse(text) {
        traffic_model::TrafficSource::from(&model)
            .packets(0, 1, 1, 3_000_000_000)
            .take(10_000)
            .count();
    }
});
