//! No files in a folder import each other in a circle, so each folder can be read from its leaves up.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|letter: char| !letter.is_alphanumeric() && letter != '_').filter(|word| !word.is_empty())
}

/// The first name of each path that follows `super::` in the file, outside its tests.
fn taken_from_parent(source: &str) -> Vec<&str> {
    let paths = source.split("#[cfg(test)]\nmod tests").next().unwrap().split("super::").skip(1);
    let listed = paths.flat_map(|path| match path.strip_prefix('{') {
        Some(list) => list.split('}').next().unwrap().split(',').collect(),
        None => vec![path],
    });
    listed.filter_map(|path| words(path).next()).collect()
}

fn check_folder(folder: &Path) {
    let index = fs::read_to_string(folder.join("mod.rs")).unwrap_or_default();
    let file_that_has = |name: &str| {
        let imports = index.split(';').filter_map(|statement| statement.rsplit_once("use ")).map(|(_, path)| path);
        let mut imports =
            imports.filter(|path| words(path).any(|word| word == name)).filter_map(|path| words(path).next());
        let is_file = folder.join(name).with_extension("rs").exists() || folder.join(name).is_dir();
        (if is_file { name } else { imports.next().unwrap_or("mod") }).to_owned()
    };
    let mut imports = BTreeMap::<String, BTreeSet<String>>::new();
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        match path.file_stem().unwrap().to_str().unwrap() {
            "tests" | "mod" => {}
            _ if path.is_dir() => check_folder(&path),
            name => {
                let source = fs::read_to_string(&path).unwrap();
                imports.insert(name.into(), taken_from_parent(&source).into_iter().map(file_that_has).collect());
            }
        }
    }
    let code = index.lines().filter(|line| !line.starts_with("pub use ")).collect::<String>();
    imports.insert("mod".into(), imports.keys().filter(|name| code.contains(&format!("{name}::"))).cloned().collect());
    while let Some((leaf, _)) = imports.iter().find(|(_, used)| !used.iter().any(|other| imports.contains_key(other))) {
        imports.remove(&leaf.clone());
    }
    assert!(imports.is_empty(), "{} has a circle among {imports:?}", folder.display());
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    check_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"));
}
