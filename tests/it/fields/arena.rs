//! A small game in three dimensions, and a sender of it in JSON that can really make each fix.

use std::collections::BTreeMap;

use fastrand::Rng;
use serde_json::{Map, Value, json};

use crate::stacks::ws_frame;
use crate::support::*;

pub(crate) const HZ: f64 = 20.0;
pub(crate) const TICKS: u32 = 300;
pub(crate) const MODELS: [&str; 3] = ["fighter_blue", "freighter", "missile_small"];

#[derive(Clone)]
pub(crate) struct Ship {
    pub id: u16,
    pub model: usize,
    pub position: [f64; 3],
    pub velocity: [f64; 3],
    pub heading: f64,
    pub health: i16,
}

/// Each tick's ships. Freighters lie still, missiles fly straight, and fighters steer. Ship 1 lasts, and others are replaced.
pub(crate) fn worlds(seed: u64) -> Vec<Vec<Ship>> {
    let mut random = Rng::with_seed(seed);
    let new = |id: u16, random: &mut Rng| {
        let model = usize::from(id + 2) % 3;
        let mut vector = |size: f64| [(); 3].map(|()| size * (2.0 * random.f64() - 1.0));
        Ship {
            id,
            model,
            position: vector(400.0),
            velocity: vector([20.0, 0.0, 60.0][model]),
            heading: random.f64() * 6.0,
            health: 100,
        }
    };
    let (mut ships, mut last_id): (Vec<Ship>, u16) =
        ((1..=9).map(|id| new(id, &mut random)).collect(), 9);
    let tick = |_| {
        if random.u8(..25) == 0 {
            ships.remove(random.usize(1..ships.len()));
            last_id += 1;
            ships.push(new(last_id, &mut random));
        }
        for ship in &mut ships {
            if ship.model == 0 {
                ship.velocity = ship.velocity.map(|it| it + random.f64() - 0.5);
                ship.heading = (ship.heading + random.f64() * 0.1) % 6.0;
            }
            ship.position =
                std::array::from_fn(|axis| ship.position[axis] + ship.velocity[axis] / HZ);
            ship.health -= i16::from(random.u8(..60) == 0);
        }
        ships.clone()
    };
    (0..TICKS).map(tick).collect()
}

/// What the sender does to save bytes.
#[derive(Clone, Default)]
pub(crate) struct Fixes {
    /// The keys that go only with a ship's first record.
    pub once: Vec<String>,
    pub sends_changes: bool,
    pub has_short_keys: bool,
    pub has_numbers_for_names: bool,
    /// By key.
    pub steps: BTreeMap<String, f64>,
    pub reckoning: Option<f64>,
    pub radius: Option<f64>,
    pub deflates: bool,
    pub has_skins: bool,
}

pub(crate) const FLOATS: [&str; 7] = ["x", "y", "z", "vx", "vy", "vz", "heading"];

fn distance(a: [f64; 3], b: [f64; 3]) -> f64 {
    (0..3)
        .map(|axis| (a[axis] - b[axis]).powi(2))
        .sum::<f64>()
        .sqrt()
}

impl Fixes {
    fn key(&self, name: &str) -> String {
        const ALL: [&str; 13] = [
            "id", "model", "health", "x", "y", "z", "vx", "vy", "vz", "heading", "type", "tick",
            "ships",
        ];
        let letter = ALL
            .iter()
            .position(|it| *it == name)
            .filter(|_| self.has_short_keys);
        letter.map_or(name.to_owned(), |it| {
            char::from(b'a' + it as u8).to_string()
        })
    }

    fn record(&self, ship: &Ship) -> Map<String, Value> {
        let model = if self.has_numbers_for_names {
            json!(ship.model)
        } else {
            json!(MODELS[ship.model])
        };
        let mut record = Map::from_iter([
            ("id".to_owned(), json!(ship.id)),
            ("model".to_owned(), model),
            ("health".to_owned(), json!(ship.health)),
        ]);
        for (key, number) in FLOATS.into_iter().zip(
            ship.position
                .into_iter()
                .chain(ship.velocity)
                .chain([ship.heading]),
        ) {
            let number = self.steps.get(key).map_or(number, |step| {
                (number / step).round() / (1.0 / step).round()
            });
            record.insert(
                key.to_owned(),
                if number.fract() == 0.0 {
                    json!(number as i64)
                } else {
                    json!(number)
                },
            );
        }
        record.extend(self.has_skins.then(|| {
            (
                "skin".to_owned(),
                json!("textures/ships/shiny_hull_with_flames.png"),
            )
        }));
        record
    }

    pub(crate) fn snapshots(&self, seed: u64) -> Vec<String> {
        let mut known: BTreeMap<u16, (u32, Ship, Map<String, Value>)> = BTreeMap::new();
        let snapshot = |(tick, mut ships): (u32, Vec<Ship>)| {
            let own = ships[0].position;
            ships.retain(|it| {
                self.radius
                    .is_none_or(|radius| distance(it.position, own) <= radius)
            });
            let gone: Vec<u16> = known
                .extract_if(.., |id, _| ships.iter().all(|it| it.id != *id))
                .map(|it| it.0)
                .collect();
            let mut records = Vec::new();
            for ship in ships {
                let (whole, last) = (self.record(&ship), known.get(&ship.id));
                if let Some(((then, old, _), most)) = last.zip(self.reckoning) {
                    let predicted = std::array::from_fn(|axis| {
                        old.position[axis] + old.velocity[axis] * f64::from(tick - then) / HZ
                    });
                    if tick - then < HZ as u32
                        && old.health == ship.health
                        && distance(predicted, ship.position) <= most
                    {
                        continue;
                    }
                }
                let is_sent = |(key, value): &(&String, &Value)| {
                    *key == "id"
                        || last.is_none_or(|it| {
                            it.2[*key] != **value
                                || !(self.sends_changes || self.once.contains(key))
                        })
                };
                let record: Map<String, Value> = whole
                    .iter()
                    .filter(is_sent)
                    .map(|(key, value)| (self.key(key), value.clone()))
                    .collect();
                records.extend((record.len() > 1).then_some(record));
                known.insert(ship.id, (tick, ship, whole));
            }
            let name = if self.has_numbers_for_names {
                json!(1)
            } else {
                json!("snapshot")
            };
            let mut message = json!({ self.key("type"): name, self.key("tick"): tick, self.key("ships"): records });
            if !gone.is_empty() && (self.sends_changes || self.reckoning.is_some()) {
                message["gone"] = json!(gone);
            }
            message.to_string()
        };
        (0..).zip(worlds(seed)).map(snapshot).collect()
    }

    /// On WebSocket, in segments of an Ethernet path.
    pub(crate) fn play(&self, seed: u64) -> Match {
        let mut deflater = flate2::Compress::new(flate2::Compression::default(), false);
        let mut sends = vec![
            (
                0.5,
                0,
                b"GET / HTTP/1.1\r\nSec-WebSocket-Key: a\r\n\r\n".to_vec(),
            ),
            (
                0.51,
                1,
                b"HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\n\r\n".to_vec(),
            ),
        ];
        for (tick, text) in (0..).zip(self.snapshots(seed)) {
            let (time, mut packed) = (
                0.6 + f64::from(tick) / HZ,
                Vec::with_capacity(2 * text.len() + 64),
            );
            deflater
                .compress_vec(text.as_bytes(), &mut packed, flate2::FlushCompress::Sync)
                .unwrap();
            let frame = if self.deflates {
                ws_frame(0xc1, &packed[..packed.len() - 4])
            } else {
                ws_frame(0x81, text.as_bytes())
            };
            sends.extend(
                (0..)
                    .zip(frame.chunks(1448))
                    .map(|(at, it)| (time + f64::from(at) / 1e5, 1, it.to_vec())),
            );
            sends.push((
                time + 0.02,
                0,
                ws_frame(0x81, format!(r#"{{"type":"input","n":{tick}}}"#).as_bytes()),
            ));
        }
        let mut game = Match::new(1);
        game.connection([player(1), server()], sends);
        game
    }
}

/// One datagram to the player for each tick's ships.
pub(crate) fn on_udp(seed: u64, mut datagram: impl FnMut(u32, &[Ship]) -> Vec<u8>) -> Match {
    let (worlds, seconds, mut game) = (worlds(seed), f64::from(TICKS) / HZ, Match::new(seed));
    game.stream(player(1), server(), HZ, 0.0..seconds, |_, random| {
        noise(random, 30..40)
    });
    game.stream(server(), player(1), HZ, 0.02..seconds, |tick, _| {
        datagram(tick, &worlds[tick as usize])
    });
    game
}

/// The share of sends, in percent, in which something differs from the same ship's last.
pub(crate) fn changed_percent<T: PartialEq>(seed: u64, value: impl Fn(&Ship) -> T) -> f64 {
    let (mut last, mut counts) = (BTreeMap::new(), [0.0; 2]);
    for ship in worlds(seed).concat() {
        if let Some(old) = last.insert(ship.id, value(&ship)) {
            counts[usize::from(old != value(&ship))] += 1.0;
        }
    }
    100.0 * counts[1] / (counts[0] + counts[1])
}
