//! What the targets share: analysing a file, and making an encrypted connection out of the fuzzer's bytes.

use std::net::SocketAddr;
use std::sync::LazyLock;

use aes_gcm::{AeadInOut, Aes128Gcm, KeyInit};
use wiregrove::analysis::Study;
use wiregrove::base::progress::Progress;
use wiregrove::base::units::{Nanos, SECOND};
use wiregrove::formats::write::Writer;
use wiregrove::formats::{CaptureSource, LinkType};
use wiregrove::headers::wire;
use wiregrove::profile::Profile;
use wiregrove::report::{Report, ReportFormat};
use wiregrove::sample;
use wiregrove::transports::encrypted::Keys;

/// The random of every client's hello, by which the key log names the connection.
const RANDOM: [u8; 32] = [0x11; 32];
/// The traffic secrets of the client and the server.
pub const SECRETS: [[u8; 32]; 2] = [[0x22; 32], [0x33; 32]];
pub const TAG_LEN: usize = 16;

/// Takes a file through every reader, transport and rule, and returns its report. Without a format, its length
/// picks one.
pub fn report(file: &[u8], format: Option<ReportFormat>) -> Option<String> {
    static PROFILE: LazyLock<Profile> = LazyLock::new(sample::profile);
    let (mut keys, progress) = (Keys::default(), Progress::default());
    for (end, secret) in ["CLIENT", "SERVER"].into_iter().zip(SECRETS) {
        let [random, secret] = [RANDOM, secret].map(|it| format!("{:02x}", it[0]).repeat(32));
        keys.add(&format!("{end}_TRAFFIC_SECRET_0 {random} {secret}\n"));
    }
    let sources = [CaptureSource::memory("fuzz", file)];
    let study = Study::open_with_keys(&sources, PROFILE.clone(), false, keys, &progress).ok()?;
    let analysis = study.analyse(None, "", &progress).unwrap();

    let capture = &study.capture;
    for packet in capture.all_links().flat_map(|link| link.iter()).take(100) {
        if let Some(frame) = capture.frame(packet) {
            capture.layers(packet, &frame);
        }
    }
    read_fields(&analysis);
    let format = format.unwrap_or(ReportFormat::ALL[file.len() % ReportFormat::ALL.len()]);
    let mut text = Vec::new();
    let report = Report::new(&analysis, Default::default(), &progress).unwrap();
    report.write(format, false, &mut text).unwrap();
    Some(String::from_utf8(text).unwrap())
}

/// With inference, and then written again under every lever.
fn read_fields(analysis: &wiregrove::analysis::Analysis) {
    use wiregrove::fields::{Depth, FieldLever::*, OwnEntity};
    let links: Vec<_> = analysis.links().collect();
    let sample = analysis.sample_fields(&links, Depth::Full);
    analysis.field_rows(&sample, &analysis.message_types(&links));
    let reckoning = DeadReckon {
        distance: 1.0,
        refresh_seconds: 1.0,
    };
    let fixes = [
        ChangedOnly,
        ShortKeys,
        TextAsNumbers,
        Quantise("*".into(), 0.1),
        reckoning,
        Interest(9.0, OwnEntity::MostCrowded),
    ]
    .map(Into::into);
    for (position, read) in sample.types.iter().enumerate() {
        sample.saved_share(position, &fixes);
        read.tracks(position);
    }
}

/// Fails unless the file's report has each word. A target whose bytes stay encrypted would find nothing for ever.
pub fn assert_reports(file: &[u8], words: &[&str]) {
    let report = report(file, Some(ReportFormat::Json)).unwrap();
    for word in words {
        assert!(report.contains(word), "no {word} in {report}");
    }
}

/// One send of plain text.
#[derive(Clone, Copy)]
pub struct Chunk<'a> {
    /// 0 for the client, and 1 for the server.
    pub side: usize,
    /// The capture lacks it.
    pub is_lost: bool,
    /// From 0 to 15, for the target to choose how the text is wrapped.
    pub wrapping: u8,
    pub text: &'a [u8],
}

/// Splits the input into chunks: a byte of flags, a byte of length, and the text. A few chunks are repeated, since
/// a protocol is recognised only from a run of packets.
pub fn chunks(mut input: &[u8]) -> Vec<Chunk<'_>> {
    const FEWEST: usize = 48;
    let mut chunks = Vec::new();
    while let [flags, len, rest @ ..] = input {
        let (text, later) = rest.split_at(rest.len().min(usize::from(*len)));
        chunks.push(Chunk {
            side: usize::from(flags & 1),
            is_lost: flags & 0x0e == 0x0e,
            wrapping: flags >> 4,
            text,
        });
        input = later;
    }
    let count = chunks.len().max(FEWEST);
    chunks.into_iter().cycle().take(count).collect()
}

/// The sender and the receiver of what this side sends.
pub fn ends(side: usize) -> [SocketAddr; 2] {
    let ends = [([10, 0, 0, 11], 50_001), ([10, 0, 0, 1], 443)];
    [ends[side].into(), ends[1 - side].into()]
}

/// A capture of Ethernet frames, at a game's pace.
pub fn pcapng(frames: &[Vec<u8>]) -> Vec<u8> {
    const GAP: Nanos = SECOND / 20;
    let mut file = Vec::new();
    let mut writer = Writer::pcapng(&mut file).unwrap();
    for (position, frame) in (0..).zip(frames) {
        let (time, len) = (wire::EPOCH + position * GAP, frame.len() as u32);
        writer.frame(time, LinkType::ETHERNET, frame, len).unwrap();
    }
    file
}

/// The hellos of the client and the server, which agree on TLS_AES_128_GCM_SHA256 and this application protocol.
pub fn hellos(protocol: &[u8; 2]) -> [Vec<u8>; 2] {
    let alpn = [&[0, 9, 0, 16, 0, 5, 0, 3, 2], &protocol[..]].concat();
    let client = [&[0, 0, 2, 0x13, 1, 1, 0], &alpn[..]].concat();
    [(1, client), (2, vec![0, 0x13, 1, 0, 0, 0])].map(|(kind, rest)| {
        let len = (2 + RANDOM.len() + rest.len()) as u8;
        [&[kind, 0, 0, len, 3, 3], &RANDOM[..], &rest].concat()
    })
}

/// HKDF-Expand-Label (RFC 8446, section 7.1).
pub fn expand<const N: usize>(secret: &[u8], label: &str) -> [u8; N] {
    let label = format!("tls13 {label}");
    let info = [&[0, N as u8, label.len() as u8], label.as_bytes(), &[0]].concat();
    let mut output = [0; N];
    let hkdf = hkdf::Hkdf::<sha2::Sha256>::from_prk(secret).unwrap();
    hkdf.expand(&info, &mut output).unwrap();
    output
}

/// Encrypts one direction, as TLS 1.3 and QUIC do.
pub struct Encryptor {
    cipher: Aes128Gcm,
    iv: [u8; 12],
    /// The number of the next record or packet.
    pub number: u32,
}

impl Encryptor {
    /// QUIC puts a `prefix` before the labels.
    pub fn new(secret: &[u8], prefix: &str) -> Self {
        Self {
            cipher: Aes128Gcm::new(&expand::<16>(secret, &format!("{prefix}key")).into()),
            iv: expand(secret, &format!("{prefix}iv")),
            number: 0,
        }
    }

    /// The header, the encrypted text and its tag.
    pub fn seal(&mut self, header: &[u8], mut text: Vec<u8>) -> Vec<u8> {
        let mut nonce = self.iv;
        for (byte, mask) in nonce.iter_mut().rev().zip(self.number.to_le_bytes()) {
            *byte ^= mask;
        }
        self.number += 1;
        let (nonce, buffer) = (&nonce.into(), text.as_mut_slice().into());
        let tag = self.cipher.encrypt_inout_detached(nonce, header, buffer);
        [header, &text, &tag.unwrap()].concat()
    }
}
