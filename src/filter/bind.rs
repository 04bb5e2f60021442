//! What comparing each field means, in one capture.

use super::fields::{Ends, FIELDS, On, Value};
use super::operator::{Operator, Relation};
use super::{Condition, Error, Number, Test};
use crate::capture::{Capture, Link, LinkId};
use crate::game::{Class, Game};
use crate::headers::{Endpoint, Transport};
use crate::rules::{RULES, RuleId};
use crate::transports::declared::{Declaration, Names, Run, RunField, RunRole, Sender};
use crate::units::show;

fn links(capture: &Capture, test: impl Fn(LinkId, &Link) -> bool) -> Vec<bool> {
    LinkId::counting()
        .zip(&capture.links)
        .map(|(id, link)| test(id, link))
        .collect()
}

fn chosen<T>(ends: Ends, both: [T; 2]) -> impl Iterator<Item = T> {
    both.into_iter()
        .zip(ends)
        .filter_map(|(end, counts)| counts.then_some(end))
}

/// With their positions. On TCP a field may lie in another packet than its message, so only the type can be asked for.
fn message_fields(declaration: &Declaration) -> impl Iterator<Item = (&Run, usize, &RunField)> {
    let all = declaration.messages.iter().flat_map(|run| {
        (0..)
            .zip(&run.fields)
            .map(move |(position, field)| (run, position, field))
    });
    all.filter(|(.., field)| {
        declaration.transport == Transport::UDP || field.role == Some(RunRole::Type)
    })
}

/// The kinds of message on each link whose names pass the test.
fn messages(capture: &Capture, test: impl Fn(LinkId, &str) -> bool) -> Condition {
    let kinds = |link: LinkId| {
        let wanted = capture
            .ledger(link)?
            .kinds
            .messages()
            .filter(|(_, name)| test(link, name));
        let kinds: Vec<_> = wanted.map(|(kind, _)| kind).collect();
        (!kinds.is_empty()).then_some((link, (kinds, Default::default())))
    };
    Condition::Messages(
        LinkId::first(capture.links.len())
            .filter_map(kinds)
            .collect(),
    )
}

/// `None` if the comparison is not about one of the declaration's fields.
fn bind_declared(
    comparison: &Operator,
    declaration: &Declaration,
    capture: &Capture,
) -> Result<Option<Condition>, Error> {
    let is_asked = |field: &str| {
        comparison
            .field
            .is(&format!("{}.{field}", declaration.name))
    };
    let test = |names: &Names| {
        comparison.number_test(1, u64::MAX.into(), |text| {
            let named = names
                .iter()
                .find(|(_, name)| name.eq_ignore_ascii_case(text));
            named.map(|(&value, _)| value.into())
        })
    };
    let is_declared = |link: LinkId| capture.protocol(link) == Some(&declaration.name);
    if let Some(field) = declaration
        .fields
        .iter()
        .find(|field| is_asked(&field.name))
    {
        let carries = |id: LinkId, link: &Link| {
            let first = capture.link(capture.conversation_of(id).first);
            let server_side = declaration.server_side([first.from, first.to], link.transport);
            is_declared(id)
                && server_side
                    .is_some_and(|server| field.is_sent_by(Sender::of(link.side.into(), server)))
        };
        return Ok(Some(Condition::Declared(
            links(capture, carries),
            field.clone(),
            test(&field.names)?,
        )));
    }
    let Some((run, position, field)) =
        message_fields(declaration).find(|(.., field)| is_asked(&field.name))
    else {
        return Ok(None);
    };
    let test = test(&field.names)?;
    Ok(Some(
        match run
            .type_field()
            .filter(|_| field.role == Some(RunRole::Type))
        {
            Some(types) => messages(capture, |link, name| {
                is_declared(link)
                    && types
                        .value_of(name)
                        .is_some_and(|value| test.passes(value.into()))
            }),
            None => Condition::InMessages(
                links(capture, |id, _| is_declared(id)),
                run.clone(),
                position,
                test,
            ),
        },
    ))
}

/// Protocols of the capture, and declared fields.
pub(super) fn extra_names(capture: &Capture) -> Vec<String> {
    let declared = capture.knowledge.declarations.iter().flat_map(|it| {
        let in_messages = message_fields(it).map(|(_, _, field)| &field.name);
        (it.fields.iter().map(|field| &field.name))
            .chain(in_messages)
            .map(|field| format!("{}.{field}", it.name))
    });
    protocols(capture).into_iter().chain(declared).collect()
}

pub(super) fn protocols(capture: &Capture) -> Vec<String> {
    let names = capture
        .conversations
        .iter()
        .filter_map(|conversation| conversation.description()?.name.as_deref());
    names
        .collect::<std::collections::BTreeSet<_>>()
        .into_iter()
        .map(str::to_owned)
        .collect()
}

pub(super) fn bind(
    comparison: &Operator,
    capture: &Capture,
    game: &Game,
) -> Result<Condition, Error> {
    let Some(field) = FIELDS.iter().find(|field| comparison.field.is(field.name)) else {
        return bind_extra(comparison, capture);
    };
    let relation = comparison.relation;
    let has_field = Condition::Links(links(capture, |_, link| match field.on {
        On::Any => true,
        On::V4 => link.from.address.is_v4(),
        On::V6 => !link.from.address.is_v4(),
        On::Transport(transport) => link.transport == transport,
    }));
    let is_unequal = relation == Relation::Unequal;
    let by_text = |text: &dyn Fn(LinkId) -> Option<String>| {
        let matches = comparison.text_test()?;
        Ok(Condition::Links(links(capture, |id, _| {
            text(id).is_some_and(|text| matches(&text) != is_unequal)
        })))
    };
    let test = match field.value {
        Value::Bytes(_) if relation == Relation::Exists && field.name.ends_with("payload") => {
            Condition::Number(Number::PayloadLen, Test::not_zero())
        }
        Value::Bytes(_) | Value::Address(_) | Value::Port(_) if relation == Relation::Exists => {
            return Ok(has_field);
        }
        Value::Bytes(haystack) => Condition::contains(haystack, &comparison.needle()?),
        Value::Address(ends) => {
            let networks = comparison.networks(matches!(field.on, On::V4))?;
            let is_in = |end: Endpoint| {
                networks
                    .iter()
                    .any(|network| network.contains(&end.address.ip()))
            };
            Condition::Links(links(capture, |_, link| {
                chosen(ends, [link.from, link.to]).any(is_in) != is_unequal
            }))
        }
        Value::Port(ends) => {
            let test = Test {
                is_negated: false,
                ..comparison.number_test(1, u16::MAX.into(), |_| None)?
            };
            let passes = |end: Endpoint| end.port.is_some_and(|port| test.passes(port.into()));
            Condition::Links(links(capture, |_, link| {
                chosen(ends, [link.from, link.to]).any(passes) != is_unequal
            }))
        }
        Value::Number(number) => {
            let is_flag = matches!(
                number,
                Number::Lost | Number::Resent | Number::Late | Number::Fragment
            );
            let scale = match number {
                Number::Time => crate::units::SECOND.into(),
                Number::RoundTrip => 1000,
                _ => 1,
            };
            let test = match relation {
                Relation::Exists if is_flag => Test::not_zero(),
                _ => comparison.number_test(scale, i128::MAX, |_| None)?,
            };
            Condition::Number(number, test)
        }
        Value::WallClock => {
            let wall = capture.wall_clock();
            let time = |text: &str| wall.as_ref()?.parse(text, capture.duration).map(i128::from);
            if let Some(wrong) = comparison
                .values
                .iter()
                .find(|value| value.value().split("..").any(|text| time(text).is_none()))
            {
                return Err(Error::new(
                    &wrong.span,
                    "write a time of day, like 14:14:30 or \"2027-01-02 14:14:30\"",
                ));
            }
            Condition::Number(Number::Time, comparison.number_test(1, i128::MAX, time)?)
        }
        Value::Host(ends) => {
            let hosts = comparison.hosts(game)?;
            let is_it = |host: crate::game::HostId| hosts[host.index()];
            Condition::Links(links(capture, |id, _| {
                chosen(ends, [game.route(id).from, game.route(id).to]).any(is_it) != is_unequal
            }))
        }
        Value::Class => {
            comparison.check_values(&Class::ALL.map(Class::name), "class")?;
            by_text(&|link| Some(game.route(link).class.name().to_owned()))?
        }
        Value::Protocol => by_text(&|link| Some(capture.protocol_name(link)))?,
        Value::Process => by_text(&|link| capture.process(link).map(str::to_owned))?,
        Value::Message => {
            let matches = comparison.text_test()?;
            messages(capture, |_, name| matches(name) != is_unequal)
        }
        Value::Rule => {
            for value in comparison
                .values
                .iter()
                .filter(|_| relation != Relation::Contains)
            {
                (value.value().parse::<RuleId>())
                    .map_err(|message| Error::new(&value.span, message))?;
            }
            let matches = comparison.text_test()?;
            let named = Condition::Rules(
                RULES
                    .iter()
                    .map(|rule| rule.id)
                    .filter(|id| matches(id.name()))
                    .collect(),
            );
            if is_unequal { named.not() } else { named }
        }
    };
    Ok(Condition::join(vec![has_field, test], true))
}

fn bind_extra(comparison: &Operator, capture: &Capture) -> Result<Condition, Error> {
    let name = comparison.field.text;
    let of_protocol = |protocol: &str| {
        links(capture, |id, _| {
            capture
                .protocols(id)
                .iter()
                .any(|layer| layer.eq_ignore_ascii_case(protocol))
        })
    };
    for declaration in &capture.knowledge.declarations {
        if let Some(condition) = bind_declared(comparison, declaration, capture)? {
            return Ok(condition);
        }
    }
    let mut extra = extra_names(capture);
    extra.extend(crate::transports::known_names().map(str::to_owned));
    extra.extend(
        capture
            .knowledge
            .declarations
            .iter()
            .map(|declaration| declaration.name.clone()),
    );
    if comparison.relation == Relation::Exists
        && extra.iter().any(|protocol| comparison.field.is(protocol))
    {
        return Ok(Condition::Links(of_protocol(name)));
    }
    let known = FIELDS
        .iter()
        .map(|field| field.name)
        .chain(extra.iter().map(String::as_str));
    let hint = show::nearest(name, known)
        .map(|nearest| format!(". Did you mean `{nearest}`?"))
        .unwrap_or_default();
    Err(Error::new(
        &comparison.field.span,
        format!("there is no field `{name}`{hint}"),
    ))
}
