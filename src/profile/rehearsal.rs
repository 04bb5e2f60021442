//! How badly a game may react to a bad network.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Problem;

/// The limits for one network.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReactionLimits {
    pub max_disconnects: Option<u32>,
    pub max_amplification: Option<f64>,
    pub max_wait_s: Option<f64>,
    pub max_recovery_s: Option<f64>,
}

/// A profile's `[rehearsal]`: the limits for every network, and those that differ for one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RehearsalLimits {
    max_disconnects: Option<u32>,
    max_amplification: Option<f64>,
    max_wait_s: Option<f64>,
    max_recovery_s: Option<f64>,
    pub networks: BTreeMap<String, ReactionLimits>,
}

impl RehearsalLimits {
    pub fn of(&self, network: &str) -> ReactionLimits {
        let own = self
            .networks
            .iter()
            .find(|it| it.0.eq_ignore_ascii_case(network))
            .map(|it| *it.1)
            .unwrap_or_default();
        ReactionLimits {
            max_disconnects: own.max_disconnects.or(self.max_disconnects),
            max_amplification: own.max_amplification.or(self.max_amplification),
            max_wait_s: own.max_wait_s.or(self.max_wait_s),
            max_recovery_s: own.max_recovery_s.or(self.max_recovery_s),
        }
    }

    pub(super) fn check(&self) -> Result<(), Problem> {
        for network in [""]
            .into_iter()
            .chain(self.networks.keys().map(String::as_str))
        {
            let own = self.of(network);
            for (key, value, least) in [
                ("max_amplification", own.max_amplification, 1.0),
                ("max_wait_s", own.max_wait_s, 0.0),
                ("max_recovery_s", own.max_recovery_s, 0.0),
            ] {
                if value.is_some_and(|it| !(least..=1e6).contains(&it)) {
                    let message = format!("`{key}` takes a number from {least} up");
                    return Err(match network {
                        "" => Problem::at(&[&"rehearsal", &key], message),
                        _ => Problem::at(&[&"rehearsal", &"networks", &network, &key], message),
                    });
                }
            }
        }
        Ok(())
    }
}
