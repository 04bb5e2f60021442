//! What a rule found.

use super::{Rule, Severity};
use crate::base::units::{Nanos, TimeRange};
use crate::capture::{Capture, LinkId, Packet, PacketId};
use crate::fixes::Fix;
use crate::game::{Class, Game, HostId, Role};
use crate::metrics::Direction;
use crate::transports::Marks;

pub(super) const EXAMPLES: usize = 5;

/// Which of the subject's packets in the fault's range are to blame.
#[derive(Clone, Copy, Debug, Default)]
pub(super) enum Offenders {
    #[default]
    All,
    PayloadBelow(u32),
    DatagramAbove(u32),
    Fragments,
    OfClass(Class),
    Broadcasts,
    AfterLoss,
    Marked(Marks),
}

/// One time that a fault happened.
#[derive(Clone, Copy, Debug)]
pub struct Occasion {
    pub range: TimeRange,
    /// When all was as before.
    pub recovered: Nanos,
}

/// What a check measured, with its evidence and its fix.
#[derive(Clone, Debug, Default)]
pub struct Fault {
    pub range: TimeRange,
    pub measured: f64,
    pub limit: f64,
    /// What follows the subject's name and a colon.
    pub detail: String,
    /// Text from a payload that shows the fault. It may be a secret, so reports leave it out unless asked.
    pub quote: Option<String>,
    /// A host outside the game that `detail` names.
    pub named_host: Option<HostId>,
    pub examples: Vec<PacketId>,
    /// Each time that it happened, where the story tells them all.
    pub occasions: Box<[Occasion]>,
    pub saving_kbit_s: Option<f64>,
    /// The part of the game's time that the saving is a mean over.
    pub(super) time_share: Option<f64>,
    /// In place of the rule's own, where that would not fit the case.
    advice: Option<&'static str>,
    /// What was replayed to get the saving. What-if replays only the game, so a fault outside it has none.
    pub fix: Option<Fix>,
    /// Past a limit that makes it an error whatever the rule's severity.
    pub(super) is_grave: bool,
    /// It rests on an inferred header, so it is info whatever the rule's severity.
    pub is_inferred: bool,
    offenders: Offenders,
}

impl Fault {
    pub(super) fn new(range: TimeRange, measured: f64, limit: f64, detail: String) -> Self {
        Self {
            range,
            measured,
            limit,
            detail,
            ..Self::default()
        }
    }

    pub(super) fn shown_by(self, packets: impl IntoIterator<Item = PacketId>) -> Self {
        Self {
            examples: packets.into_iter().take(EXAMPLES).collect(),
            ..self
        }
    }

    pub(super) fn advising(self, advice: &'static str) -> Self {
        Self {
            advice: Some(advice),
            ..self
        }
    }

    /// Whether it has a fix, and that is not worth a programmer's day. `kbit_s` is the mean of what it is about.
    pub(super) fn saves_little(&self, kbit_s: f64) -> bool {
        const LEAST_KBIT_S: f64 = 1.0;
        const LEAST_SHARE: f64 = 0.03;
        let saving = self.saving_kbit_s.or(self.fix.as_ref().map(|_| 0.0));
        saving.is_some_and(|saving| saving < LEAST_KBIT_S || saving < LEAST_SHARE * kbit_s)
    }

    /// How many times its limit it measured.
    pub fn overshoot(&self) -> f64 {
        self.measured / self.limit
    }

    /// Whether a what-if can try its fix.
    pub fn can_be_tried(&self) -> bool {
        self.fix.is_some()
    }

    pub(super) fn inferred_if(mut self, is_inferred: bool) -> Self {
        if is_inferred {
            self.is_inferred = true;
            self.detail += " This rests on an inferred header, so it is info until a profile declares that header.";
        }
        self
    }

    pub(super) fn quoting(self, quote: Option<String>) -> Self {
        Self { quote, ..self }
    }

    pub(super) fn naming(self, host: HostId) -> Self {
        Self {
            named_host: Some(host),
            ..self
        }
    }

    pub(super) fn blaming(self, offenders: Offenders) -> Self {
        Self { offenders, ..self }
    }

    pub(super) fn saving(self, kbit_s: f64) -> Self {
        Self {
            saving_kbit_s: (kbit_s > 0.0).then_some(kbit_s),
            ..self
        }
    }
}

/// The link or host that a finding is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Link(LinkId),
    Host(HostId, Option<Direction>),
}

impl Subject {
    /// The sender and the receiver, as far as it has them.
    pub fn hosts(self, game: &Game) -> [Option<HostId>; 2] {
        match self {
            Self::Link(link) => [Some(game.route(link).from), Some(game.route(link).to)],
            Self::Host(host, Some(Direction::In)) => [None, Some(host)],
            Self::Host(host, _) => [Some(host), None],
        }
    }

    pub fn link(self) -> Option<LinkId> {
        match self {
            Self::Link(link) => Some(link),
            Self::Host(..) => None,
        }
    }

    pub fn name(self, game: &Game) -> String {
        match self {
            Self::Link(link) => game.link_name(link),
            Self::Host(host, _) => game.name(host),
        }
    }
}

/// A fault, with its rule, its severity and its subject.
#[derive(Clone)]
pub struct Finding {
    pub rule: &'static Rule,
    pub severity: Severity,
    pub subject: Subject,
    pub fault: Fault,
}

impl Finding {
    pub fn message(&self, game: &Game) -> String {
        format!("{}: {}", self.subject.name(game), self.words())
    }

    /// What follows the subject.
    pub(super) fn words(&self) -> String {
        let quote = self.fault.quote.as_ref();
        let quote = quote.map_or(String::new(), |it| match self.rule.id.is_about_sessions() {
            true => format!(" It said \"{it}\"."),
            false => format!(" The costliest word is \"{it}\"."),
        });
        format!("{}{quote}", self.fault.detail)
    }

    pub fn advice(&self) -> &'static str {
        self.fault.advice.unwrap_or(self.rule.advice)
    }

    /// The examples' numbers in the file.
    pub fn packet_numbers(&self, capture: &Capture) -> Vec<u32> {
        let ids = self.fault.examples.iter();
        let mut numbers: Vec<u32> = ids.filter_map(|&id| capture.number(id)).collect();
        numbers.dedup();
        numbers
    }

    pub fn covers(&self, game: &Game, link: LinkId) -> bool {
        let route = game.route(link);
        match (self.subject, self.fault.offenders) {
            (Subject::Link(own), _) => own == link,
            (Subject::Host(host, Some(direction)), _) => {
                direction.host_of(route) == host && route.class.is_judged()
            }
            (Subject::Host(host, None), Offenders::OfClass(class)) => {
                route.class == class && [route.from, route.to].contains(&host)
            }
            (Subject::Host(host, None), Offenders::Broadcasts) => {
                route.from == host && game.host(route.to).role == Role::Group
            }
            (Subject::Host(host, None), _) if self.rule.id.is_about_sessions() => {
                route.class.is_judged() && [route.from, route.to].contains(&host)
            }
            (Subject::Host(host, None), _) => route.from == host,
        }
    }

    /// For a packet on a link that it covers.
    pub fn blames(&self, capture: &Capture, game: &Game, packet: Packet) -> bool {
        self.fault.range.contains(packet.time)
            && !(self.rule.id.is_about_budget() && game.is_joining(packet.link, packet.time))
            && match self.fault.offenders {
                Offenders::All | Offenders::OfClass(_) | Offenders::Broadcasts => true,
                Offenders::AfterLoss => {
                    packet.delivery().lost > 0
                        || packet
                            .marks()
                            .intersects(Marks::UNANSWERED | Marks::NEEDED | Marks::LOST_LATER)
                }
                Offenders::Marked(marks) => packet.marks().contains(marks),
                Offenders::PayloadBelow(len) => {
                    packet.starts_datagram() && (1..len).contains(&packet.payload_len())
                }
                Offenders::DatagramAbove(len) => {
                    packet.starts_datagram() && capture.datagram_len(packet) > len
                }
                Offenders::Fragments => packet.is_fragment(),
            }
    }
}
