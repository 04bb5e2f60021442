//! `cargo bench`: makes large captures, and times wiregrove beside the peers that are installed.
//! Name parts to run only those: `cargo bench -- peers scale shapes window generate`. `huge` is run only if named.

mod inputs;
#[cfg(feature = "gui")]
mod window;

use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Result, ensure};
use inputs::Shape;

const PACKETS: usize = 10_000_000;
const ROUNDS: usize = 7;
const WIREGROVE: &str = env!("CARGO_BIN_EXE_wiregrove");

/// Wall seconds, or `None` if the program is not installed or fails.
fn seconds(words: &[&str]) -> Option<f64> {
    let started = Instant::now();
    let status = Command::new(words[0]).args(&words[1..]).stdout(Stdio::null()).stderr(Stdio::null()).status().ok()?;
    status.success().then(|| started.elapsed().as_secs_f64())
}

/// The median of each command. They take turns, so that a busy spell of the machine hits all alike.
fn race(commands: &[Vec<&str>], rounds: usize) -> Vec<Option<f64>> {
    let warm_up = commands.iter().map(|words| seconds(words).map(|_| Vec::new()));
    let mut times: Vec<Option<Vec<f64>>> = warm_up.collect();
    for _ in 0..rounds {
        commands
            .iter()
            .zip(&mut times)
            .for_each(|(words, times)| times.iter_mut().for_each(|times| times.extend(seconds(words))));
    }
    let median = |mut times: Vec<f64>| {
        times.sort_by(f64::total_cmp);
        times.get(times.len() / 2).copied()
    };
    times.into_iter().map(|times| median(times?)).collect()
}

fn report(file: &str) -> Vec<&str> {
    vec![WIREGROVE, "report", file, "--fail-on", "never"]
}

/// Peak resident bytes a packet, by GNU time.
fn memory(file: &str, packets: usize) -> String {
    let output = Command::new("time").args(["-f", "%M"]).args(report(file)).stdout(Stdio::null()).output().ok();
    let kibibytes = output.and_then(|output| String::from_utf8_lossy(&output.stderr).trim().parse::<f64>().ok());
    kibibytes.map_or("memory needs GNU time".to_owned(), |kibibytes| {
        format!("{:.1} bytes a packet", kibibytes * 1024.0 / packets as f64)
    })
}

fn input(name: &str, shape: Shape, packets: usize) -> Result<String> {
    Ok(inputs::file(name, shape, packets)?.display().to_string())
}

fn print_row(name: &str, time: Option<f64>, base: Option<f64>, remark: &str) {
    match time.zip(base) {
        Some((time, base)) => println!("  {name:<28} {time:>7.2} s {:>7.2} x  {remark}", time / base),
        None => println!("  {name:<28} not installed, or failed"),
    }
}

fn peers(file: &str) -> Result<()> {
    let flows = tempfile::tempdir()?;
    let flows = flows.path().display().to_string();
    let commands = [
        report(file),
        vec!["nfpcapd", "-r", file, "-w", &flows],
        vec!["capinfos", "-c", file],
        vec!["ndpiReader", "-q", "-i", file],
    ];
    let times = race(&commands, ROUNDS);
    ensure!(times[0].is_some(), "wiregrove failed");
    println!("Peers, against wiregrove, on {} MB", Path::new(file).metadata()?.len() / 1_000_000);
    print_row("wiregrove report", times[0], times[0], &memory(file, PACKETS));
    commands.iter().zip(&times).skip(1).for_each(|(words, &time)| print_row(words[0], time, times[0], ""));
    let tenth = input("box.pcap", Shape::ServerBox, PACKETS / 10)?;
    let tshark = seconds(&["tshark", "-q", "-r", &tenth, "-z", "conv,udp", "-z", "endpoints,ip", "-z", "io,stat,1"]);
    print_row("tshark, a tenth of it", tshark, times[0], "");

    let json = |threads: &str| {
        Command::new(WIREGROVE).args(["report", file, "--format", "json"]).env("RAYON_NUM_THREADS", threads).output()
    };
    ensure!(json("1")?.stdout == json("5")?.stdout, "the report depends on the number of threads");
    println!("  The JSON report is the same with 1 thread and with 5.");
    Ok(())
}

/// Each against the first.
fn variants(title: &str, files: &[(&str, &str, Shape, usize)], rounds: usize) -> Result<()> {
    let paths: Vec<String> =
        files.iter().map(|&(_, name, shape, packets)| input(name, shape, packets)).collect::<Result<_>>()?;
    let times = race(&paths.iter().map(|path| report(path)).collect::<Vec<_>>(), rounds);
    println!("{title}");
    for ((&(name, .., packets), path), &time) in files.iter().zip(&paths).zip(&times) {
        print_row(name, time, times[0], &memory(path, packets));
    }
    Ok(())
}

fn generate() {
    let words = [WIREGROVE, "model", "generate", "openarena", "--players", "100", "--seconds", "1500", "-o", "-"];
    let told = Command::new(words[0])
        .args(&words[1..])
        .stdout(Stdio::null())
        .output()
        .map(|output| output.stderr)
        .unwrap_or_default();
    let packets: f64 =
        String::from_utf8_lossy(&told).replace(|letter: char| !letter.is_ascii_digit(), "").parse().unwrap_or(0.0);
    race(&[words.to_vec()], 3)[0]
        .inspect(|time| println!("Generating\n  {:.1} million packets a second", packets / time / 1e6));
}

fn main() -> Result<()> {
    let named: Vec<String> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let is_wanted = |part: &str| named.iter().any(|name| name == part) || named.is_empty() && part != "huge";
    let usual = ("10 million packets", "box.pcap", Shape::ServerBox, PACKETS);
    let file = input(usual.1, usual.2, usual.3)?;
    if is_wanted("peers") {
        peers(&file)?;
    }
    if is_wanted("scale") {
        variants("Scale", &[("1 million packets", "box.pcap", Shape::ServerBox, PACKETS / 10), usual], ROUNDS)?;
        variants("Format", &[usual, ("the same as pcapng", "box.pcapng", Shape::ServerBox, PACKETS)], ROUNDS)?;
    }
    if is_wanted("huge") {
        variants("Huge", &[usual, ("100 million packets", "box.pcap", Shape::ServerBox, PACKETS * 10)], 1)?;
    }
    if is_wanted("shapes") {
        let shapes = [
            usual,
            ("one link", "one.pcap", Shape::OneLink, PACKETS),
            ("a million links", "many.pcap", Shape::MillionLinks, PACKETS),
            ("shuffled", "shuffled.pcap", Shape::Shuffled, PACKETS),
            ("every packet duplicated", "twice.pcap", Shape::Duplicated, PACKETS),
            ("every packet fires a rule", "faulty.pcap", Shape::EveryPacketFires, PACKETS),
        ];
        variants("Shapes", &shapes, 3)?;
    }
    if is_wanted("generate") {
        generate();
    }
    #[cfg(feature = "gui")]
    if is_wanted("window") {
        window::run(Path::new(&file));
    }
    Ok(())
}
