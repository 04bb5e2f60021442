//! A live stream, in pieces. The recording must open, and give the packets that were counted or else tell of damage.

#![no_main]

use wiregrove::base::progress::Progress;
use wiregrove::formats::{CaptureSource, Files, PartWriter, Spool};

libfuzzer_sys::fuzz_target!(|stream: &[u8]| {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut spool = Spool::new(PartWriter::single(file.reopen().unwrap(), file.path()));
    // The length chooses the pieces, so that any capture is a seed.
    let piece_len = [7, 61, 1500, usize::MAX][stream.len() % 4];
    let mut pieces = stream.chunks(piece_len);
    pieces.try_for_each(|piece| spool.take(piece)).ok();
    spool.end_stream().ok();
    spool.finish();
    if spool.followable_len() == 0 {
        return;
    }

    let sources = [CaptureSource::Path(file.path().to_owned())];
    let files = Files::open(&sources, None, &Progress::default()).unwrap();
    let (_, facts) = files.read(&|_| Ok(()), &mut |_| Ok(())).unwrap();
    // A block that is framed well is kept as it came, so only the reader finds damage inside it.
    if facts.files[0].lost_bytes == 0 {
        assert_eq!(facts.frames, spool.packets());
        assert!(!facts.files[0].is_cut_short);
    }
});
