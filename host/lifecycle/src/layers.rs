//! Tests of the crate's own structure.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use syn::{Item, UseTree};

type Module = Vec<String>;

fn read_modules(folder: &Path, parent: &Module, into: &mut BTreeMap<Module, Vec<Module>>) {
    for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap();
        let module = if name == "mod" || name == "lib" {
            parent.clone()
        } else {
            [parent.clone(), vec![name.to_owned()]].concat()
        };
        if name == "tests" {
            continue;
        } else if path.is_dir() {
            read_modules(&path, &module, into);
            continue;
        }
        let mut imports = Vec::new();
        for item in syn::parse_file(&fs::read_to_string(&path).unwrap()).unwrap().items {
            if let Item::Use(import) = item {
                add_paths(&import.tree, &module, None, &mut imports);
            }
        }
        into.insert(module, imports);
    }
}

/// Adds the paths, from the crate's root, that `tree` imports into `module`.
fn add_paths(tree: &UseTree, module: &Module, prefix: Option<Module>, into: &mut Vec<Module>) {
    let with = |name: String| match (&prefix, name.as_str()) {
        (Some(prefix), _) => Some([prefix.clone(), vec![name]].concat()),
        (None, "crate") => Some(Vec::new()),
        (None, "self") => Some(module.clone()),
        (None, "super") => Some(module[..module.len() - 1].to_vec()),
        _ => None,
    };
    match tree {
        UseTree::Path(path) => {
            with(path.ident.to_string()).into_iter().for_each(|it| add_paths(&path.tree, module, Some(it), into))
        }
        UseTree::Group(group) => group.items.iter().for_each(|tree| add_paths(tree, module, prefix.clone(), into)),
        UseTree::Name(name) => into.extend(with(name.ident.to_string())),
        UseTree::Rename(rename) => into.extend(with(rename.ident.to_string())),
        UseTree::Glob(_) => into.extend(prefix),
    }
}

/// Each file, with the files that it imports from.
fn imports() -> BTreeMap<Module, BTreeSet<Module>> {
    let mut modules = BTreeMap::new();
    read_modules(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src"), &Vec::new(), &mut modules);
    let file_of =
        |path: &Module| (0..=path.len()).rev().map(|end| path[..end].to_vec()).find(|it| modules.contains_key(it));
    modules.iter().map(|(module, paths)| (module.clone(), paths.iter().filter_map(file_of).collect())).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let mut left = imports();
    assert!(left.values().flatten().count() > 100, "the imports were not found");
    while let Some(leaf) =
        left.iter().find(|(_, from)| !from.iter().any(|it| left.contains_key(it))).map(|it| it.0.clone())
    {
        left.remove(&leaf);
    }
    assert!(left.is_empty(), "these are in a circle, or import from one: {:?}", left.keys());
}

#[test]
fn decisions_import_nothing_that_reaches_the_world() {
    let is_in = |module: &Module, names: &[&str]| module.first().is_some_and(|first| names.contains(&first.as_str()));
    for (module, from) in imports().iter().filter(|(module, _)| is_in(module, &["decide"])) {
        let impure = from.iter().find(|it| is_in(it, &["cache", "drivers", "memory", "reconcile", "store", "world"]));
        assert_eq!(impure, None, "{module:?}");
    }
}
