//! Networks by name, from public figures.

use super::{Conditions, Setting};
use crate::base::show;
use crate::formats::Way;

/// A network that someone has published as worth testing on.
#[derive(Debug, PartialEq)]
pub struct Preset {
    pub name: &'static str,
    rtt_ms: f64,
    jitter_ms: f64,
    loss: f64,
    /// By [`Way`].
    kbit_s: [f64; 2],
    pub source: &'static str,
}

const NO_CAP: [f64; 2] = [f64::INFINITY; 2];
const XBOX: &str = "Microsoft's GDK documentation, Network Stress";
const UNITY: &str = "Unity's Multiplayer Tools, Network Simulator";

const fn preset(
    name: &'static str,
    [rtt_ms, jitter_ms, loss]: [f64; 3],
    kbit_s: [f64; 2],
    source: &'static str,
) -> Preset {
    Preset {
        name,
        rtt_ms,
        jitter_ms,
        loss,
        kbit_s,
        source,
    }
}

/// Unity states a delay for each packet, so its round trips are twice that.
pub static PRESETS: [Preset; 11] = [
    preset("clean", [0.0; 3], NO_CAP, "Nothing is imposed"),
    preset("xbox-minimum", [75.0, 0.0, 1.0], [192.0, 192.0], XBOX),
    preset("xbox-average", [50.0, 0.0, 1.0], [700.0, 1000.0], XBOX),
    preset(
        "xbox-excellent",
        [30.0, 0.0, 0.5],
        [10_000.0, 35_000.0],
        XBOX,
    ),
    preset(
        "xbox-live-2009",
        [175.0, 0.0, 2.0],
        [226.0, 176.0],
        "NetGrove's worksheet: four in five consoles had this or better",
    ),
    preset(
        "unreal-harsh",
        [500.0, 0.0, 10.0],
        NO_CAP,
        "Epic's documentation, Using Network Emulation",
    ),
    preset("unity-broadband", [64.0, 12.0, 2.0], NO_CAP, UNITY),
    preset("unity-5g", [60.0, 20.0, 4.0], NO_CAP, UNITY),
    preset("unity-4g", [200.0, 20.0, 4.0], NO_CAP, UNITY),
    preset("unity-3g", [720.0, 30.0, 7.0], NO_CAP, UNITY),
    preset("unity-2g", [1040.0, 50.0, 7.0], NO_CAP, UNITY),
];

impl Preset {
    pub fn named(name: &str) -> Option<&'static Self> {
        PRESETS
            .iter()
            .find(|it| it.name.eq_ignore_ascii_case(name.trim()))
    }

    /// `others` are the other names that would have done.
    pub fn unknown(name: &str, others: &[&str]) -> String {
        let names: Vec<&str> = PRESETS
            .iter()
            .map(|it| it.name)
            .chain(others.iter().copied())
            .collect();
        format!(
            "there is no network `{}`. {}",
            show::inert(name),
            show::suggestion(name, &names)
        )
    }

    pub fn conditions(&self, way: Way) -> Conditions {
        Conditions::default()
            .with(Setting::RttMs, self.rtt_ms)
            .with(Setting::JitterMs, self.jitter_ms)
            .with(Setting::Loss, self.loss)
            .with(Setting::Link, self.kbit_s[way as usize])
    }

    /// "75 ms, 1% loss, 192 kbit/s down and 192 up".
    pub fn figures(&self) -> String {
        let jitter = if self.jitter_ms > 0.0 {
            format!(", {} ms jitter", self.jitter_ms)
        } else {
            String::new()
        };
        let [up, down] = self.kbit_s.map(show::brief);
        let cap = if self.kbit_s == NO_CAP {
            String::new()
        } else {
            format!(", {down} kbit/s down and {up} up")
        };
        format!(
            "{} ms{jitter}, {}% loss{cap}",
            show::brief(self.rtt_ms),
            self.loss
        )
    }
}
