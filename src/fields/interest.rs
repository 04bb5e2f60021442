//! Where each player's own entity is, so that what is far from it can be left out.

use std::collections::BTreeMap;

use super::levers::OwnEntity;
use super::pattern::FieldPattern;
use super::read_type::ReadType;
use super::rewrite::distance;
use crate::base::units::Nanos;
use crate::capture::LinkId;

/// One entity's positions through time.
pub(super) type Route = Vec<(Nanos, [f64; 3])>;

/// The position that was last sent by then, or else the first.
pub(super) fn position_at(route: &Route, time: Nanos) -> Option<[f64; 3]> {
    Some(
        route
            .get(
                route
                    .partition_point(|it| it.0 <= time + crate::game::BURST_GAP)
                    .saturating_sub(1),
            )?
            .1,
    )
}

/// By type and entity. Each comes with its id.
fn routes(types: &[ReadType], link: LinkId) -> Vec<(&str, Route)> {
    let mut all = BTreeMap::<_, (&str, Route)>::new();
    for (position, read) in types.iter().enumerate() {
        for (group, own) in read
            .entities
            .groups
            .iter()
            .enumerate()
            .filter(|it| read.may_skip(it.0))
        {
            for &at in read.fields[own.field]
                .values
                .iter()
                .filter(|it| read.messages[it.message as usize].link == link)
            {
                let entity = read.node(at).entity;
                let (_, route) = all
                    .entry((position, entity))
                    .or_insert((&read.entities.all[entity as usize].id, Vec::new()));
                route.extend(
                    read.point(at, &read.motion(group).position)
                        .map(|it| (read.whole(at).time, it)),
                );
            }
        }
    }
    all.into_values().filter(|it| !it.1.is_empty()).collect()
}

/// The value that the link was first sent in a field of this name.
fn told(types: &[ReadType], link: LinkId, name: &str) -> Option<String> {
    let pattern = FieldPattern::new(name);
    types.iter().find_map(|read| {
        let field = read
            .plain_names
            .iter()
            .position(|it| pattern.ends(std::slice::from_ref(it)))?;
        let &at = read.fields[field]
            .values
            .iter()
            .find(|it| read.messages[it.message as usize].link == link)?;
        Some(read.node(at).shown(&read.whole(at).text))
    })
}

/// A player moves, and is there for most of the match. Empty where the one that is named is not on this link.
pub(super) fn own_route(types: &[ReadType], link: LinkId, own: &OwnEntity, radius: f64) -> Route {
    const MOST_TRIED: usize = 64;
    const POINTS_TRIED: usize = 4000;
    let all = routes(types, link);
    if let OwnEntity::Named(name) = own {
        let id = told(types, link, name).unwrap_or(name.clone());
        return all
            .into_iter()
            .filter(|it| it.0 == id)
            .map(|it| it.1)
            .max_by_key(Vec::len)
            .unwrap_or_default();
    }
    let moving = || {
        all.iter()
            .map(|it| &it.1)
            .filter(|route| route.iter().any(|it| it.1 != route[0].1))
    };
    let longest = moving().map(Vec::len).max().unwrap_or(0);
    let stride = all
        .iter()
        .map(|it| it.1.len())
        .sum::<usize>()
        .div_ceil(POINTS_TRIED)
        .max(1);
    let points: Vec<_> = all.iter().flat_map(|it| &it.1).step_by(stride).collect();
    let crowd = |route: &&Route| {
        points
            .iter()
            .filter(|it| position_at(route, it.0).is_some_and(|own| distance(own, it.1) <= radius))
            .count()
    };
    let likely = moving()
        .filter(|it| it.len() * 2 > longest)
        .take(MOST_TRIED);
    let chosen = if *own == OwnEntity::MostCrowded {
        likely.max_by_key(crowd)
    } else {
        likely.min_by_key(crowd)
    };
    chosen.cloned().unwrap_or_default()
}
