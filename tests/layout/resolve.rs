//! Follows a path through imports, re-exports and globs to where it is declared.

use syn::Visibility;

use crate::modules::{Kind, ModulePath, Modules};

/// One meaning of a name. A module and a function may share one.
#[derive(Clone)]
struct Meaning {
    /// Set if it is a module of this crate.
    module: Option<ModulePath>,
    is_value: bool,
    /// The modules that were named on the way, and the one that declares it.
    route: Vec<ModulePath>,
}

impl Meaning {
    fn module(path: &[String]) -> Self {
        Self { module: Some(path.to_vec()), is_value: false, route: vec![path.to_vec()] }
    }

    /// Something of another crate, or inside a type, where the search ends.
    fn opaque() -> Self {
        Self { module: None, is_value: false, route: Vec::new() }
    }

    fn behind(mut self, route: &[ModulePath]) -> Self {
        self.route.extend_from_slice(route);
        self
    }
}

/// The modules that the code of `from` uses by importing `path`.
pub(crate) fn import(modules: &Modules, from: &[String], path: &[String]) -> Vec<ModulePath> {
    let meanings = Resolver { modules, open: Vec::new() }.path(from, path);
    meanings.into_iter().flat_map(|meaning| meaning.route).collect()
}

/// The same for a path outside `use`, where a lone name is never a module.
pub(crate) fn inline(modules: &Modules, from: &[String], path: &[String]) -> Vec<ModulePath> {
    let meanings = Resolver { modules, open: Vec::new() }.path(from, path).into_iter();
    meanings.filter(|meaning| path.len() > 1 || meaning.module.is_none()).flat_map(|meaning| meaning.route).collect()
}

struct Resolver<'a> {
    modules: &'a Modules,
    /// The imports that are being followed, by module and position. Imports may lead in a circle.
    open: Vec<(ModulePath, usize)>,
}

impl Resolver<'_> {
    fn path(&mut self, from: &[String], path: &[String]) -> Vec<Meaning> {
        let mut meanings = vec![Meaning::module(from)];
        for (position, name) in path.iter().enumerate() {
            let is_last = position + 1 == path.len();
            let mut next = Vec::new();
            for outer in meanings {
                let found = match (&outer.module, name.as_str()) {
                    (None, _) => vec![Meaning::opaque()],
                    (Some(_), "crate") => vec![Meaning::module(&[])],
                    (Some(module), "self") => vec![Meaning::module(module)],
                    (Some(module), "super") => vec![Meaning::module(&module[..module.len().saturating_sub(1)])],
                    (Some(module), _) => self.name(module, name, from, is_last),
                };
                // A name that a macro declares is not found, but the way to it is known.
                let found = if found.is_empty() { vec![Meaning::opaque()] } else { found };
                next.extend(found.into_iter().map(|meaning| meaning.behind(&outer.route)));
            }
            meanings = next;
        }
        meanings
    }

    /// What `name` means in `module`, as seen from `viewer`. Only the last name of a path can be a value.
    fn name(&mut self, module: &[String], name: &str, viewer: &[String], is_last: bool) -> Vec<Meaning> {
        let contents = &self.modules[module];
        let is_visible = |visibility: &Visibility| match visibility {
            Visibility::Inherited => viewer.starts_with(module),
            Visibility::Restricted(to) if to.path.is_ident("super") => viewer.starts_with(&module[..module.len() - 1]),
            Visibility::Restricted(_) | Visibility::Public(_) => true,
        };
        let mut found = Vec::new();
        for declared in contents.declarations.iter().filter(|it| it.name == name && is_visible(&it.visibility)) {
            found.push(match declared.kind {
                Kind::Module => Meaning::module(&[module, &[name.into()]].concat()),
                kind => Meaning { is_value: kind == Kind::Value, ..Meaning::opaque() },
            });
        }
        let imports = || contents.paths.imports.iter().enumerate().filter(|(_, it)| is_visible(&it.visibility));
        for (position, import) in imports().filter(|(_, import)| import.name.as_deref() == Some(name)) {
            found.extend(self.following(module, position, |resolver| resolver.path(module, &import.path)));
        }
        found.retain(|meaning| is_last || !meaning.is_value);
        if found.is_empty() {
            for (position, glob) in imports().filter(|(_, import)| import.name.is_none()) {
                found.extend(self.following(module, position, |it| it.glob(module, &glob.path, name, is_last)));
            }
        }
        found.into_iter().map(|meaning| meaning.behind(&[module.to_vec()])).collect()
    }

    fn glob(&mut self, importer: &[String], path: &[String], name: &str, is_last: bool) -> Vec<Meaning> {
        let sources = self.path(importer, path).into_iter().filter_map(|meaning| meaning.module);
        sources.flat_map(|source| self.name(&source, name, importer, is_last)).collect()
    }

    fn following(
        &mut self,
        module: &[String],
        position: usize,
        follow: impl FnOnce(&mut Self) -> Vec<Meaning>,
    ) -> Vec<Meaning> {
        let import = (module.to_vec(), position);
        if self.open.contains(&import) {
            return Vec::new();
        }
        self.open.push(import);
        let meanings = follow(self);
        self.open.pop();
        meanings
    }
}
