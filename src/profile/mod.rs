//! Profiles: budgets, thresholds, names and declared protocols, built in or from the user's TOML.

mod file;
pub mod protocols;
mod rehearsal;
mod save;
pub mod schemas;
mod text;

use crate::capture::Capture;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};

use crate::base::show;
use crate::files;
use crate::game::Corrections;
use crate::metrics::budget::Budget;
use crate::rules::Policy;
use crate::transports::DecoderSettings;
pub use file::{NamedRange, ProfileFile, protocols_to_toml};

pub use rehearsal::{ReactionLimits, RehearsalLimits};
pub(crate) use text::parse_toml;

/// What a profile is called that lies beside its captures.
pub const USUAL_NAME: &str = "wiregrove.toml";
pub const VERSION: u32 = 1;
const MAX_BYTES: u64 = 4 << 20;

const BUILT_IN: [(&str, &str); 4] = [
    (
        "default",
        include_str!("../../assets/profiles/default.toml"),
    ),
    (
        "competitive",
        include_str!("../../assets/profiles/competitive.toml"),
    ),
    (
        "xbox-minimum",
        include_str!("../../assets/profiles/xbox-minimum.toml"),
    ),
    (
        "xbox-live-2009",
        include_str!("../../assets/profiles/xbox-live-2009.toml"),
    ),
];

pub fn built_in_names() -> [&'static str; 4] {
    BUILT_IN.map(|(name, _)| name)
}

/// A mistake in a TOML file, and the keys and positions that lead to it.
#[derive(Debug)]
pub(crate) struct Problem {
    pub path: Vec<String>,
    pub message: String,
}

impl Problem {
    fn at(path: &[&dyn ToString], message: impl Into<String>) -> Self {
        Self {
            path: path.iter().map(|step| step.to_string()).collect(),
            message: message.into(),
        }
    }
}

/// The checked settings for one game, with those of the profile that it extends.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub name: String,
    pub path: Option<PathBuf>,
    /// What the file said when it was last read or saved.
    as_read: ProfileFile,
    /// What the user wrote. The rest follows from it.
    pub file: ProfileFile,
    pub policy: Policy,
    pub corrections: Corrections,
    pub decoder_settings: DecoderSettings,
}

impl Default for Profile {
    fn default() -> Self {
        Self::built_in("default").expect("the default profile is valid")
    }
}

impl Profile {
    pub fn built_in(name: &str) -> Option<Self> {
        Self::resolve(
            name,
            None,
            ProfileFile {
                extends: Some(name.to_owned()),
                ..ProfileFile::default()
            },
        )
        .ok()
    }

    /// A built-in profile's name, or else a file.
    pub fn find(name_or_path: &Path) -> Result<Self> {
        let name = name_or_path.to_string_lossy();
        if let Some(profile) = Self::built_in(&name) {
            return Ok(profile);
        }
        if !name_or_path.exists() && name_or_path.extension().is_none() {
            bail!(
                "there is no profile or file `{}`. {}",
                show::inert(&name),
                show::suggestion(&name, &built_in_names())
            );
        }
        Self::load(name_or_path)
    }

    pub fn read_text(path: &Path) -> Result<String> {
        files::read_text(path, MAX_BYTES)
    }

    pub fn load(path: &Path) -> Result<Self> {
        let text = Self::read_text(path)?;
        // A failed download or checkout leaves one, and the gate would then quietly run without the studio's budgets.
        let is_empty = text
            .parse::<toml::Table>()
            .is_ok_and(|table| table.is_empty());
        ensure!(
            !is_empty,
            "the profile {} is empty. For the defaults, write `version = 1` in it",
            path.display()
        );
        let name = show::inert(&path.file_name().unwrap_or_default().to_string_lossy());
        Self::of_text(&name, Some(path), &text)
    }

    pub fn parse(name: &str, text: &str) -> Result<Self> {
        Self::of_text(name, None, text)
    }

    /// The one that a shared file carries. It may name no file, since opening a capture must read no other.
    pub fn carried_by(capture: &Capture) -> Result<Option<Self>> {
        let Some(shared) = &capture.shared else {
            return Ok(None);
        };
        let name = format!("{}, as shared", show::inert(&shared.profile_name));
        ensure!(
            shared.profile.len() as u64 <= MAX_BYTES,
            "the profile in {} is too large",
            capture.name
        );
        let mut file = text::parse(&shared.profile)
            .map_err(|message| anyhow!("the profile in {}, {message}", capture.name))?;
        file.fields.schemas.clear();
        let profile = Self::resolve(&name, None, file);
        Ok(Some(profile.map_err(|problem| {
            anyhow!("the profile in {}, {}", capture.name, problem.message)
        })?))
    }

    /// What [`Self::find`] finds it by, if anything does.
    pub fn location(&self) -> Option<PathBuf> {
        match &self.path {
            Some(path) => std::path::absolute(path).ok(),
            None => built_in_names()
                .contains(&self.name.as_str())
                .then(|| PathBuf::from(&self.name)),
        }
    }

    fn of_text(name: &str, path: Option<&Path>, text: &str) -> Result<Self> {
        let file = text::parse(text).map_err(|message| anyhow!("{name}, {message}"))?;
        Self::resolve(name, path.map(Path::to_owned), file)
            .map_err(|problem| anyhow!("{name}, {}", problem.located(text)))
    }

    /// The same profile after a change to what it says.
    pub fn edited(&self, edit: impl FnOnce(&mut ProfileFile)) -> Result<Self> {
        let mut file = self.file.clone();
        edit(&mut file);
        let edited = Self::resolve(&self.name, self.path.clone(), file)
            .map_err(|problem| anyhow!(problem.message))?;
        Ok(Self {
            as_read: self.as_read.clone(),
            ..edited
        })
    }

    /// Its name, with the built-in profile behind it, or the sign that budgets were changed.
    pub fn description(&self) -> String {
        if self.name != self.base() {
            format!("{} (extends {})", self.name, self.base())
        } else if self.policy.budget
            != Self::built_in(self.base())
                .unwrap_or_default()
                .policy
                .budget
        {
            format!("{} with other budgets", self.name)
        } else {
            self.name.clone()
        }
    }

    /// Whether it has changes that are not saved.
    pub fn is_edited(&self) -> bool {
        self.file != self.as_read
    }

    pub fn without_edits(&self) -> Result<Self> {
        self.edited(|file| *file = self.as_read.clone())
    }

    /// What its file says now, with the changes that are not yet saved on top.
    pub fn read_again(&self) -> Result<Self> {
        let Some(path) = self.path.as_ref().filter(|path| path.exists()) else {
            return Ok(self.clone());
        };
        let on_disk = Self::load(path)?;
        let merged = crate::base::merge::three_way(&self.as_read, &self.file, &on_disk.file)?;
        on_disk.edited(|file| *file = merged)
    }

    /// The built-in profile that it starts from.
    pub fn base(&self) -> &str {
        self.file.extends.as_deref().unwrap_or("default")
    }

    fn resolve(name: &str, path: Option<PathBuf>, file: ProfileFile) -> Result<Self, Problem> {
        let mut policy = Policy::default();
        apply_built_in(file.extends.as_deref().unwrap_or("default"), &mut policy)?;
        file.apply(&mut policy)?;
        file.check_entries()?;
        file.rehearsal.check()?;
        file.check_message_budgets()?;
        policy.message_budgets = file.message_budgets.clone();
        let folder = path
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(Path::new(""));
        let schemas = schemas::resolve(&file.fields, &file.layouts, folder)?;
        Ok(Self {
            name: name.to_owned(),
            path,
            corrections: Corrections {
                hosts: file.hosts.clone(),
                links: file.links.clone(),
                game: file.game.clone(),
                join_seconds: policy
                    .budget
                    .join_seconds
                    .unwrap_or(Budget::USUAL_JOIN_SECONDS),
                are_joins_stated: policy.budget.join_seconds.is_some(),
            },
            policy,
            as_read: file.clone(),
            decoder_settings: DecoderSettings {
                declarations: protocols::declare(&file.protocols)?,
                vocabulary: file
                    .names
                    .keeping(file.message_budgets.keys().chain(&file.fields.state)),
                schemas,
            },
            file,
        })
    }
}

fn built_in_file(name: &str) -> Option<ProfileFile> {
    text::parse(BUILT_IN.iter().find(|(known, _)| *known == name)?.1).ok()
}

pub fn description(built_in: &str) -> String {
    built_in_file(built_in)
        .and_then(|file| file.description)
        .unwrap_or_default()
}

fn apply_built_in(name: &str, policy: &mut Policy) -> Result<(), Problem> {
    let file = built_in_file(name).ok_or_else(|| {
        Problem::at(
            &[&"extends"],
            format!(
                "there is no built-in profile `{name}`. {}",
                show::suggestion(name, &built_in_names())
            ),
        )
    })?;
    if let Some(base) = &file.extends {
        apply_built_in(base, policy)?;
    }
    file.apply(policy)
}
