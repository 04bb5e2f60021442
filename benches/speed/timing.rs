//! What a whole process costs, as GNU time tells it.

use std::process::{Command, Stdio};
use std::time::Instant;

#[derive(Clone, Copy)]
pub(crate) struct Cost {
    /// Seconds.
    pub wall: f64,
    pub cpu: f64,
    /// Resident at the peak.
    pub bytes: f64,
}

/// `None` if the program is not installed or fails.
fn cost(words: &[String]) -> Option<Cost> {
    // The inputs together may not fit in the page cache, and the disk is not what is timed.
    for mut file in words.iter().filter_map(|it| std::fs::File::open(it).ok()) {
        std::io::copy(&mut file, &mut std::io::sink()).ok();
    }
    let started = Instant::now();
    let output = Command::new("time")
        .args(["-f", "%U %S %M"])
        .args(words)
        .stdout(Stdio::null())
        .output()
        .ok()?;
    let wall = started.elapsed().as_secs_f64();
    let told = String::from_utf8_lossy(&output.stderr);
    let figures: Vec<f64> = told
        .lines()
        .last()?
        .split(' ')
        .filter_map(|word| word.parse().ok())
        .collect();
    let [user, system, kibibytes] = figures[..] else {
        return None;
    };
    output.status.success().then_some(Cost {
        wall,
        cpu: user + system,
        bytes: kibibytes * 1024.0,
    })
}

/// The median of each command. They take turns, so that a busy spell of the machine hits all alike.
pub(crate) fn race(commands: &[&[String]], rounds: usize) -> Vec<Option<Cost>> {
    let mut runs: Vec<Vec<Cost>> = vec![Vec::new(); commands.len()];
    for _ in 0..rounds {
        for (words, runs) in commands.iter().zip(&mut runs) {
            runs.extend(cost(words));
        }
    }
    let median = |mut runs: Vec<Cost>| {
        runs.sort_by(|a, b| a.wall.total_cmp(&b.wall));
        runs.get(runs.len() / 2).copied()
    };
    runs.into_iter().map(median).collect()
}
