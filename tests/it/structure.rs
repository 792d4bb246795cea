//! The top folders import in one direction, and no files in a folder import each other in a circle.
//! So the code can be read from its leaves up.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

/// Each top folder, or file, and the others that it may import. Every one may import `domain`.
const ALLOWED_IMPORTS: [(&str, &str); 17] = [
    (
        "cli",
        "apps channel config directory http import node sandbox service store",
    ),
    (
        "node",
        "apps channel config engine http metrics service store supervisor webhook",
    ),
    ("http", "apps config flow import metrics service supervisor"),
    (
        "service",
        "apps channel config directory engine flow import metrics store supervisor webhook",
    ),
    (
        "apps",
        "channel config directory engine metrics store webhook",
    ),
    ("import", "directory flow store"),
    ("webhook", "channel config flow metrics store supervisor"),
    (
        "engine",
        "channel config directory flow metrics store supervisor",
    ),
    ("directory", "config metrics store"),
    ("channel", "config flow metrics"),
    ("store", "config metrics"),
    ("config", "flow"),
    ("metrics", "flow"),
    ("flow", ""),
    ("supervisor", ""),
    ("sandbox", ""),
    ("domain", "flow"),
];

fn sources_under(path: &Path) -> Vec<(PathBuf, String)> {
    if !path.is_dir() {
        let file = path.with_extension("rs");
        return vec![(file.clone(), fs::read_to_string(file).unwrap())];
    }
    fs::read_dir(path)
        .unwrap()
        .flat_map(|entry| sources_under(&entry.unwrap().path()))
        .collect()
}

fn source_folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("src")
}

#[test]
fn the_top_folders_import_in_one_direction() {
    let library = fs::read_to_string(source_folder().join("lib.rs")).unwrap();
    assert_eq!(
        library
            .lines()
            .filter(|line| line.starts_with("mod "))
            .count(),
        ALLOWED_IMPORTS.len()
    );
    for (folder, allowed) in ALLOWED_IMPORTS {
        // The sandbox judges what the channels send, so it shares no code with them.
        let always = if folder == "sandbox" {
            folder
        } else {
            "domain"
        };
        for (file, source) in sources_under(&source_folder().join(folder)) {
            for imported in source
                .split("crate::")
                .skip(1)
                .filter_map(|path| words(path).next())
            {
                let is_allowed = [folder, always].contains(&imported)
                    || words(allowed).any(|name| name == imported);
                assert!(is_allowed, "{} imports {imported}", file.display());
            }
        }
    }
}

#[test]
fn no_route_sees_the_store_and_no_use_case_sees_http() {
    for (folder, banned) in [
        ("http", ["services.store", ".directory"]),
        ("service", ["axum", "http::"]),
    ] {
        for (file, source) in sources_under(&source_folder().join(folder)) {
            assert!(
                !banned.iter().any(|name| source.contains(name)),
                "{}",
                file.display()
            );
        }
    }
}

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_')
        .filter(|word| !word.is_empty())
}

/// The first name of each path that follows `super::` in the file, outside its tests.
fn taken_from_parent(source: &str) -> Vec<&str> {
    let paths = source
        .split("#[cfg(test)]\nmod tests")
        .next()
        .unwrap()
        .split("super::")
        .skip(1);
    let listed = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    listed.filter_map(|path| words(path).next()).collect()
}

fn check_folder(folder: &Path) {
    let index = fs::read_to_string(folder.join("mod.rs")).unwrap_or_default();
    let file_that_has = |name: &str| {
        let imports = index
            .split(';')
            .filter_map(|statement| statement.rsplit_once("use "))
            .map(|(_, path)| path);
        let mut imports = imports
            .filter(|path| words(path).any(|word| word == name))
            .filter_map(|path| words(path).next());
        let is_file = folder.join(name).with_extension("rs").exists() || folder.join(name).is_dir();
        (if is_file {
            name
        } else {
            imports.next().unwrap_or("mod")
        })
        .to_owned()
    };
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for path in fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
    {
        match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "mod" => {}
            _ if path.is_dir() => check_folder(&path),
            name => {
                let source = fs::read_to_string(&path).unwrap();
                imports.insert(
                    name.into(),
                    taken_from_parent(&source)
                        .into_iter()
                        .map(file_that_has)
                        .collect(),
                );
            }
        }
    }
    let code = index
        .lines()
        .filter(|line| !line.starts_with("pub use "))
        .collect::<String>();
    imports.insert(
        "mod".into(),
        imports
            .keys()
            .filter(|name| code.contains(&format!("{name}::")))
            .cloned()
            .collect(),
    );
    while let Some((leaf, _)) = imports
        .iter()
        .find(|(_, used)| !used.iter().any(|other| imports.contains_key(other)))
    {
        imports.remove(&leaf.clone());
    }
    assert!(
        imports.is_empty(),
        "{} has a circle among {imports:?}",
        folder.display()
    );
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    check_folder(&source_folder());
}
