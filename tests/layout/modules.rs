//! The module tree of one target: what each module declares, and the paths in its code.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use syn::{Item, Visibility, visit::Visit};

use crate::paths::{self, Paths, is_test_only};

/// The names that lead from the crate's root to a module.
pub(crate) type ModulePath = Vec<String>;
pub(crate) type Modules = BTreeMap<ModulePath, Module>;

pub(crate) struct Module {
    pub(crate) file: PathBuf,
    pub(crate) declarations: Vec<Declaration>,
    pub(crate) paths: Paths,
}

pub(crate) struct Declaration {
    pub(crate) name: String,
    pub(crate) kind: Kind,
    pub(crate) visibility: Visibility,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Module,
    Type,
    Value,
}

type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// Reads the target whose root file is `root`. A test target is read although all of it is `#![cfg(test)]`.
pub(crate) fn load(root: &Path, read: Read) -> Modules {
    let mut loader = Loader { read, modules: Modules::new() };
    let (file, syntax) = loader.parse(&[root.to_owned()]);
    loader.add(ModulePath::new(), &file, root.parent().unwrap(), &syntax.items);
    loader.modules
}

struct Loader<'a> {
    read: Read<'a>,
    modules: Modules,
}

impl Loader<'_> {
    fn parse(&self, candidates: &[PathBuf]) -> (PathBuf, syn::File) {
        let found = candidates.iter().find_map(|file| Some((file, (self.read)(file)?)));
        let (file, text) = found.unwrap_or_else(|| panic!("cannot read any of {candidates:?}"));
        (file.clone(), syn::parse_file(&text).unwrap_or_else(|error| panic!("{}: {error}", file.display())))
    }

    /// `folder` holds the files of the module's children.
    fn add(&mut self, path: ModulePath, file: &Path, folder: &Path, items: &[Item]) {
        let mut module = Module { file: file.into(), declarations: Vec::new(), paths: Paths::default() };
        for item in items.iter().filter(|item| !is_test_only(paths::attributes(item))) {
            module.declarations.extend(declaration(item));
            match item {
                Item::Mod(child) => self.add_child(&path, file, folder, child),
                _ => module.paths.visit_item(item),
            }
        }
        self.modules.insert(path, module);
    }

    fn add_child(&mut self, parent: &[String], file: &Path, folder: &Path, child: &syn::ItemMod) {
        let name = paths::name(&child.ident);
        let (folder, path) = (folder.join(&name), [parent, &[name]].concat());
        if let Some((_, items)) = &child.content {
            return self.add(path, file, &folder, items);
        }
        let (file, syntax) = self.parse(&[folder.with_extension("rs"), folder.join("mod.rs")]);
        self.add(path, &file, &folder, if is_test_only(&syntax.attrs) { &[] } else { &syntax.items });
    }
}

fn declaration(item: &Item) -> Option<Declaration> {
    let (ident, kind, visibility) = match item {
        Item::Mod(item) => (&item.ident, Kind::Module, &item.vis),
        Item::Enum(item) => (&item.ident, Kind::Type, &item.vis),
        Item::Struct(item) => (&item.ident, Kind::Type, &item.vis),
        Item::Trait(item) => (&item.ident, Kind::Type, &item.vis),
        Item::Type(item) => (&item.ident, Kind::Type, &item.vis),
        Item::Union(item) => (&item.ident, Kind::Type, &item.vis),
        Item::Const(item) => (&item.ident, Kind::Value, &item.vis),
        Item::Fn(item) => (&item.sig.ident, Kind::Value, &item.vis),
        Item::Static(item) => (&item.ident, Kind::Value, &item.vis),
        Item::Macro(item) => (item.ident.as_ref()?, Kind::Value, &Visibility::Inherited),
        _ => return None,
    };
    Some(Declaration { name: paths::name(ident), kind, visibility: visibility.clone() })
}
