//! What comparing each field means, in one capture.

use super::fields::{Ends, FIELDS, FieldScope, ValueKind};
use super::operator::{FilterComparison, Relation};
use super::{FilterCondition, FilterError, Number, Test};
use crate::base::show;
use crate::base::units::TimeRange;
use crate::capture::{Capture, Link, LinkId};
use crate::game::{Class, Game};
use crate::headers::{Endpoint, Transport};
use crate::rules::{RULES, RuleId};
use crate::transports::declared::{
    Declaration, MessageRun, RunField, RunRole, Sender, TypeField, ValueNames,
};

fn links(capture: &Capture, test: impl Fn(LinkId, &Link) -> bool) -> Vec<bool> {
    LinkId::counting()
        .zip(&capture.links)
        .map(|(id, link)| test(id, link))
        .collect()
}

/// The links on which one of the chosen ends passes the test, or for `!=`, on which none does.
fn by_ends<T>(
    comparison: &FilterComparison,
    ends: Ends,
    pairs: impl Iterator<Item = [T; 2]>,
    test: impl Fn(T) -> bool,
) -> FilterCondition {
    let passes = |[from, to]: [T; 2]| ends[0] && test(from) || ends[1] && test(to);
    let is_unequal = comparison.relation == Relation::Unequal;
    FilterCondition::Links(pairs.map(|pair| passes(pair) != is_unequal).collect())
}

/// With their positions. On TCP or inside a transport, a field has no fixed place in a packet, so only the type can be asked for.
fn message_fields(
    declaration: &Declaration,
) -> impl Iterator<Item = (&MessageRun, usize, &RunField)> {
    let all = declaration.messages.iter().flat_map(|run| {
        (0..)
            .zip(&run.fields)
            .map(move |(position, field)| (run, position, field))
    });
    all.filter(|(.., field)| {
        declaration.transport == Transport::UDP && declaration.inside.is_none()
            || field.role == Some(RunRole::Type)
    })
}

/// The kinds of message on each link whose names pass the test.
fn messages(capture: &Capture, test: impl Fn(LinkId, &str) -> bool) -> FilterCondition {
    let kinds = |link: LinkId| {
        let wanted = capture
            .ledger(link)?
            .kinds
            .messages()
            .filter(|(_, name)| test(link, name));
        let kinds: Vec<_> = wanted.map(|(kind, _)| kind).collect();
        (!kinds.is_empty()).then_some((link, (kinds, Default::default())))
    };
    let links = LinkId::first(capture.links.len());
    FilterCondition::Messages(links.filter_map(kinds).collect())
}

/// `None` if the comparison is not about one of the declaration's fields.
fn bind_declared(
    comparison: &FilterComparison,
    declaration: &Declaration,
    capture: &Capture,
) -> Result<Option<FilterCondition>, FilterError> {
    let Declaration { name, fields, .. } = declaration;
    let is_asked = |field: &str| comparison.field.is(&format!("{name}.{field}"));
    let test = |names: &ValueNames| {
        comparison.number_test(1, u64::MAX.into(), |text| {
            let named = names
                .iter()
                .find(|(_, name)| name.eq_ignore_ascii_case(text));
            named.map(|(&value, _)| value.into())
        })
    };
    let is_declared = |link: LinkId| capture.declaration(link).is_some_and(|it| it.name == *name);
    let of_types = |types: TypeField| {
        let test = test(types.names)?;
        let passes = |kind: &str| {
            types
                .value_of(kind)
                .is_some_and(|it| test.passes(it.into()))
        };
        Ok(Some(messages(capture, |link, kind| {
            is_declared(link) && passes(kind)
        })))
    };
    if declaration.inside.is_some() {
        return declaration
            .type_field()
            .filter(|it| is_asked(it.name))
            .map_or(Ok(None), of_types);
    }
    if let Some(field) = fields.iter().find(|field| is_asked(&field.name)) {
        let carries = |id: LinkId, link: &Link| {
            let first = capture.link(capture.conversation_of(id).first);
            let server_side = declaration.server_side([first.from, first.to], link.transport);
            is_declared(id)
                && server_side.is_some_and(|server| field.is_sent_by(Sender::of(link.side, server)))
        };
        let (links, test) = (links(capture, carries), test(&field.names)?);
        return Ok(Some(FilterCondition::Declared(links, field.clone(), test)));
    }
    let Some((run, position, field)) =
        message_fields(declaration).find(|(.., field)| is_asked(&field.name))
    else {
        return Ok(None);
    };
    if let Some(types) = run
        .type_field()
        .filter(|_| field.role == Some(RunRole::Type))
    {
        return of_types(types);
    }
    let links = links(capture, |id, _| is_declared(id));
    Ok(Some(FilterCondition::InMessages(
        links,
        run.clone(),
        position,
        test(&field.names)?,
    )))
}

/// Protocols of the capture, and declared fields.
pub(super) fn extra_names(capture: &Capture) -> Vec<String> {
    let declared = capture.decoder_settings.declarations.iter().flat_map(|it| {
        let in_messages = message_fields(it).map(|(_, _, field)| &field.name);
        (it.fields
            .iter()
            .filter(|field| it.inside.is_none() || field.role.is_some())
            .map(|field| &field.name))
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
    comparison: &FilterComparison,
    capture: &Capture,
    game: &Game,
) -> Result<FilterCondition, FilterError> {
    if let Some(name) = comparison
        .field
        .text
        .to_lowercase()
        .strip_prefix(super::value_test::PREFIX)
        .filter(|it| !it.is_empty())
        && capture
            .decoder_settings
            .declarations
            .iter()
            .all(|it| it.name != "field")
    {
        let links = game
            .game_links()
            .map(|link| (link, Default::default()))
            .collect();
        return Ok(FilterCondition::Values(
            crate::fields::FieldPattern::new(name),
            super::value_test::ValueTest::new(comparison)?,
            links,
        ));
    }
    let Some(field) = FIELDS.iter().find(|field| comparison.field.is(field.name)) else {
        return bind_extra(comparison, capture);
    };
    let relation = comparison.relation;
    let has_field = FilterCondition::Links(links(capture, |_, link| match field.on {
        FieldScope::Any => true,
        FieldScope::V4 => link.from.address.is_v4(),
        FieldScope::V6 => !link.from.address.is_v4(),
        FieldScope::Transport(transport) => link.transport == transport,
    }));
    let is_unequal = relation == Relation::Unequal;
    let by_text = |text: &dyn Fn(LinkId) -> Option<String>| {
        let matches = comparison.text_test()?;
        Ok(FilterCondition::Links(links(capture, |id, _| {
            text(id).is_some_and(|text| matches(&text) != is_unequal)
        })))
    };
    let sockets = capture.links.iter().map(|link| [link.from, link.to]);
    let test = match field.value {
        ValueKind::Bytes(_) if relation == Relation::Exists && field.name.ends_with("payload") => {
            FilterCondition::Number(Number::PayloadLen, Test::not_zero())
        }
        ValueKind::Bytes(_) | ValueKind::Address(_) | ValueKind::Port(_)
            if relation == Relation::Exists =>
        {
            return Ok(has_field);
        }
        ValueKind::Bytes(haystack) => FilterCondition::contains(haystack, &comparison.needle()?),
        ValueKind::Address(ends) => {
            let networks = comparison.networks(matches!(field.on, FieldScope::V4))?;
            let is_in = |end: Endpoint| networks.iter().any(|it| it.contains(&end.address.ip()));
            by_ends(comparison, ends, sockets, is_in)
        }
        ValueKind::Port(ends) => {
            let mut test = comparison.number_test(1, u16::MAX.into(), |_| None)?;
            test.is_negated = false;
            let passes = |end: Endpoint| end.port.is_some_and(|port| test.passes(port.into()));
            by_ends(comparison, ends, sockets, passes)
        }
        ValueKind::Number(number) => {
            FilterCondition::Number(number, number_test(comparison, number)?)
        }
        ValueKind::WallClock => {
            FilterCondition::Number(Number::Time, wall_clock_test(comparison, capture)?)
        }
        ValueKind::Host(ends) => {
            let hosts = comparison.hosts(game)?;
            let pairs = game.routes().map(|(_, route)| [route.from, route.to]);
            by_ends(comparison, ends, pairs, |host| hosts[host.index()])
        }
        ValueKind::Class => {
            comparison.check_values(&Class::ALL.map(Class::name), "class")?;
            by_text(&|link| Some(game.route(link).class.name().to_owned()))?
        }
        ValueKind::Protocol => by_text(&|link| Some(capture.protocol_name(link)))?,
        ValueKind::Process => by_text(&|link| capture.program(link).map(str::to_owned))?,
        ValueKind::Message => {
            let matches = comparison.text_test()?;
            messages(capture, |_, name| matches(name) != is_unequal)
        }
        ValueKind::Session => sessions(comparison, game)?,
        ValueKind::Rule if is_unequal => named_rules(comparison)?.not(),
        ValueKind::Rule => named_rules(comparison)?,
    };
    Ok(FilterCondition::join(vec![has_field, test], true))
}

fn number_test(comparison: &FilterComparison, number: Number) -> Result<Test, FilterError> {
    use Number::{Fragment, Late, Lost, Resent};
    let scale = match number {
        Lost | Resent | Late | Fragment if comparison.relation == Relation::Exists => {
            return Ok(Test::not_zero());
        }
        Number::Time => crate::base::units::SECOND.into(),
        Number::RoundTrip => 1000,
        _ => 1,
    };
    comparison.number_test(scale, i128::MAX, |_| None)
}

fn sessions(comparison: &FilterComparison, game: &Game) -> Result<FilterCondition, FilterError> {
    let test = comparison.number_test(1, u32::MAX.into(), |_| None)?;
    let mut by_link: foldhash::HashMap<LinkId, Vec<TimeRange>> = Default::default();
    for (session, _) in game.sessions.iter().zip(1..).filter(|it| test.passes(it.1)) {
        session
            .all_links()
            .for_each(|link| by_link.entry(link).or_default().push(session.span));
    }
    Ok(FilterCondition::Stretches(by_link))
}

fn wall_clock_test(comparison: &FilterComparison, capture: &Capture) -> Result<Test, FilterError> {
    let wall = capture.wall_clock();
    let time = |text: &str| wall.as_ref()?.parse(text, capture.duration).map(i128::from);
    for value in &comparison.values {
        if value.value().split("..").any(|text| time(text).is_none()) {
            return Err(
                value.error("write a time of day, like 14:14:30 or \"2027-01-02 14:14:30\"")
            );
        }
    }
    comparison.number_test(1, i128::MAX, time)
}

fn named_rules(comparison: &FilterComparison) -> Result<FilterCondition, FilterError> {
    for value in comparison.whole_names() {
        value
            .value()
            .parse::<RuleId>()
            .map_err(|message| value.error(message))?;
    }
    let matches = comparison.text_test()?;
    let ids = RULES.iter().map(|rule| rule.id);
    Ok(FilterCondition::Rules(
        ids.filter(|id| matches(id.name())).collect(),
    ))
}

fn bind_extra(
    comparison: &FilterComparison,
    capture: &Capture,
) -> Result<FilterCondition, FilterError> {
    let name = comparison.field.text;
    let declarations = &capture.decoder_settings.declarations;
    for declaration in declarations {
        if let Some(condition) = bind_declared(comparison, declaration, capture)? {
            return Ok(condition);
        }
    }
    let mut extra = extra_names(capture);
    extra.extend(crate::transports::known_names().map(str::to_owned));
    extra.extend(declarations.iter().map(|it| it.name.clone()));
    if comparison.relation == Relation::Exists && extra.iter().any(|it| comparison.field.is(it)) {
        let has_layer = |id, _: &Link| {
            capture
                .protocols(id)
                .iter()
                .any(|it| comparison.field.is(it))
        };
        return Ok(FilterCondition::Links(links(capture, has_layer)));
    }
    let known = FIELDS
        .iter()
        .map(|field| field.name)
        .chain(extra.iter().map(String::as_str));
    let hint = show::nearest(name, known)
        .map(|nearest| format!(". Did you mean `{nearest}`?"))
        .unwrap_or_default();
    Err(comparison
        .field
        .error(format!("there is no field `{name}`{hint}")))
}
