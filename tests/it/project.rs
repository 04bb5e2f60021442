//! The project's own shape.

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
                !["TcpStream", "UdpSocket", "TcpListener", "ToSocketAddrs"]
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
        .for_each(|text| drop(wiregrove::profile::Profile::parse("docs", text).unwrap()));
}
