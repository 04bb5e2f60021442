//! The columns of the tables that the window and the reports share.

use std::sync::Arc;

pub(crate) use super::message_table::{messages, messages_by_range};
use super::parts::{MAX_ROWS, push_table};
use crate::analysis::{Analysis, Measurement, RangeSummary};
use crate::base::show;
use crate::capture::LinkId;
use crate::game::HostId;
use crate::metrics::Direction::{self, In, Out};
use crate::metrics::Traffic;
use crate::render::{Cell, Page, Table};

/// A column of a table of hosts or links: its header, and how to get a row's cell from `Of`.
pub(crate) struct TableColumn<Id, Of = Analysis> {
    pub header: &'static str,
    pub cell: fn(&Of, Id) -> Cell,
}

impl<Id, Of> Clone for TableColumn<Id, Of> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<Id, Of> Copy for TableColumn<Id, Of> {}

const fn column<Id, Of>(header: &'static str, cell: fn(&Of, Id) -> Cell) -> TableColumn<Id, Of> {
    TableColumn { header, cell }
}

pub(crate) fn table<Id: Copy, Of>(
    analysis: &Of,
    columns: &[TableColumn<Id, Of>],
    ids: impl IntoIterator<Item = Id>,
) -> Table {
    let row = |id: Id| columns.iter().map(|it| (it.cell)(analysis, id)).collect();
    let headers: Vec<_> = columns.iter().map(|column| column.header).collect();
    Table::new(&headers, ids.into_iter().map(row))
}

pub(crate) fn host_cell(analysis: &Measurement, host: HostId) -> Cell {
    Cell::Host(host, analysis.game().hue(host), analysis.game().name(host))
}

fn mean(it: &Measurement, host: HostId, direction: Direction) -> Cell {
    Cell::decimal(it.leading(host, direction).kbit_s())
}

fn peak(it: &Measurement, host: HostId, direction: Direction) -> Cell {
    Cell::decimal(it.leading(host, direction).peak_kbit_s())
}

fn mean_packets(it: &Measurement, host: HostId, direction: Direction) -> Cell {
    Cell::decimal(it.leading(host, direction).pkt_s())
}

fn peak_packets(it: &Measurement, host: HostId, direction: Direction) -> Cell {
    Cell::Figure(it.leading(host, direction).peak_pkt_s(), 0)
}

fn of_budget(it: &Measurement, host: HostId) -> Cell {
    Cell::Load(it.worst_budget_share(host))
}

/// The busiest second that the budget is held against, in the direction with less headroom or else with more traffic.
fn tightest_peak(it: &Measurement, host: HostId) -> Cell {
    let peak = |way: Direction| it.leading(host, way).peak_play_kbit_s();
    let [out, r#in] = Direction::BOTH.map(|way| (it.budget_share(host, way), peak(way)));
    let (way, word) = if r#in > out { (In, "in") } else { (Out, "out") };
    Cell::Figures(format!("{} {word}", show::fixed(peak(way), 0)))
}

/// The rates keep up with a dragged range, and the links' health follows a moment later.
pub(crate) struct LatestFigures {
    pub rates: Arc<Measurement>,
    pub judged: Arc<Analysis>,
}

const SHORT_NAME: TableColumn<HostId, LatestFigures> =
    column("Name", |it, host| host_cell(&it.rates, host));
const SHORT_TRIP: TableColumn<HostId, LatestFigures> = column("RTT", |it, host| {
    Cell::Figure(it.judged.rtt_ms(host).unwrap_or(f64::NAN), 0)
});
const SHORT_LOSS: TableColumn<HostId, LatestFigures> = column("Loss", |it, host| {
    let game = it.judged.game();
    let links = game.links_from(host).iter().chain(game.links_to(host));
    let shares = links
        .filter(|_| game.host(host).role.is_player())
        .filter(|&&link| game.route(link).class.is_judged())
        .filter_map(|&link| it.judged.health(link).loss_share());
    Cell::Percent(100.0 * shares.fold(f64::NAN, f64::max))
});

/// The window's short tables.
pub(crate) const BANDWIDTH_IN_BRIEF: &[TableColumn<HostId, LatestFigures>] = &[
    SHORT_NAME,
    column("Out", |it, host| mean(&it.rates, host, Out)),
    column("In", |it, host| mean(&it.rates, host, In)),
    column("Peak", |it, host| tightest_peak(&it.rates, host)),
    column("Budget", |it, host| of_budget(&it.rates, host)),
    SHORT_TRIP,
    SHORT_LOSS,
];
pub(crate) const PACKETS_IN_BRIEF: &[TableColumn<HostId, LatestFigures>] = &[
    SHORT_NAME,
    column("Out", |it, host| mean_packets(&it.rates, host, Out)),
    column("Peak out", |it, host| peak_packets(&it.rates, host, Out)),
    column("In", |it, host| mean_packets(&it.rates, host, In)),
    column("Peak in", |it, host| peak_packets(&it.rates, host, In)),
    SHORT_TRIP,
    SHORT_LOSS,
];

const NAME: TableColumn<HostId> = column("Host", |it, host| host_cell(it, host));
const ADDRESS: TableColumn<HostId> =
    column("Address", |it, host| Cell::text(it.game().host(host).end));
const ROLE: TableColumn<HostId> = column("Role", |it, host| {
    Cell::text(it.game().host(host).role.name())
});
const OUT_PACKETS: TableColumn<HostId> =
    column("Out\npkt/s", |it, host| mean_packets(it, host, Out));
const OUT: TableColumn<HostId> = column("Out\nkbit/s", |it, host| mean(it, host, Out));
const IN_PACKETS: TableColumn<HostId> = column("In\npkt/s", |it, host| mean_packets(it, host, In));
const IN: TableColumn<HostId> = column("In\nkbit/s", |it, host| mean(it, host, In));
const PEAK_OUT: TableColumn<HostId> = column("Peak out\nkbit/s", |it, host| peak(it, host, Out));
const PEAK_IN: TableColumn<HostId> = column("Peak in\nkbit/s", |it, host| peak(it, host, In));
const VOICE_OUT: TableColumn<HostId> = column("Voice out\nkbit/s", |it, host| {
    Cell::decimal(it.leading(host, Out).voice_kbit_s())
});
const VOICE_IN: TableColumn<HostId> = column("Voice in\nkbit/s", |it, host| {
    Cell::decimal(it.leading(host, In).voice_kbit_s())
});
const OF_BUDGET: TableColumn<HostId> = column("Of\nbudget", |it, host| of_budget(it, host));
const OTHER_OUT: TableColumn<HostId> = column("Other out\nkbit/s", |it, host| {
    Cell::decimal(it.other_kbit_s(host, Out))
});
const OTHER_IN: TableColumn<HostId> = column("Other in\nkbit/s", |it, host| {
    Cell::decimal(it.other_kbit_s(host, In))
});
const WHOLE_TRIP: TableColumn<HostId> =
    column("RTT\nms", |it, host| Cell::decimal(it.rtt_ms(host)));

pub(crate) const NETGROVE: &[TableColumn<HostId>] = &[
    NAME,
    ADDRESS,
    OUT_PACKETS,
    OUT,
    IN_PACKETS,
    IN,
    VOICE_OUT,
    VOICE_IN,
    WHOLE_TRIP,
];
pub(crate) const HOSTS_IN_BRIEF: &[TableColumn<HostId>] = &[
    NAME,
    ADDRESS,
    OUT_PACKETS,
    OUT,
    PEAK_OUT,
    IN_PACKETS,
    IN,
    PEAK_IN,
    VOICE_OUT,
    VOICE_IN,
    OF_BUDGET,
];
/// What the game's hosts exchange besides.
pub(crate) const BESIDE_GAME: &[TableColumn<HostId>] = &[NAME, OTHER_OUT, OTHER_IN];
/// The name comes last, where its length costs the figures no room.
pub(crate) const BYSTANDERS: &[TableColumn<HostId>] = &[
    ADDRESS,
    ROLE,
    column("IP\nbytes", |it, host| {
        Cell::count(it.rates.host(host, Out).ip_bytes + it.rates.host(host, In).ip_bytes)
    }),
    OUT,
    IN,
    column("Name", |it, host| {
        let known = it.game().host(host);
        let name = Some(known.name()).filter(|name| *name != known.end.to_string());
        Cell::Text(name.unwrap_or_default())
    }),
];

/// The game's bytes at each layer, and those of all else.
pub(crate) fn layers(analysis: &Analysis) -> Table {
    let row = |(name, is_judged): (&str, bool)| {
        let is_meant = |link: &LinkId| analysis.game().route(*link).class.is_judged() == is_judged;
        let sum = |figure: fn(&Traffic) -> u64| -> u64 {
            let links = analysis.links().filter(is_meant);
            links.map(|link| figure(analysis.rates.link(link))).sum()
        };
        let (packets, payload) = (sum(|it| it.packets), sum(|it| it.payload_bytes));
        let (ip, frame) = (sum(|it| it.ip_bytes), sum(|it| it.frame_bytes));
        let mut row = vec![Cell::text(name)];
        row.extend([packets, payload, ip, frame].map(Cell::count));
        row.push(Cell::Percent(100.0 * (ip - payload) as f64 / ip as f64));
        (packets > 0).then_some(row)
    };
    let headers = [
        "Traffic",
        "Packets",
        "Payload\nbytes",
        "IP\nbytes",
        "Frame\nbytes",
        "Headers\nof IP",
    ];
    let parts = [("Game and voice", true), ("Other", false)];
    Table::new(&headers, parts.into_iter().filter_map(row))
}

pub(crate) const HOSTS: &[TableColumn<HostId>] = &[
    NAME,
    ADDRESS,
    ROLE,
    OUT,
    PEAK_OUT,
    OUT_PACKETS,
    column("Peak out\npkt/s", |it, host| peak_packets(it, host, Out)),
    IN,
    PEAK_IN,
    IN_PACKETS,
    column("Peak in\npkt/s", |it, host| peak_packets(it, host, In)),
    VOICE_OUT,
    VOICE_IN,
    OF_BUDGET,
    WHOLE_TRIP,
    OTHER_OUT,
    OTHER_IN,
];

/// Game and voice during play, which is what budgets are held against.
pub(crate) const HEADROOM: &[TableColumn<HostId, Measurement>] = &[
    column("Host", host_cell),
    column("Peak out\nkbit/s", |it, host| {
        Cell::decimal(it.leading(host, Out).peak_play_kbit_s())
    }),
    column("Budget\nkbit/s", |it, host| {
        Cell::decimal(it.study.budget(host, Out))
    }),
    column("Headroom\nkbit/s", |it, host| {
        Cell::decimal(it.headroom(host, Out))
    }),
    column("Peak in\nkbit/s", |it, host| {
        Cell::decimal(it.leading(host, In).peak_play_kbit_s())
    }),
    column("Budget\nkbit/s", |it, host| {
        Cell::decimal(it.study.budget(host, In))
    }),
    column("Headroom\nkbit/s", |it, host| {
        Cell::decimal(it.headroom(host, In))
    }),
    column("Of\nbudget", of_budget),
];

const FROM: TableColumn<LinkId> =
    column("From", |it, link| host_cell(it, it.game().route(link).from));
const TO: TableColumn<LinkId> = column("To", |it, link| host_cell(it, it.game().route(link).to));
const CLASS: TableColumn<LinkId> = column("Class", |it, link| {
    Cell::text(it.game().route(link).class.name())
});
const PROTOCOL: TableColumn<LinkId> = column("Protocol", |it, link| {
    let mark = if it.health(link).is_inferred {
        ", inferred"
    } else {
        ""
    };
    Cell::Text(it.capture().protocol_name(link) + mark)
});
const PACKETS: TableColumn<LinkId> = column("Mean\npkt/s", |it, link| {
    Cell::decimal(it.rates.link(link).pkt_s())
});
const RATE: TableColumn<LinkId> = column("Mean\nkbit/s", |it, link| {
    Cell::decimal(it.rates.link(link).kbit_s())
});
const PEAK: TableColumn<LinkId> = column("Peak\nkbit/s", |it, link| {
    Cell::decimal(it.rates.link(link).peak_kbit_s())
});
const TICK: TableColumn<LinkId> = column("Tick\nHz", |it, link| {
    Cell::decimal(it.health(link).tick.map(|tick| tick.hz))
});
const LOST: TableColumn<LinkId> = column("Lost\npackets", |it, link| {
    Cell::Count(it.health(link).lost)
});
const RESENT: TableColumn<LinkId> = column("Resent\npackets", |it, link| {
    Cell::Count(it.health(link).resent)
});
const ROUND_TRIP: TableColumn<LinkId> =
    column("RTT\nms", |it, link| Cell::decimal(it.health(link).rtt_ms));
pub(crate) const PROCESS: TableColumn<LinkId> = column("Process", |it, link| {
    Cell::text(it.game().program(it.capture(), link).unwrap_or_default())
});

const PORTS: TableColumn<LinkId> = column("Ports", |it, link| {
    let link = it.capture().link(link);
    let ports = link.from.port.zip(link.to.port);
    Cell::Text(ports.map_or(String::new(), |(from, to)| format!("{from} to {to}")))
});

/// Where no game was found, and the user is to name its port.
pub(crate) const CANDIDATES: &[TableColumn<LinkId>] =
    &[FROM, TO, PORTS, CLASS, PROTOCOL, PACKETS, RATE, PEAK];
pub(crate) const LINKS_IN_BRIEF: &[TableColumn<LinkId>] = &[
    FROM, TO, CLASS, PROTOCOL, PACKETS, RATE, PEAK, TICK, LOST, RESENT, ROUND_TRIP,
];
pub(crate) const LINKS: &[TableColumn<LinkId>] = &[
    FROM,
    TO,
    CLASS,
    PROTOCOL,
    RATE,
    PACKETS,
    TICK,
    column("Loss", |it, link| {
        Cell::Percent(100.0 * it.health(link).loss_share().unwrap_or(f64::NAN))
    }),
    column("Resent", |it, link| {
        Cell::Percent(100.0 * it.health(link).resend_share().unwrap_or(f64::NAN))
    }),
    ROUND_TRIP,
    PEAK,
    LOST,
    column("Jitter\nms", |it, link| {
        Cell::decimal(it.health(link).tick.map(|tick| tick.jitter_ms))
    }),
    column("Packets\na tick", |it, link| {
        Cell::decimal(it.health(link).tick.map(|tick| tick.packets_per_tick))
    }),
    column("Late\npackets", |it, link| {
        Cell::Count(it.health(link).reordered)
    }),
    RESENT,
    column("Needless\nresends", |it, link| {
        Cell::Count(it.health(link).needless_resends)
    }),
    column("Longest wait\nms", |it, link| {
        Cell::decimal(it.health(link).longest_wait.map(crate::base::units::millis))
    }),
    column("Lost later\npackets", |it, link| {
        Cell::Count(it.health(link).lost_later)
    }),
    column("Payload\nbytes", |it, link| {
        Cell::decimal(it.rates.link(link).mean_payload())
    }),
    PORTS,
];

/// With the round trip's column marked, if any player's rests on an inferred header.
pub(crate) fn host_columns(
    analysis: &Analysis,
    columns: &[TableColumn<HostId>],
) -> Vec<TableColumn<HostId>> {
    let is_inferred = analysis
        .cast()
        .any(|host| analysis.healths.is_round_trip_inferred(host));
    let marked = |&column: &TableColumn<HostId>| TableColumn {
        header: if is_inferred && column.header == WHOLE_TRIP.header {
            "Inferred\nRTT ms"
        } else {
            column.header
        },
        ..column
    };
    columns.iter().map(marked).collect()
}

/// With a process column if the file names any.
pub(crate) fn link_columns(
    analysis: &Analysis,
    columns: &[TableColumn<LinkId>],
) -> Vec<TableColumn<LinkId>> {
    let process = analysis.capture().knows_processes().then_some(PROCESS);
    columns.iter().copied().chain(process).collect()
}

pub(crate) fn ranges(analysis: &Analysis, ranges: &[RangeSummary]) -> Table {
    let row = |summary: &RangeSummary| {
        vec![
            Cell::text(&summary.name),
            Cell::Text(show::range(summary.range)),
            Cell::decimal(summary.total.kbit_s),
            Cell::decimal(summary.total.pkt_s),
            summary
                .busiest
                .map_or(Cell::text(show::NOT_MEASURED), |(host, ..)| {
                    host_cell(analysis, host)
                }),
            Cell::decimal(summary.busiest.map(|it| it.1)),
            Cell::decimal(summary.busiest.map(|it| it.2)),
            Cell::count(summary.errors),
            Cell::count(summary.warnings),
        ]
    };
    Table::new(
        &[
            "Range",
            "Time",
            "Game\nkbit/s",
            "Game\npkt/s",
            "Busiest",
            "Out\nkbit/s",
            "Peak\nkbit/s",
            "Errors",
            "Warnings",
        ],
        ranges.iter().map(row),
    )
}

/// Adds a row for each of the first ids, and says how many more there are.
pub(crate) fn push<Id: Copy, Of>(
    page: &mut Page,
    of: &Of,
    columns: &[TableColumn<Id, Of>],
    ids: &[Id],
    noun: &str,
) {
    let first = ids.iter().copied().take(MAX_ROWS);
    push_table(page, table(of, columns, first), ids.len(), noun);
}
