//! Neither the size of a file, nor other traffic in it, nor the number of threads changes an answer.

use serde_json::Value;
use wiregrove::formats::{CaptureSource, Files, LinkType};
use wiregrove::headers::wire::EPOCH;

use crate::support::*;

/// A recording's frames, which must be Ethernet's.
fn as_match(name: &str) -> Match {
    let files = Files::open(
        &[CaptureSource::Path(recording(name).into())],
        None,
        &Default::default(),
    );
    let (mut game, mut start) = (Match::new(1), None);
    let read = files.unwrap().read(&|_| Ok(()), &mut |batch| {
        for frame in &batch.frames {
            assert_eq!(frame.link_type, LinkType::ETHERNET);
            let time = frame.time - *start.get_or_insert(frame.time);
            game.frames.push((time, batch.bytes(frame).to_vec()));
        }
        Ok(())
    });
    assert!(read.is_ok() && start > Some(EPOCH / 2));
    game
}

#[test]
fn padding_and_threads_change_no_answer() {
    for name in ["enet_loss_delay.pcap", "websocket_before.pcap"] {
        let (desk, mut game) = (Desk::new(), as_match(name));
        desk.put("small.pcapng", game.pcap());
        // 67 MB of frames without IP, after the last packet, so that no packet gets another number.
        let end = game.frames.last().unwrap().0;
        game.frames
            .extend((0..1100).map(|_| (end, vec![0xee; 61_000])));
        desk.put("large.pcapng", game.pcap());
        for words in ["report --from 3 --to 25 --player-down 20", "messages"] {
            let answer = |file: &str, threads: &str| {
                let mut command = desk.command(&format!("{words} {file} --format json"));
                let mut answer = Outcome::of(command.env("RAYON_NUM_THREADS", threads)).json();
                answer["capture"] = Value::Null;
                answer
            };
            let expected = answer("small.pcapng", "1");
            assert!(expected.to_string().len() > 1000);
            assert_eq!(answer("large.pcapng", "2"), expected, "{name}: {words}");
            assert_eq!(answer("small.pcapng", "7"), expected, "{name}: {words}");
        }
    }
}

#[test]
fn a_crowd_of_other_conversations_does_not_cost_the_game_its_second_look() {
    let mut game = crate::messages::late_netcode();
    game.frames
        .retain(|frame| frame.0 < 4 * wiregrove::base::units::SECOND);
    let layers = |game: &Match| link(&game.json(), "10.0.0.1", "10.0.0.11")["layers"].clone();
    assert_eq!(layers(&game)[1], "ngo");
    // 1,000 that are longer, and just as undecided after their opening.
    for number in 0..1000_u16 {
        let from = std::net::SocketAddr::from(([10, 9, 0, 1], 20_000 + number));
        game.stream(from, at("10.9.0.2:9"), 1000.0, 1.0..1.125, |tick, _| {
            vec![tick as u8 | 1]
        });
    }
    assert_eq!(layers(&game)[1], "ngo");
}
