//! `[fields]` and `[[layouts]]`: the files and declarations by which messages are read into fields.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail};
use prost_reflect::{DescriptorPool, FieldDescriptor, Kind};
use serde::{Deserialize, Serialize};

use super::Problem;
use crate::files;
use crate::messages::schemas::{
    Amount, GodotScene, Layout, LayoutField, ProtoField, ProtoMessage, ProtoValue, Scalar, Schemas,
};

/// A large scene with its meshes inside.
const MAX_BYTES: u64 = 64 << 20;

/// The `[fields]` table.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct FieldSettings {
    /// From the profile's folder.
    pub schemas: Vec<PathBuf>,
    pub state: Vec<String>,
}

fn ending(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

/// Whether a file is one that `schemas` takes, by its name.
pub fn is_schema(path: &Path) -> bool {
    ["proto", "desc", "protoset", "binpb", "tscn", "tres"].contains(&ending(path).as_str())
}

pub(super) fn resolve(
    settings: &FieldSettings,
    layouts: &[Layout],
    folder: &Path,
) -> Result<Schemas, Problem> {
    for (position, layout) in layouts.iter().enumerate() {
        let is_second = layouts[..position]
            .iter()
            .any(|it| it.message.eq_ignore_ascii_case(&layout.message));
        let checked = if is_second {
            Err("another layout is for this message".to_owned())
        } else {
            check(&layout.fields)
        };
        checked.map_err(|message| Problem::at(&[&"layouts", &position, &"fields"], message))?;
    }
    let mut schemas = Schemas {
        layouts: layouts.to_vec(),
        state: settings.state.clone(),
        ..Schemas::default()
    };
    for path in &settings.schemas {
        add_file(&folder.join(path), &mut schemas)
            .map_err(|error| Problem::at(&[&"fields", &"schemas"], format!("{error:#}")))?;
    }
    Ok(schemas)
}

fn check(fields: &[LayoutField]) -> Result<(), String> {
    if fields.is_empty() {
        return Err("a layout needs fields".to_owned());
    }
    for (position, field) in fields.iter().enumerate() {
        let earlier = |name: &str| fields[..position].iter().find(|it| it.name == name);
        let is_unknown = |amount: &Option<Amount>| matches!(amount, Some(Amount::Field(name)) if earlier(name).is_none_or(|it| it.scalar.is_none()));
        let mistake = match field.scalar {
            _ if field.name.is_empty() || earlier(&field.name).is_some() => {
                "needs a name of its own"
            }
            _ if field.scalar.is_some() != field.fields.is_empty() => {
                "needs either a `type` or `fields`"
            }
            _ if is_unknown(&field.count) || is_unknown(&field.width) => {
                "has a `count` or a `width` that is no number, and no earlier field beside it"
            }
            Some(Scalar::Text | Scalar::Bytes) => continue,
            _ if field.width.is_some() => "has a `width`, which only text and bytes take",
            Some(_) => continue,
            None => {
                check(&field.fields)?;
                continue;
            }
        };
        return Err(format!("`{}` {mistake}", field.name));
    }
    Ok(())
}

fn add_file(path: &Path, schemas: &mut Schemas) -> Result<()> {
    let pool = match ending(path).as_str() {
        "tscn" | "tres" => {
            schemas
                .scenes
                .extend(scenes(path, &files::read_text(path, MAX_BYTES)?));
            return Ok(());
        }
        "proto" => compile(path)?,
        _ => {
            let size = path
                .metadata()
                .with_context(|| format!("cannot read {}", path.display()))?
                .len();
            let bytes = (size <= MAX_BYTES)
                .then(|| std::fs::read(path))
                .transpose()?;
            let pool = bytes.and_then(|it| DescriptorPool::decode(&it[..]).ok());
            pool.ok_or_else(|| {
                anyhow!(
                    "{} is no .proto file, descriptor set or Godot scene",
                    path.display()
                )
            })?
        }
    };
    let (first, all) = (
        schemas.protobuf.len(),
        pool.all_messages().collect::<Vec<_>>(),
    );
    if all.is_empty() {
        bail!("{} has no message", path.display());
    }
    let field = |field: FieldDescriptor| {
        let value = ProtoValue::Scalar(match field.kind() {
            Kind::Message(inner) => {
                return proto_field(
                    &field,
                    ProtoValue::Message(
                        first + all.iter().position(|it| *it == inner).unwrap_or(0),
                    ),
                );
            }
            Kind::Double => Scalar::F64,
            Kind::Float => Scalar::F32,
            Kind::Int32 | Kind::Int64 | Kind::Uint32 | Kind::Uint64 | Kind::Enum(_) => {
                Scalar::Varint
            }
            Kind::Sint32 | Kind::Sint64 => Scalar::Zigzag,
            Kind::Fixed32 => Scalar::U32,
            Kind::Fixed64 => Scalar::U64,
            Kind::Sfixed32 => Scalar::I32,
            Kind::Sfixed64 => Scalar::I64,
            Kind::Bool => Scalar::Bool,
            Kind::String => Scalar::Text,
            Kind::Bytes => Scalar::Bytes,
        });
        proto_field(&field, value)
    };
    schemas.protobuf.extend(all.iter().map(|it| ProtoMessage {
        fields: it.fields().map(field).collect(),
    }));
    Ok(())
}

fn proto_field(field: &FieldDescriptor, value: ProtoValue) -> ProtoField {
    let is_repeated = field.is_list() || field.is_map();
    ProtoField {
        number: field.number().into(),
        name: field.name().to_owned(),
        value,
        is_repeated,
        omits_zero: !is_repeated && !field.supports_presence(),
    }
}

/// Finds a file's imports beside it or in a folder above, and reads them as any typed file is read.
struct ProtoFiles(PathBuf);

impl protox::file::FileResolver for ProtoFiles {
    fn open_file(&self, name: &str) -> Result<protox::file::File, protox::Error> {
        match self
            .0
            .ancestors()
            .map(|folder| folder.join(name))
            .find(|it| it.is_file())
        {
            Some(path) => protox::file::File::from_source(
                name,
                &files::read_text(&path, MAX_BYTES)
                    .map_err(|error| protox::Error::new(format!("{error:#}")))?,
            ),
            None => protox::file::GoogleFileResolver::new().open_file(name),
        }
    }
}

fn compile(path: &Path) -> Result<DescriptorPool> {
    let path = std::path::absolute(path)?;
    path.metadata()
        .with_context(|| format!("cannot read {}", path.display()))?;
    let mut compiler = protox::Compiler::with_file_resolver(ProtoFiles(path.with_file_name("")));
    // Its debug form has the file, the line and the column.
    compiler
        .open_file(path.file_name().unwrap_or_default())
        .map_err(|error| anyhow!("{error:?}"))?;
    Ok(compiler.descriptor_pool())
}

/// One for each of the file's replication settings.
fn scenes(path: &Path, text: &str) -> Vec<GodotScene> {
    const ALWAYS: &str = "1";
    const ON_CHANGE: &str = "2";
    let root = text
        .lines()
        .find_map(|line| line.strip_prefix("[node name=\"")?.split('"').next());
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let names: Vec<String> = root
        .into_iter()
        .chain([&*stem])
        .map(str::to_lowercase)
        .collect();
    let of_section = |section: &str| {
        let mut scene = GodotScene {
            names: names.clone(),
            ..GodotScene::default()
        };
        for number in 0.. {
            let setting = |key: &str| {
                section.lines().find_map(|line| {
                    Some(
                        line.strip_prefix(&format!("properties/{number}/{key} = "))?
                            .trim(),
                    )
                })
            };
            let Some(property) = setting("path").and_then(|it| it.split('"').nth(1)) else {
                break;
            };
            let name = property
                .trim_start_matches(['.', ':'])
                .replace([':', '/'], ".");
            // Before 4.2, two flags stand for the mode.
            let older = [("sync", ALWAYS), ("watch", ON_CHANGE)]
                .into_iter()
                .find(|it| setting(it.0) == Some("true"))
                .map(|it| it.1);
            scene
                .at_spawn
                .extend((setting("spawn") == Some("true")).then(|| name.clone()));
            match setting("replication_mode").or(older) {
                Some(ALWAYS) => scene.always.push(name),
                Some(ON_CHANGE) => scene.on_change.push(name),
                _ => {}
            }
        }
        section.contains("properties/0/path").then_some(scene)
    };
    text.split("\n[").filter_map(of_section).collect()
}

/// A block for a profile, with a line for each field.
pub fn layout_to_toml(layout: &Layout) -> Result<String> {
    let inline = |field: &LayoutField| {
        field
            .serialize(toml_edit::ser::ValueSerializer::new())
            .map(|it| it.to_string())
    };
    let line = |field: &LayoutField| -> Result<String> {
        let head: String = inline(&LayoutField {
            fields: Vec::new(),
            ..field.clone()
        })?;
        if field.fields.is_empty() {
            return Ok(format!("  {head},\n"));
        }
        let inner = field
            .fields
            .iter()
            .map(|it| Ok(format!("    {},\n", inline(it)?)))
            .collect::<Result<String>>()?;
        Ok(format!(
            "  {}, fields = [\n{inner}  ] }},\n",
            head.trim_end_matches([' ', '}'])
        ))
    };
    let head = toml::to_string(&Layout {
        fields: Vec::new(),
        ..layout.clone()
    })?;
    let lines = layout.fields.iter().map(line).collect::<Result<String>>()?;
    Ok(format!(
        "[[layouts]]\n{}",
        head.replace("\nfields = []", &format!("\nfields = [\n{lines}]"))
    ))
}
