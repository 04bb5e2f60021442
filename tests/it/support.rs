//! Matches made to order, and ways to run wiregrove on them.

use std::net::SocketAddr;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;

use fastrand::Rng;
use serde_json::Value;
use wiregrove::analysis::{Analysis, Study};
use wiregrove::base::progress::Progress;
use wiregrove::formats::write::Writer;
use wiregrove::formats::{CaptureSource, LinkType};
use wiregrove::headers::Tcp;
use wiregrove::profile::Profile;
use wiregrove::report::{Report, ReportFormat};

use wiregrove::base::units::{MICROSECOND, Nanos};
use wiregrove::headers::wire::{EPOCH, tcp_frame, udp_frame};

pub(crate) fn at(text: &str) -> SocketAddr {
    text.parse().unwrap()
}

pub(crate) fn server() -> SocketAddr {
    at("10.0.0.1:7777")
}

pub(crate) fn player(number: u8) -> SocketAddr {
    SocketAddr::from(([10, 0, 0, 10 + number], 50_000 + u16::from(number)))
}

/// Those that an environment variable such as `PLAYTESTS=1000..3000` asks for, or else the usual ones.
pub(crate) fn seeds(variable: &str, usual: Range<u64>) -> Range<u64> {
    let asked = std::env::var(variable).ok().map(|text| {
        let (start, end) = text.split_once("..").unwrap();
        start.parse().unwrap()..end.parse().unwrap()
    });
    asked.unwrap_or(usual)
}

pub(crate) fn noise(random: &mut Rng, lengths: Range<usize>) -> Vec<u8> {
    (0..random.usize(lengths)).map(|_| random.u8(..)).collect()
}

pub(crate) fn rtp(number: u32, stream: u8, body: Vec<u8>) -> Vec<u8> {
    [
        &[0x80, 111][..],
        &(number as u16).to_be_bytes(),
        &(number * 960).to_be_bytes(),
        &[stream; 4],
        &body,
    ]
    .concat()
}

#[derive(Clone)]
pub(crate) struct Match {
    /// Times from the start, and Ethernet frames.
    pub frames: Vec<(Nanos, Vec<u8>)>,
    pub random: Rng,
}

impl Match {
    pub(crate) fn new(seed: u64) -> Self {
        Self {
            frames: Vec::new(),
            random: Rng::with_seed(seed),
        }
    }

    /// A server and two players who do nothing wrong for 40 s.
    pub(crate) fn clean(seed: u64) -> Self {
        let mut game = Self::new(seed);
        for number in 1..=2 {
            game.plays(player(number), server(), f64::from(number) * 0.11..40.0);
        }
        game
    }

    pub(crate) fn plays(
        &mut self,
        client: SocketAddr,
        server: SocketAddr,
        seconds: Range<f64>,
    ) -> &mut Self {
        self.stream(client, server, 15.0, seconds.clone(), |_, random| {
            noise(random, 60..80)
        });
        self.stream(
            server,
            client,
            15.0,
            seconds.start + 0.03..seconds.end,
            |_, random| noise(random, 150..250),
        )
    }

    fn push(&mut self, seconds: f64, build: impl FnOnce(&mut Vec<u8>, u16)) -> &mut Self {
        let mut frame = Vec::new();
        build(&mut frame, (self.frames.len() % 65_535) as u16 + 1);
        self.frames
            .push(((seconds * 1e6).round() as Nanos * MICROSECOND, frame));
        self
    }

    pub(crate) fn udp(
        &mut self,
        seconds: f64,
        from: SocketAddr,
        to: SocketAddr,
        payload: &[u8],
    ) -> &mut Self {
        self.push(seconds, |frame, id| {
            udp_frame(frame, id, from, to, payload).unwrap()
        })
    }

    pub(crate) fn tcp(
        &mut self,
        seconds: f64,
        ends: [SocketAddr; 2],
        [sequence, acknowledged]: [u32; 2],
        flags: u8,
        payload: &[u8],
    ) -> &mut Self {
        self.push(seconds, |frame, id| {
            tcp_frame(
                frame,
                id,
                ends,
                Tcp {
                    sequence,
                    acknowledged,
                    flags,
                },
                0,
                payload,
            )
            .unwrap()
        })
    }

    /// An empty payload is not sent.
    pub(crate) fn stream(
        &mut self,
        from: SocketAddr,
        to: SocketAddr,
        hz: f64,
        seconds: Range<f64>,
        mut payload: impl FnMut(u32, &mut Rng) -> Vec<u8>,
    ) -> &mut Self {
        for (tick, time) in (0..)
            .map(|tick| (tick, seconds.start + f64::from(tick) / hz))
            .take_while(|(_, time)| *time < seconds.end - 1e-9)
        {
            let payload = payload(tick, &mut self.random);
            if !payload.is_empty() {
                self.udp(time, from, to, &payload);
            }
        }
        self
    }

    /// A connection on which each message, from the client (0) or the server (1), acknowledges all before it.
    pub(crate) fn connection(
        &mut self,
        ends: [SocketAddr; 2],
        messages: impl IntoIterator<Item = (f64, usize, Vec<u8>)>,
    ) -> &mut Self {
        let mut messages: Vec<_> = messages.into_iter().collect();
        messages.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut next, way) = ([1, 1], |side: usize| [ends[side], ends[1 - side]]);
        self.tcp(messages[0].0 - 0.02, way(0), [0, 0], Tcp::SYN, &[])
            .tcp(
                messages[0].0 - 0.019,
                way(1),
                [0, 1],
                Tcp::SYN | Tcp::ACK,
                &[],
            );
        for (time, side, payload) in messages {
            self.tcp(
                time,
                way(side),
                [next[side], next[1 - side]],
                Tcp::ACK | Tcp::PSH,
                &payload,
            );
            next[side] += payload.len() as u32;
        }
        self
    }

    /// Splits the last IPv4 frame after `first` bytes of its IP payload.
    pub(crate) fn fragment_last(&mut self, first: usize) -> &mut Self {
        let (time, whole) = self.frames.pop().unwrap();
        for (body, flags) in [
            (&whole[34..34 + first], 0x2000),
            (&whole[34 + first..], first as u16 / 8),
        ] {
            let mut frame = [&whole[..34], body].concat();
            frame[16..18].copy_from_slice(&(20 + body.len() as u16).to_be_bytes());
            frame[20..22].copy_from_slice(&flags.to_be_bytes());
            self.frames.push((time, frame));
        }
        self
    }

    pub(crate) fn sorted(&self) -> Vec<(Nanos, Vec<u8>)> {
        let mut frames = self.frames.clone();
        frames.sort_by_key(|(time, _)| *time);
        frames
    }

    pub(crate) fn pcap(&self) -> Vec<u8> {
        pcapng(LinkType::ETHERNET, &self.sorted(), usize::MAX)
    }

    pub(crate) fn json(&self) -> Value {
        json(&self.pcap(), "")
    }
}

pub(crate) fn pcapng(link_type: LinkType, frames: &[(Nanos, Vec<u8>)], snap_len: usize) -> Vec<u8> {
    let mut file = Vec::new();
    let mut writer = Writer::pcapng(&mut file).unwrap();
    for (time, frame) in frames {
        writer
            .frame(
                EPOCH + time,
                link_type,
                &frame[..frame.len().min(snap_len)],
                frame.len() as u32,
            )
            .unwrap();
    }
    file
}

pub(crate) fn open(sources: &[CaptureSource], profile: &str) -> anyhow::Result<Analysis> {
    Study::open(
        sources,
        Profile::parse("test.toml", profile)?,
        false,
        &Progress::default(),
    )?
    .analyse(None, "", &Progress::default())
}

pub(crate) fn analyse(file: &[u8], profile: &str) -> Analysis {
    open(&[CaptureSource::memory("match", file)], profile).unwrap()
}

pub(crate) fn written(analysis: &Analysis, format: ReportFormat) -> String {
    let mut text = Vec::new();
    Report::new(analysis, Default::default(), &Progress::default())
        .unwrap()
        .write(format, false, &mut text)
        .unwrap();
    String::from_utf8(text).unwrap()
}

pub(crate) fn json_of(analysis: &Analysis) -> Value {
    serde_json::from_str(&written(analysis, ReportFormat::Json)).unwrap()
}

pub(crate) fn json(file: &[u8], profile: &str) -> Value {
    json_of(&analyse(file, profile))
}

pub(crate) fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

pub(crate) fn recording(name: &str) -> String {
    in_project(&format!("tests/recordings/{name}.gz"))
        .display()
        .to_string()
}

pub(crate) fn recorded(name: &str) -> Analysis {
    open(&[CaptureSource::Path(recording(name).into())], "").unwrap()
}

pub(crate) fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn ends_with(end: &Value, suffix: &str) -> bool {
    end["address"]
        .as_str()
        .is_some_and(|address| address.ends_with(suffix))
}

/// The busiest link between addresses that end so.
pub(crate) fn link<'a>(report: &'a Value, from: &str, to: &str) -> &'a Value {
    let links = list(&report["links"])
        .iter()
        .filter(|link| ends_with(&link["from"], from) && ends_with(&link["to"], to));
    links.max_by_key(|link| link["packets"].as_u64()).unwrap()
}

pub(crate) fn host<'a>(report: &'a Value, address: &str) -> &'a Value {
    list(&report["hosts"])
        .iter()
        .find(|host| ends_with(host, address))
        .unwrap()
}

pub(crate) fn findings<'a>(report: &'a Value, rule: &str) -> Vec<&'a Value> {
    list(&report["findings"])
        .iter()
        .filter(|finding| finding["rule"] == rule)
        .collect()
}

pub(crate) fn has_note(report: &Value, kind: &str) -> bool {
    list(&report["capture"]["notes"])
        .iter()
        .any(|note| note["kind"] == kind)
}

#[track_caller]
pub(crate) fn assert_near(value: &Value, expected: f64, percent: f64) {
    let is_near = value
        .as_f64()
        .is_some_and(|value| (value - expected).abs() <= expected.abs() * percent / 100.0 + 1e-6);
    assert!(is_near, "{value} is not within {percent}% of {expected}");
}

pub(crate) struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

/// Waits for what another thread or program brings about.
#[track_caller]
pub(crate) fn eventually(mut holds: impl FnMut() -> bool) {
    let started = std::time::Instant::now();
    while !holds() {
        assert!(started.elapsed().as_secs() < 60, "it never came true");
        std::thread::sleep(std::time::Duration::from_millis(20));
    }
}

impl Outcome {
    pub(crate) fn of(command: &mut Command) -> Self {
        let output = command.output().unwrap();
        let [out, err] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Self {
            status: output.status.code().unwrap(),
            out,
            err,
        }
    }
    pub(crate) fn json(&self) -> Value {
        serde_json::from_str(&self.out).expect(&self.err)
    }

    #[track_caller]
    pub(crate) fn assert_refused(&self, cause: &str) {
        assert!(
            self.status == 2 && self.err.contains(cause) && self.out.is_empty(),
            "status {}, expected `{cause}` in: {}",
            self.status,
            self.err
        );
    }
}

/// A folder to run the program in.
pub(crate) struct Desk(tempfile::TempDir);

impl Desk {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the clean match as match.pcapng.
    pub(crate) fn with_match() -> Self {
        let desk = Self::new();
        desk.put("match.pcapng", Match::clean(1).pcap());
        desk
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn put(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn get(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub(crate) fn text(&self, name: &str) -> String {
        String::from_utf8(self.get(name)).unwrap()
    }

    pub(crate) fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wiregrove"));
        command
            .current_dir(self.0.path())
            .args(words.split_whitespace());
        command
            .env_remove("DISPLAY")
            .env_remove("WAYLAND_DISPLAY")
            .env_remove("CLICOLOR_FORCE")
            .env_remove("NO_COLOR");
        command
    }

    /// `more` are arguments that hold spaces.
    pub(crate) fn run_with(&self, words: &str, more: &[&str]) -> Outcome {
        Outcome::of(self.command(words).args(more))
    }

    pub(crate) fn run(&self, words: &str) -> Outcome {
        self.run_with(words, &[])
    }
}
