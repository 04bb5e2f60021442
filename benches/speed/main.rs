//! `cargo bench`: makes large captures, and times wiregrove beside the peers that are installed.
//! Name parts to run only those: `cargo bench -- peers scale shapes packed commands models live relay window`.
//! `huge` is run only if named. A capture's path, such as an engine's recording, is replayed as one more shape.

mod inputs;
mod live;
mod relay;
mod timing;
#[cfg(feature = "gui")]
mod window;

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};
use inputs::Shape;
use timing::{Cost, race};

const PACKETS: usize = 10_000_000;
/// Enough for a steady ratio, in a third of the time and disk.
const PACKETS_OF_A_SHAPE: usize = 3_000_000;
/// A match of a few minutes.
const USUAL_PACKETS: usize = 50_000;
const WIREGROVE: &str = env!("CARGO_BIN_EXE_wiregrove");

/// A named command, and the packets of its input.
struct Entry {
    name: String,
    words: Vec<String>,
    packets: usize,
}

fn entry(name: &str, words: &[&str], packets: usize) -> Entry {
    Entry {
        name: name.to_owned(),
        words: words.iter().map(|&word| word.to_owned()).collect(),
        packets,
    }
}

fn input(name: &str, shape: Shape, packets: usize) -> Result<String> {
    Ok(inputs::file(name, shape, packets)?.display().to_string())
}

fn report(name: &str, file: &str, shape: Shape, packets: usize) -> Result<Entry> {
    Ok(entry(
        name,
        &[
            WIREGROVE,
            "report",
            &input(file, shape, packets)?,
            "--fail-on",
            "never",
        ],
        packets,
    ))
}

fn main_capture(packets: usize) -> Result<Entry> {
    report("the main capture", "box.pcap", Shape::ServerBox, packets)
}

/// Prints each entry against the first.
fn compare(title: &str, entries: &[Entry], rounds: usize) {
    let commands: Vec<&[String]> = entries.iter().map(|entry| &entry.words[..]).collect();
    let costs = race(&commands, rounds);
    println!(
        "{title}\n  {:<28} {:>17} {:>17} {:>15}",
        "", "wall", "CPU", "bytes a packet"
    );
    for (entry, cost) in entries.iter().zip(&costs) {
        let (Some(Cost { wall, cpu, bytes }), Some(first)) = (cost, &costs[0]) else {
            println!("  {:<28} not installed, or failed", entry.name);
            continue;
        };
        println!(
            "  {:<28} {wall:>6.2} s {:>6.2} x {cpu:>6.2} s {:>6.2} x {:>15.1}",
            entry.name,
            wall / first.wall,
            cpu / first.cpu,
            bytes / entry.packets as f64
        );
    }
}

fn peers(file: &str) -> Result<()> {
    let flows = tempfile::tempdir()?;
    let flows = flows.path().display().to_string();
    let entries = [
        entry("capinfos -c", &["capinfos", "-c", file], PACKETS),
        Entry {
            name: "wiregrove report".to_owned(),
            ..main_capture(PACKETS)?
        },
        entry("nfpcapd", &["nfpcapd", "-r", file, "-w", &flows], PACKETS),
        entry("ndpiReader", &["ndpiReader", "-q", "-i", file], PACKETS),
    ];
    compare(
        &format!(
            "Peers, on {} MB",
            Path::new(file).metadata()?.len() / 1_000_000
        ),
        &entries,
        7,
    );

    let json = |threads: &str| {
        Command::new(WIREGROVE)
            .args(["report", file, "--format", "json"])
            .env("RAYON_NUM_THREADS", threads)
            .output()
    };
    ensure!(
        json("1")?.stdout == json("5")?.stdout,
        "the report depends on the number of threads"
    );
    println!("  The JSON report is the same with 1 thread and with 5.");
    Ok(())
}

fn shapes() -> Result<()> {
    let shapes = [
        ("the main capture", "box.pcap", Shape::ServerBox),
        ("as pcapng", "box.pcapng", Shape::ServerBox),
        ("as NCF", "box.ncf", Shape::ServerBox),
        ("as IPv6", "ipv6.pcap", Shape::Ipv6),
        ("WebSocket", "websocket.pcap", Shape::WebSocket),
        (
            "six-second connections",
            "short.pcap",
            Shape::ShortConnections,
        ),
        ("a 24-hour soak", "soak.pcap", Shape::Soak),
        ("100 players", "hundred.pcap", Shape::HundredPlayers),
        ("a 64-peer mesh", "mesh.pcap", Shape::Mesh),
        ("one link", "one.pcap", Shape::OneLink),
        ("ten packets to a link", "many.pcap", Shape::MillionLinks),
        ("shuffled", "shuffled.pcap", Shape::Shuffled),
        ("every packet duplicated", "twice.pcap", Shape::Duplicated),
        (
            "every packet fires a rule",
            "faulty.pcap",
            Shape::EveryPacketFires,
        ),
        ("as a CommView text log", "box.txt", Shape::ServerBox),
    ];
    let entries: Vec<Entry> = shapes
        .into_iter()
        .map(|(name, file, shape)| report(name, file, shape, PACKETS_OF_A_SHAPE))
        .collect::<Result<_>>()?;
    compare("Shapes, at three million packets", &entries, 3);
    Ok(())
}

fn replayed(paths: &[&'static str]) -> Result<()> {
    let mut entries = vec![main_capture(PACKETS_OF_A_SHAPE)?];
    for &path in paths {
        let name = Path::new(path)
            .file_stem()
            .unwrap_or_default()
            .display()
            .to_string();
        entries.push(report(
            &name,
            &format!("replayed-{name}.pcap"),
            Shape::Replayed(path),
            PACKETS_OF_A_SHAPE,
        )?);
    }
    compare(
        "Your captures, replayed to three million packets",
        &entries,
        3,
    );
    Ok(())
}

/// Each archive beside its own tool, which only unpacks it.
fn packed() -> Result<()> {
    let packets = PACKETS_OF_A_SHAPE;
    let plain = input("box.pcap", Shape::ServerBox, packets)?;
    let mut entries = vec![main_capture(packets)?];
    for (tool, ending) in [("gzip", "gz"), ("zstd", "zst"), ("lz4", "lz4")] {
        let file = format!("{plain}.{ending}");
        if !Path::new(&file).exists()
            && let Ok(output) = Command::new(tool).args(["-1", "-c", &plain]).output()
        {
            std::fs::write(&file, output.stdout)?;
        }
        entries.push(entry(
            &format!("{tool} -d alone"),
            &[tool, "-d", "-c", &file],
            packets,
        ));
        entries.push(entry(
            &format!("report on {tool}"),
            &[WIREGROVE, "report", &file, "--fail-on", "never"],
            packets,
        ));
    }
    compare("Archives, at three million packets", &entries, 3);
    Ok(())
}

fn commands(name: &str, shape: Shape, packets: usize) -> Result<()> {
    let file = input(name, shape, packets)?;
    let commands = [
        ("report", "report FILE --fail-on never"),
        (
            "report as JSON",
            "report FILE --fail-on never --format json",
        ),
        (
            "report as HTML",
            "report FILE --fail-on never --format html",
        ),
        (
            "whatif, four levers",
            "whatif FILE --fail-on never --send-hz 20 --coalesce-ms 10 --drop-repeats --compress best",
        ),
        ("compare, both sides", "compare FILE FILE"),
        ("plan", "plan FILE --fail-on never --player-down 20"),
        ("explain", "explain FILE --at 5"),
        ("phases", "phases FILE"),
        ("trend, of two captures", "trend FILE FILE"),
        ("join, with itself", "join FILE FILE"),
        ("messages", "messages FILE"),
        ("fields", "fields FILE"),
        ("bytes", "bytes FILE"),
        ("project", "project FILE --players 16"),
        ("model fit", "model fit FILE -o -"),
    ];
    let with_file = |(name, line): (&str, &str)| {
        let words = line
            .split(' ')
            .map(|word| if word == "FILE" { &file } else { word });
        entry(
            name,
            &[WIREGROVE].into_iter().chain(words).collect::<Vec<_>>(),
            packets,
        )
    };
    compare(
        &format!("Commands on {name}, at {packets} packets"),
        &commands.map(with_file),
        3,
    );
    Ok(())
}

fn models() -> Result<()> {
    let few = input("one.pcap", Shape::OneLink, PACKETS_OF_A_SHAPE)?;
    let many = input("hundred.pcap", Shape::HundredPlayers, PACKETS_OF_A_SHAPE)?;
    let entries = [
        entry(
            "fit by players, two captures",
            &[
                WIREGROVE,
                "model",
                "fit",
                "--by-players",
                &few,
                &many,
                "-o",
                "-",
            ],
            2 * PACKETS_OF_A_SHAPE,
        ),
        entry(
            "generate 100 players, 25 min",
            &[
                WIREGROVE,
                "model",
                "generate",
                "openarena",
                "--players",
                "100",
                "--seconds",
                "1500",
                "-o",
                "-",
            ],
            PACKETS,
        ),
        entry(
            "load a 100 Mbit/s link",
            &[WIREGROVE, "model", "load", "openarena", "--link", "100000"],
            PACKETS,
        ),
    ];
    compare("Models", &entries, 1);
    Ok(())
}

fn main() -> Result<()> {
    let named: Vec<String> = std::env::args()
        .skip(1)
        .filter(|word| !word.starts_with('-'))
        .collect();
    let is_wanted =
        |part: &str| named.iter().any(|name| name == part) || named.is_empty() && part != "huge";
    let file = input("box.pcap", Shape::ServerBox, PACKETS)?;
    if is_wanted("peers") {
        peers(&file)?;
    }
    if is_wanted("scale") {
        let tenth = report("a tenth of it", "box.pcap", Shape::ServerBox, PACKETS / 10)?;
        compare("Scale", &[tenth, main_capture(PACKETS)?], 5);
    }
    if is_wanted("huge") {
        let huge = report(
            "ten times as much",
            "box.pcap",
            Shape::ServerBox,
            PACKETS * 10,
        )?;
        compare("Huge", &[main_capture(PACKETS)?, huge], 1);
    }
    if is_wanted("shapes") {
        shapes()?;
    }
    let paths: Vec<&str> = named
        .iter()
        .filter(|word| Path::new(word).is_file())
        .map(|path| &*path.clone().leak())
        .collect();
    if !paths.is_empty() {
        replayed(&paths)?;
    }
    if is_wanted("packed") {
        packed()?;
    }
    if is_wanted("commands") {
        commands("box.pcap", Shape::ServerBox, PACKETS_OF_A_SHAPE)?;
        commands("short.pcap", Shape::ShortConnections, PACKETS_OF_A_SHAPE)?;
        commands("hundred.pcap", Shape::HundredPlayers, USUAL_PACKETS)?;
    }
    if is_wanted("live") {
        live::run()?;
    }
    if is_wanted("relay") {
        relay::run()?;
    }
    if is_wanted("models") {
        models()?;
    }
    #[cfg(feature = "gui")]
    if is_wanted("window") {
        let report = race(&[&main_capture(PACKETS)?.words], 3)[0];
        window::run(Path::new(&file), report.map_or(f64::NAN, |it| it.wall));
    }
    Ok(())
}
