//! Finds sibling modules that use each other. A module uses whatever it or a module inside it names.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt,
};

use crate::{
    modules::{ModulePath, Modules},
    resolve,
};

/// For each module the siblings that it uses, each with one place where it does.
type Graph = BTreeMap<ModulePath, BTreeMap<ModulePath, String>>;

pub(crate) struct Cycle(Vec<Edge>);

struct Edge {
    from: String,
    to: String,
    place: String,
}

impl Cycle {
    /// As in `a -> b -> a`.
    pub(crate) fn name(&self) -> String {
        self.0.iter().fold(self.0[0].from.clone(), |name, edge| format!("{name} -> {}", edge.to))
    }
}

impl fmt::Display for Cycle {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.name())?;
        self.0.iter().try_for_each(|Edge { from, to, place }| writeln!(f, "  {from} uses {to} in {place}"))
    }
}

/// The shortest cycle through each module that is in one.
pub(crate) fn find(modules: &Modules) -> Vec<Cycle> {
    let graph = graph(modules);
    let rings: BTreeSet<_> = graph.keys().filter_map(|start| shortest_ring(&graph, start)).collect();
    let edge = |(from, to): (&&ModulePath, &&ModulePath)| Edge {
        from: from.join("::"),
        to: to.join("::"),
        place: graph[*from][*to].clone(),
    };
    rings.iter().map(|ring| Cycle(ring.iter().zip(ring.iter().cycle().skip(1)).map(edge).collect())).collect()
}

fn graph(modules: &Modules) -> Graph {
    let mut graph = Graph::new();
    for (user, module) in modules {
        let imports = module.paths.imports.iter().map(|it| (&it.path, resolve::import(modules, user, &it.path)));
        let inline = module.paths.inline.iter().map(|path| (path, resolve::inline(modules, user, path)));
        for (path, used) in imports.chain(inline) {
            for (from, to) in used.iter().filter_map(|used| siblings(user, used)) {
                let place = || format!("{}: {}", module.file.display(), path.join("::"));
                graph.entry(from).or_default().entry(to).or_insert_with(place);
            }
        }
    }
    graph
}

/// The two siblings that are or hold `a` and `b`. There are none if one of these holds the other.
fn siblings(a: &[String], b: &[String]) -> Option<(ModulePath, ModulePath)> {
    let fork = a.iter().zip(b).position(|(a, b)| a != b)?;
    Some((a[..=fork].to_vec(), b[..=fork].to_vec()))
}

/// The ring starts with its least module, so that it is the same from whichever it was found.
fn shortest_ring<'a>(graph: &'a Graph, start: &'a ModulePath) -> Option<Vec<&'a ModulePath>> {
    let (mut trails, mut seen) = (VecDeque::from([vec![start]]), BTreeSet::new());
    while let Some(mut trail) = trails.pop_front() {
        for next in graph.get(*trail.last()?).into_iter().flat_map(BTreeMap::keys) {
            if next == start {
                let least = (0..trail.len()).min_by_key(|&position| trail[position])?;
                trail.rotate_left(least);
                return Some(trail);
            } else if seen.insert(next) {
                trails.push_back([&trail[..], &[next]].concat());
            }
        }
    }
    None
}
