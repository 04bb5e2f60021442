//! What a type's name says of its messages.

/// What games mean by their usual words.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Meaning {
    /// Each counts, even one that equals the last.
    Event,
    Input,
    /// Each builds on the one before.
    Delta,
    /// Each replaces the one before.
    State,
}

/// The first that fits stands, so `hit_state` is an event.
const WORDS: [(Meaning, &[&str]); 4] = [
    (
        Meaning::Event,
        &[
            "hit", "shot", "shoot", "fire", "attack", "damage", "kill", "death", "chat", "event",
            "spawn", "despawn", "destroy", "pickup", "cast",
        ],
    ),
    (
        Meaning::Input,
        &[
            "input", "command", "cmd", "usercmd", "action", "control", "turn", "order",
        ],
    ),
    (Meaning::Delta, &["delta", "patch", "diff"]),
    (
        Meaning::State,
        &[
            "state",
            "snapshot",
            "sync",
            "transform",
            "position",
            "entities",
            "world",
        ],
    ),
];

/// By the name's last part, since a node's path or a class comes before a method.
pub fn meaning(name: &str) -> Option<Meaning> {
    let last = name.rsplit(':').next().unwrap_or(name);
    let parts = last.split(|it: char| !it.is_ascii_alphabetic());
    let words: Vec<String> = parts
        .flat_map(|part| super::word::humps(part, 0..part.len()).map(|it| part[it].to_lowercase()))
        .collect();
    // Godot's synchronizers are named after their nodes, which may be called anything.
    let words = if name.starts_with("sync ") {
        &words[..words.len().min(1)]
    } else {
        &words[..]
    };
    let has = |known: &[&str]| {
        words.iter().any(|word| {
            known.contains(&word.as_str())
                || word.strip_suffix('s').is_some_and(|it| known.contains(&it))
        })
    };
    WORDS.iter().find(|it| has(it.1)).map(|it| it.0)
}
