//! The project's own shape.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crate::support::in_project;

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap().replace("\r\n", "\n")
}

fn files_in(path: &Path) -> Vec<PathBuf> {
    match std::fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| files_in(&entry.unwrap().path()))
            .collect(),
        Err(_) => vec![path.with_extension("rs")],
    }
}

#[test]
fn a_module_imports_only_those_listed_before_it() {
    let lib = read(&in_project("src/lib.rs"));
    let modules: Vec<&str> = lib
        .lines()
        .filter_map(|line| line.strip_prefix("pub mod ")?.strip_suffix(';'))
        .collect();
    for (position, module) in modules.iter().enumerate() {
        for file in files_in(&in_project("src").join(module)) {
            let source = read(&file);
            assert!(
                !source.contains("crate::{"),
                "{} hides its imports from this test",
                file.display()
            );
            assert!(
                *module == "relay"
                    || !["TcpStream", "UdpSocket", "TcpListener", "ToSocketAddrs"]
                        .iter()
                        .any(|word| source.contains(word)),
                "{} uses the network",
                file.display()
            );
            for later in &modules[position + 1..] {
                let imports = |end: &str| source.contains(&format!("crate::{later}{end}"));
                assert!(
                    !["::", ";", " as "].into_iter().any(imports),
                    "{} imports {later}",
                    file.display()
                );
            }
        }
    }
}

/// The names from the crate's root down, such as `["formats", "pcap"]`.
type ModulePath = Vec<String>;

/// Each module's code, without its comments and its tests.
fn modules() -> BTreeMap<ModulePath, String> {
    let (root, mut modules) = (in_project("src"), BTreeMap::new());
    for file in files_in(&root) {
        let name = file.strip_prefix(&root).unwrap().with_extension("");
        let mut path: ModulePath = name.iter().map(|it| it.display().to_string()).collect();
        path.pop_if(|last| last == "mod");
        let source = read(&file);
        let lines = source.lines().take_while(|line| *line != "mod tests {");
        let code: Vec<&str> = lines.filter(|it| !it.trim().starts_with("//")).collect();
        modules.insert(path, code.join("\n"));
    }
    modules
}

/// The paths at the start of the text: `a::{b, c::d}` has two.
fn leading_paths(text: &mut &str) -> Vec<ModulePath> {
    *text = text.trim_start();
    if let Some(rest) = text.strip_prefix('{') {
        *text = rest;
        let mut paths = Vec::new();
        loop {
            paths.extend(leading_paths(text));
            let (item, rest) = text.split_at(text.find([',', '}']).unwrap() + 1);
            *text = rest;
            if item.ends_with('}') {
                return paths;
            }
        }
    }
    let rest = text.trim_start_matches(|it: char| it.is_alphanumeric() || it == '_');
    let name = [text[..text.len() - rest.len()].to_owned()];
    *text = rest.strip_prefix("::").unwrap_or(rest);
    if !rest.starts_with("::") {
        return vec![name.into()];
    }
    let tails = leading_paths(text).into_iter();
    tails.map(|tail| [&name, &tail[..]].concat()).collect()
}

fn paths_after(start: &str, code: &str) -> Vec<ModulePath> {
    let starts = code.match_indices(start).map(|(at, _)| at);
    starts
        .filter(|&at| !code[..at].ends_with("::"))
        .flat_map(|at| leading_paths(&mut &code[at + start.len()..]))
        .collect()
}

/// What the module's code names by `crate::` or `super::`, from the crate's root.
fn imports(module: &[String], code: &str) -> Vec<ModulePath> {
    let mut paths = paths_after("crate::", code);
    for path in paths_after("super::", code) {
        let more = path.iter().take_while(|name| *name == "super").count();
        paths.push([&module[..module.len() - 1 - more], &path[more..]].concat());
    }
    paths
}

/// For each module, the siblings that it or a module inside it imports, by name or through their parent's `use`.
fn sibling_imports() -> BTreeMap<ModulePath, BTreeSet<ModulePath>> {
    let (modules, mut graph) = (modules(), BTreeMap::<_, BTreeSet<_>>::new());
    for (module, code) in &modules {
        for path in imports(module, code) {
            let depth = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            let (Some(_), Some(name)) = (module.get(depth), path.get(depth)) else {
                continue;
            };
            let (parent, own) = (&module[..depth], module[..=depth].to_vec());
            let used = paths_after("use ", modules.get(parent).map_or("", String::as_str));
            let passed_on = used.iter().filter(|it| it.last() == Some(name));
            let sibling = std::iter::once(name)
                .chain(passed_on.map(|it| &it[0]))
                .map(|name| [parent, std::slice::from_ref(name)].concat())
                .find(|it| modules.contains_key(it) && *it != own);
            graph.entry(own).or_default().extend(sibling);
        }
    }
    graph
}

#[test]
fn no_sibling_modules_import_each_other() {
    let graph = sibling_imports();
    let path = |text: &str| text.split("::").map(str::to_owned).collect::<ModulePath>();
    // One that is imported by name, and one through the parent.
    for sibling in ["formats::damage", "formats::input"] {
        assert!(graph[&path("formats::pcap")].contains(&path(sibling)));
    }
    let mut circles = Vec::new();
    for (module, siblings) in &graph {
        for sibling in siblings {
            let (mut reached, mut next) = (BTreeSet::new(), vec![sibling]);
            while let Some(it) = next.pop() {
                if reached.insert(it) {
                    next.extend(graph.get(it).into_iter().flatten());
                }
            }
            if reached.contains(module) {
                circles.push(format!("{} -> {}", module.join("::"), sibling.join("::")));
            }
        }
    }
    assert!(
        circles.is_empty(),
        "these imports form circles: {circles:#?}"
    );
}

/// `UPDATE_DOCS=1 cargo test docs` rewrites the list.
#[test]
fn the_docs_have_each_rules_own_text() {
    let path = in_project("docs/rules.md");
    let page = read(&path);
    let expected = format!(
        "{}{}",
        &page[..page.find("\n### ").unwrap_or(page.len())],
        wiregrove::page::rules::markdown()
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(&path, &expected).unwrap();
    }
    assert_eq!(read(&path), expected);
}

#[test]
fn every_profile_in_the_docs_is_valid() {
    let pages: String = std::fs::read_dir(in_project("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.is_file())
        .map(|path| read(&path))
        .collect();
    let profiles: Vec<&str> = pages
        .split("```toml\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap())
        .collect();
    assert!(profiles.len() >= 2);
    profiles
        .iter()
        .for_each(|text| match text.contains("[[steps]]") {
            true => drop(wiregrove::relay::Schedule::parse(text).unwrap()),
            false => drop(wiregrove::profile::Profile::parse("docs", text).unwrap()),
        });
}
