//! Predicted savings against those of a sender that really makes the fixes, and what a plan may not do.

use super::arena::*;
use super::*;

fn total(fixes: &Fixes) -> f64 {
    fixes.play(6).json()["play"]["kbit_s"].as_f64().unwrap()
}

#[test]
fn each_lever_saves_what_the_real_fix_does() {
    let none = Fixes::default;
    let steps = FLOATS.map(|it| (it.to_owned(), 0.01)).into();
    let all = Fixes {
        sends_changes: true,
        has_short_keys: true,
        steps,
        reckoning: Some(0.5),
        ..none()
    };
    for (flags, fixed) in [
        (
            "--constants-once",
            Fixes {
                once: vec!["model".into()],
                ..none()
            },
        ),
        (
            "--changed-fields",
            Fixes {
                sends_changes: true,
                ..none()
            },
        ),
        (
            "--short-keys",
            Fixes {
                has_short_keys: true,
                ..none()
            },
        ),
        (
            "--strings-as-numbers",
            Fixes {
                has_numbers_for_names: true,
                ..none()
            },
        ),
        (
            "--quantise *=0.01",
            Fixes {
                steps: all.steps.clone(),
                ..none()
            },
        ),
        (
            "--dead-reckon 0.5",
            Fixes {
                reckoning: Some(0.5),
                ..none()
            },
        ),
        (
            "--interest 500 --own-entity 1",
            Fixes {
                radius: Some(500.0),
                ..none()
            },
        ),
        (
            "--changed-fields --short-keys --quantise *=0.01 --dead-reckon 0.5",
            all,
        ),
    ] {
        for deflates in [false, true] {
            let (before, fixed) = (
                Fixes { deflates, ..none() },
                Fixes {
                    deflates,
                    ..fixed.clone()
                },
            );
            let predicted = run(&before.play(6), &format!("whatif {flags}"), "")["saving_kbit_s"]
                .as_f64()
                .unwrap();
            let (real, whole) = (total(&before) - total(&fixed), total(&before));
            assert!(
                (predicted - real).abs() <= 0.02 * whole,
                "{flags}, {deflates}: {predicted} for {real} of {whole}"
            );
        }
    }
}

#[test]
fn an_area_of_interest_is_a_range_until_the_players_entity_is_named() {
    let game = Fixes::default().play(6);
    let (open, named) = (
        run(&game, "whatif --interest 500", ""),
        run(&game, "whatif --interest 500 --own-entity 1", ""),
    );
    let [least, most] = [0, 1].map(|end| open["saving_range_kbit_s"][end].as_f64().unwrap());
    assert!(
        least < most
            && (least - 1.0..most + 1.0).contains(&named["saving_kbit_s"].as_f64().unwrap())
    );
    assert!(open["saving_kbit_s"] == least && named["saving_range_kbit_s"].is_null());
}

#[test]
fn a_plan_that_is_carried_out_saves_what_it_said() {
    for (flags, budget) in [
        ("", 200),
        ("--without compress", 100),
        ("--without compress", 40),
        ("", 40),
    ] {
        let plan = run(
            &Fixes::default().play(6),
            &format!("plan --player-down {budget} {flags}"),
            "",
        );
        let mut fixes = Fixes::default();
        for step in list(&plan["steps"]) {
            let keys = || {
                list(&step["fields"]).iter().map(|it| {
                    it.as_str()
                        .unwrap()
                        .trim_start_matches("ships[].")
                        .to_owned()
                })
            };
            let figure = |clause: &str| {
                clause
                    .trim_end_matches(", to players")
                    .rsplit(' ')
                    .next()
                    .unwrap()
                    .parse::<f64>()
                    .unwrap()
            };
            let words = step["fix"].as_str().unwrap();
            match step["kind"].as_str().unwrap() {
                "constants-once" => fixes.once = keys().collect(),
                "changed-fields" => fixes.sends_changes = true,
                "numbers" => fixes.has_numbers_for_names = true,
                "short-keys" => fixes.has_short_keys = true,
                "compress" => fixes.deflates = words.contains("permessage-deflate"),
                "dead-reckon" => fixes.reckoning = Some(figure(words)),
                "quantise" => {
                    let clause = |key: &str| {
                        words
                            .split("; ")
                            .find(|it| it.split([' ', ',']).any(|word| word == key))
                            .unwrap()
                    };
                    fixes.steps = keys()
                        .map(|key| (key.clone(), figure(clause(&key))))
                        .collect();
                }
                other => panic!("{other}"),
            }
            assert_eq!(
                step["error"].is_string(),
                ["quantise", "dead-reckon"].contains(&step["kind"].as_str().unwrap())
            );
        }
        assert!(
            plan["verdict"] == "pass"
                && plan["steps"][0]["message"] == "snapshot"
                && plan["steps"][0]["fields"][0] == "ships[].model",
            "{}",
            plan["steps"]
        );
        assert!(!fixes.deflates || flags.is_empty());
        assert_near(
            &plan["saving_kbit_s"],
            total(&Fixes::default()) - total(&fixes),
            3.0,
        );
        assert_eq!(
            run(
                &fixes.play(6),
                &format!("report --player-down {budget}"),
                ""
            )["verdict"],
            "pass",
            "{flags} {budget}"
        );
    }
}

const TYPES: &str = r#"
[[protocols]]
name = "ours"
ports = [7777]
fields = [{ name = "kind", offset = 0, width = 1, role = "type", names = { 1 = "alpha", 2 = "beta", 3 = "gamma" } }]
"#;

/// To the player, `alpha` is one ship's state, `beta` an event on a timer, and `gamma` a table that never changes. The player's
/// `beta` is the same shot each time.
fn opaque() -> Match {
    let mut game = on_udp(7, |_, ships| {
        [1].into_iter()
            .chain(
                ships[0]
                    .position
                    .iter()
                    .chain(&ships[0].velocity)
                    .flat_map(|&it| ((it * 20.0) as i16).to_le_bytes()),
            )
            .chain([0; 200])
            .collect()
    });
    game.stream(server(), player(1), HZ, 0.03..15.0, |tick, random| {
        [&[2][..], &tick.to_le_bytes(), &noise(random, 200..201)].concat()
    });
    game.stream(server(), player(1), 5.0, 0.04..15.0, |_, _| {
        [vec![3], crate::messages::filler(1, 500)].concat()
    });
    game.stream(player(1), server(), HZ, 0.01..15.0, |_, _| {
        [vec![2], crate::messages::filler(2, 100)].concat()
    });
    game
}

fn steps(plan: &Value) -> Vec<(&str, &str)> {
    list(&plan["steps"])
        .iter()
        .map(|it| {
            (
                it["kind"].as_str().unwrap(),
                it["message"].as_str().unwrap_or_default(),
            )
        })
        .collect()
}

#[test]
fn only_state_is_thinned_and_no_event_or_input_is_thrown_away() {
    let plan = |profile: &str| {
        run(
            &opaque(),
            "plan --player-down 20 --player-up 10 --without compress,coalesce",
            &format!("{profile}{TYPES}"),
        )
    };
    assert_eq!(
        steps(&plan("")),
        [("on-change", "gamma"), ("rate", "alpha")]
    );
    assert_eq!(plan("")["verdict"], "fail");
    assert!(steps(&plan("[fields]\nstate = ['beta']")).contains(&("rate", "beta")));
}

#[test]
fn a_messages_budget_is_a_goal() {
    let plan = run(
        &opaque(),
        "plan",
        &format!("[message_budgets]\ngamma = 2\nalpha = 25\n{TYPES}"),
    );
    assert_eq!(
        (steps(&plan), &plan["verdict"]),
        (
            vec![("on-change", "gamma"), ("rate", "alpha")],
            &"pass".into()
        )
    );
}

#[test]
fn no_step_exceeds_the_delay_on_a_link_that_it_was_not_chosen_on() {
    // The second player is within budget, and gets its state twice as often.
    let mut game = opaque();
    game.stream(player(2), server(), HZ, 0.0..15.0, |_, random| {
        noise(random, 30..40)
    });
    game.stream(server(), player(2), 60.0, 0.01..15.0, |tick, _| {
        vec![1, tick as u8, 0, 0]
    });
    for most in [10.0, 35.0, 80.0] {
        let plan = run(
            &game,
            &format!("plan --player-down 40 --without compress,coalesce --max-delay-ms {most}"),
            &format!("[fields]\nstate = ['alpha']\n{TYPES}"),
        );
        // A rate that is slow enough for the first player delays the second one's state by more than 35 ms.
        assert_eq!(
            steps(&plan).contains(&("rate", "alpha")),
            most == 80.0,
            "{most}: {}",
            plan["steps"]
        );
        assert!(
            plan["max_added_delay_ms"].as_f64().unwrap() <= most,
            "{}",
            plan["steps"]
        );
    }
}

#[test]
fn a_snapshot_is_not_thinned_if_it_carries_events_in_any_form() {
    type More = fn(u32) -> String;
    let forms: [(More, More, bool); 6] = [
        (|_| String::new(), |_| String::new(), true),
        (
            |tick| format!(r#","shielded":{}"#, tick / 40 % 2 == 0),
            |_| String::new(),
            true,
        ),
        (
            |tick| format!(r#","launched":{}"#, tick % 9 == 0),
            |_| String::new(),
            false,
        ),
        (
            |tick| format!(r#","events":[{}]"#, if tick % 9 == 0 { "3" } else { "" }),
            |_| String::new(),
            false,
        ),
        (
            |_| String::new(),
            |tick| {
                if tick % 60 == 7 {
                    r#","won":{"by":3}"#
                } else {
                    ""
                }
                .to_owned()
            },
            false,
        ),
        (
            |_| String::new(),
            |_| r#","hits":[{"id":1,"amount":5},{"id":2,"amount":5}]"#.to_owned(),
            false,
        ),
    ];
    for (at, (of_ship, of_all, may_thin)) in forms.into_iter().enumerate() {
        let game = on_udp(1, |tick, ships| {
            let ships: Vec<String> = ships
                .iter()
                .map(|it| {
                    format!(
                        r#"{{"id":{},"x":{},"y":{}{}}}"#,
                        it.id,
                        it.position[0],
                        it.position[1],
                        of_ship(tick)
                    )
                })
                .collect();
            format!(
                r#"{{"tick":{tick},"ships":[{}]{}}}"#,
                ships.join(","),
                of_all(tick)
            )
            .into()
        });
        let plan = run(
            &game,
            "plan --player-down 8 --without compress,coalesce,changed-fields,dead-reckon --max-delay-ms 200",
            "",
        );
        assert_eq!(
            steps(&plan).iter().any(|it| it.0 == "rate"),
            may_thin,
            "{at}: {}",
            plan["steps"]
        );
    }
}

#[test]
fn what_is_left_after_fields_and_a_codec_together_is_right_too() {
    let fixed = Fixes {
        sends_changes: true,
        deflates: true,
        ..Fixes::default()
    };
    let game = Fixes::default();
    let saved = run(
        &game.play(6),
        "whatif --changed-fields --compress stream",
        "",
    )["saving_kbit_s"]
        .as_f64()
        .unwrap();
    assert_near(&(total(&game) - saved).into(), total(&fixed), 4.0);
}
