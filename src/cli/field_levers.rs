//! The flags of `whatif` that change how fields are sent.

use anyhow::{Result, ensure};
use clap::Args;

use crate::analysis::Analysis;
use crate::base::show;
use crate::fields::{Depth, FieldLever, OwnEntity};
use crate::fixes::Fix;
use crate::metrics::Scope;
use crate::planning::PlanStep;

/// The levers on fields.
#[derive(Args)]
#[command(next_help_heading = "Fields")]
pub(super) struct FieldLeverArgs {
    /// Send an entity's unchanging fields only when it is new to the player
    #[arg(long)]
    constants_once: bool,
    /// Send an entity's id and the fields that changed
    #[arg(long)]
    changed_fields: bool,
    /// Give each key one letter
    #[arg(long)]
    short_keys: bool,
    /// Send each string that has few values as a number
    #[arg(long)]
    strings_as_numbers: bool,
    /// Round a field, those of a pattern with *, or `position`. Can be repeated
    #[arg(long, alias = "quantize", value_name = "FIELD=STEP", value_parser = rounding)]
    quantise: Vec<(String, f64)>,
    /// Send an entity only when its predicted position is off by this much
    #[arg(long, value_name = "DISTANCE")]
    dead_reckon: Option<f64>,
    /// With --dead-reckon, send each entity at least this often
    #[arg(
        long,
        value_name = "S",
        default_value_t = 1.0,
        requires = "dead_reckon"
    )]
    refresh_seconds: f64,
    /// Send only the entities that are this near to the player's own
    #[arg(long, value_name = "RADIUS")]
    interest: Option<f64>,
    /// The player's own entity: its id, or the field that tells each player its id
    #[arg(long, value_name = "ID|FIELD", requires = "interest")]
    own_entity: Option<String>,
}

fn rounding(text: &str) -> Result<(String, f64), &'static str> {
    let parsed = text
        .rsplit_once('=')
        .and_then(|(field, step)| Some((field.trim().to_owned(), step.trim().parse().ok()?)));
    parsed
        .filter(|it| !it.0.is_empty())
        .ok_or("write a field and a step, like position=0.01")
}

impl FieldLeverArgs {
    fn levers(&self) -> Vec<FieldLever> {
        let flags = [
            (self.constants_once, FieldLever::ConstantsOnce),
            (self.changed_fields, FieldLever::ChangedOnly),
            (self.strings_as_numbers, FieldLever::TextAsNumbers),
            (self.short_keys, FieldLever::ShortKeys),
        ];
        let own = self
            .own_entity
            .clone()
            .map_or(OwnEntity::MostCrowded, OwnEntity::Named);
        (flags.into_iter().filter(|it| it.0).map(|it| it.1))
            .chain(
                self.quantise
                    .iter()
                    .map(|(field, step)| FieldLever::Quantise(field.clone(), *step)),
            )
            .chain(self.dead_reckon.map(|distance| FieldLever::DeadReckon {
                distance,
                refresh_seconds: self.refresh_seconds,
            }))
            .chain(
                self.interest
                    .map(|radius| FieldLever::Interest(radius, own)),
            )
            .collect()
    }

    /// A step for each lever. One that names what the game does not have is refused.
    pub(super) fn steps(&self, analysis: &Analysis) -> Result<Vec<PlanStep>> {
        let sample = || {
            Scope {
                depth: Depth::Pricing,
                ..analysis.scope()
            }
            .field_sample()
        };
        for (pattern, _) in self.quantise.iter().filter(|_| !sample().types.is_empty()) {
            let floats = || {
                sample().types.iter().flat_map(|read| {
                    (0..read.fields.len())
                        .filter(|&it| read.fields[it].kind.is_fractional())
                        .map(move |it| (read, it))
                })
            };
            let known: Vec<&str> = floats()
                .map(|(read, field)| read.fields[field].path.as_str())
                .collect();
            let is_known = floats().any(|(read, field)| read.is_named(field, pattern));
            ensure!(
                is_known,
                "no field with fractions is called `{}`. {}",
                show::inert(pattern),
                show::suggestion(pattern, &known)
            );
        }
        if self.dead_reckon.or(self.interest).is_some() && !sample().types.is_empty() {
            ensure!(
                sample()
                    .types
                    .iter()
                    .any(|it| it.moving_groups().next().is_some()),
                "no entities with a position were found. `wiregrove fields` shows what is read"
            );
        }
        if let Some(own) = &self.own_entity {
            ensure!(
                sample().knows_entity(own),
                "`{}` is no entity's id, and no field that tells one",
                show::inert(own)
            );
        }
        Ok(self
            .levers()
            .into_iter()
            .map(|it| PlanStep::everywhere(Fix::on_fields([it.into()])))
            .collect())
    }
}
