use std::collections::HashSet;

use outfitter_api::{Component, split_dependency};

/// For each faulty `dependsOn`, the component's index and what is wrong. Other services' components are not judged.
pub(crate) fn faults(components: &[Component]) -> Vec<(usize, String)> {
    let mut faults = Vec::new();
    for (index, component) in components.iter().enumerate() {
        let unknown = local_dependencies(component).filter(|name| components.iter().all(|other| other.name != *name));
        faults.extend(unknown.map(|name| (index, format!("there is no component {name:?}"))));
        let mut trail = vec![component.name.as_str()];
        if leads_back(components, &mut trail, &mut HashSet::new()) {
            faults.push((index, format!("the dependencies form a cycle: {}", trail.join(" -> "))));
        }
    }
    faults
}

/// Whether `dependent` depends on `component`, at any remove.
pub fn depends_on<'a>(
    components: impl IntoIterator<Item = &'a Component> + Clone,
    dependent: &'a str,
    component: &str,
) -> bool {
    let (mut open, mut seen) = (vec![dependent], HashSet::new());
    while let Some(name) = open.pop() {
        let direct = components.clone().into_iter().filter(|other| other.name == name).flat_map(local_dependencies);
        open.extend(direct.filter(|next| seen.insert(*next)));
    }
    seen.contains(component)
}

fn local_dependencies(component: &Component) -> impl Iterator<Item = &str> {
    component
        .depends_on
        .iter()
        .map(|entry| split_dependency(entry))
        .filter_map(|(service, name)| service.is_none().then_some(name))
}

/// Extends `trail` until it returns to its start, if it can.
fn leads_back<'a>(components: &'a [Component], trail: &mut Vec<&'a str>, visited: &mut HashSet<&'a str>) -> bool {
    let Some(last) = components.iter().find(|component| trail.last() == Some(&component.name.as_str())) else {
        return false;
    };
    for next in local_dependencies(last) {
        trail.push(next);
        if next == trail[0] || (visited.insert(next) && leads_back(components, trail, visited)) {
            return true;
        }
        trail.pop();
    }
    false
}
