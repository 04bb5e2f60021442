//! Every format says the same, and text stays text.

use wiregrove::base::show;
use wiregrove::report::ReportFormat;
use wiregrove::rules::RULES;

use crate::support::*;

#[test]
fn text_html_and_csv_agree_with_the_json() {
    let analysis = recorded("enet_loss_delay.pcap");
    let (report, [text, html, csv]) = (
        json_of(&analysis),
        [ReportFormat::Text, ReportFormat::Html, ReportFormat::Csv]
            .map(|format| written(&analysis, format)),
    );
    let rows: Vec<csv::StringRecord> = csv::Reader::from_reader(csv.as_bytes())
        .records()
        .map(Result::unwrap)
        .collect();
    for (host, row) in list(&report["hosts"])
        .iter()
        .zip(rows.iter().filter(|row| &row[0] == "host"))
    {
        let figures = [
            ("out", "pkt_s"),
            ("out", "kbit_s"),
            ("in", "pkt_s"),
            ("in", "kbit_s"),
        ]
        .map(|(way, key)| show::decimal(host["game"][way][key].as_f64()));
        let line = text
            .lines()
            .find(|line| line.contains(&format!("{} ", host["address"].as_str().unwrap())))
            .unwrap();
        assert!(
            figures.chunks(2).all(|pair| line
                .split_whitespace()
                .collect::<Vec<_>>()
                .windows(2)
                .any(|cells| cells == pair)),
            "{line}"
        );
        assert!(
            html.contains(
                &figures
                    .map(|figure| format!("<td class=\"number\">{figure}</td>"))
                    .concat()
            )
        );
        assert_near(&host["out"]["kbit_s"], row[5].parse().unwrap(), 0.01);
    }
    assert!(text.starts_with("PASS") && text.lines().all(|line| line.chars().count() <= 100));
    assert_eq!(
        text.matches("[large-payloads]").count(),
        1,
        "four players' fault is one entry"
    );
}

#[test]
fn each_format_states_its_profile_range_bytes_and_unchecked_rules() {
    let analysis = analyse(&Match::clean(1).pcap(), "extends = 'competitive'");
    for format in ReportFormat::ALL {
        let written = written(&analysis, format)
            .split_whitespace()
            .collect::<Vec<_>>()
            .join(" ");
        let words = if format == ReportFormat::Json {
            ["\"byte_layer\": \"ip\"", "\"range\""]
        } else {
            ["IP bytes", "0:00 to 0:40"]
        };
        assert!(
            words
                .iter()
                .chain(&["competitive", "no sequence number can be read"])
                .all(|word| written.contains(word)),
            "{format:?}"
        );
    }
}

#[test]
fn names_stay_text_in_every_format() {
    let profile = "[budget]\nserver_up = 9\n[[hosts]]\naddress = '10.0.0.1'\nname = \"=cmd|<script>\\\"&\\u001b[31m]]>\"";
    let analysis = analyse(&Match::clean(1).pcap(), profile);
    let [html, text, csv, junit] = [
        ReportFormat::Html,
        ReportFormat::Text,
        ReportFormat::Csv,
        ReportFormat::Junit,
    ]
    .map(|format| written(&analysis, format));
    assert!(
        !html.contains("<script")
            && !html.contains("http")
            && html.contains("&lt;script&gt;")
            && !text.contains('\u{1b}')
    );
    let cells: Vec<String> = csv::Reader::from_reader(csv.as_bytes())
        .records()
        .flat_map(|row| row.unwrap().iter().map(str::to_owned).collect::<Vec<_>>())
        .collect();
    assert!(
        cells.iter().any(|cell| cell.starts_with("'=cmd"))
            && !cells.iter().any(|cell| cell.starts_with('='))
    );
    let junit = roxmltree::Document::parse(&junit).unwrap();
    let named = |tag: &str| {
        junit
            .descendants()
            .filter(|node| node.has_tag_name(tag))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        (named("testcase").len(), named("failure").len()),
        (RULES.len(), 1)
    );
    assert!(
        named("failure")[0]
            .attribute("message")
            .unwrap()
            .contains("<script>\"&")
    );
}

#[test]
fn named_ranges_are_in_the_report() {
    let mut game = Match::new(1);
    game.stream(player(1), server(), 10.0, 0.0..20.0, |tick, random| {
        noise(random, if tick < 100 { 97..98 } else { 222..223 })
    });
    let report = json(
        &game.pcap(),
        "[[ranges]]\nname = 'Lobby'\nfrom = 0\nto = 9.9\n[[ranges]]\nname = 'Battle'\nfrom = 10\nto = 20",
    );
    assert_near(&report["ranges"][0]["kbit_s"], 100.0 / 9.9, 0.01);
    assert_near(&report["ranges"][1]["kbit_s"], 200.0 / 9.9, 0.01);
}
