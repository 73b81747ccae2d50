//! Which subcharts Helm enables. Asking helm would take a process at each resync, so a test compares the two.

use outfitter_plan::{Range, merge};
use serde_json::{Value, json};

/// An alias multiplies all that is below it.
const USE_LIMIT: usize = 1000;

#[derive(Default)]
pub(crate) struct Chart<C> {
    pub(crate) definition: Value,
    pub(crate) defaults: Value,
    pub(crate) subcharts: Vec<Self>,
    pub(crate) contents: C,
}

/// A subchart, with its key in the values.
type Use<'a, C> = (String, &'a Chart<C>);

/// The contents of the chart, and of each use of a subchart that `values` enable.
pub(crate) fn enabled<'a, C>(chart: &'a Chart<C>, values: &Value) -> Result<Vec<&'a C>, String> {
    let mut found = Vec::new();
    chart.collect(Some(values), &[], &mut found);
    if found.len() > USE_LIMIT { Err(format!("it has more than {USE_LIMIT} subcharts")) } else { Ok(found) }
}

pub(super) fn text(scalar: &Value) -> String {
    if scalar.is_number() { scalar.to_string() } else { scalar.as_str().unwrap_or_default().into() }
}

fn key_of(dependency: &Value) -> String {
    Some(text(&dependency["alias"])).filter(|alias| !alias.is_empty()).unwrap_or_else(|| text(&dependency["name"]))
}

impl<C> Chart<C> {
    /// `path` leads to its values. Below a chart that declares no dependencies Helm looks at no condition, which is `None`.
    fn collect<'a>(&'a self, values: Option<&Value>, path: &[String], found: &mut Vec<&'a C>) {
        found.push(&self.contents);
        let declared = values.and(self.definition["dependencies"].as_array());
        let uses = self.uses(declared.map_or(&[], Vec::as_slice));
        // At each level the chart's defaults go under the values of the whole release, where only its tags count.
        let values = values.filter(|_| declared.is_some()).map(|all| self.with_defaults(&uses, all));
        for (key, subchart) in uses {
            let is_off = |dependency: &Value| {
                key_of(dependency) == key && values.as_ref().is_some_and(|values| !is_enabled(dependency, values, path))
            };
            if found.len() <= USE_LIMIT && !declared.into_iter().flatten().any(is_off) {
                subchart.collect(values.as_ref(), &[path, &[key]].concat(), found);
            }
        }
    }

    fn fits(&self, dependency: &Value) -> bool {
        let (range, version) =
            (text(&dependency["version"]).parse::<Range>(), text(&self.definition["version"]).parse());
        text(&dependency["name"]) == text(&self.definition["name"])
            && range.is_ok_and(|range| version.is_ok_and(|version| range.contains(&version)))
    }

    /// A subchart that fits no declaration goes by its own name.
    fn uses(&self, declared: &[Value]) -> Vec<Use<'_, C>> {
        let undeclared =
            self.subcharts.iter().filter(|chart| !declared.iter().any(|dependency| chart.fits(dependency)));
        let named = declared.iter().take(USE_LIMIT + 1).filter_map(|dependency| {
            Some((key_of(dependency), self.subcharts.iter().find(|chart| chart.fits(dependency))?))
        });
        undeclared.map(|chart| (text(&chart.definition["name"]), chart)).chain(named).collect()
    }

    /// Only switches are kept, so that an alias copies little.
    fn with_defaults(&self, uses: &[Use<C>], values: &Value) -> Value {
        let mut merged = json!({});
        [&self.defaults, values]
            .into_iter()
            .filter(|it| it.is_object())
            .for_each(|it| merge(&mut merged, switches(it)));
        for (key, subchart) in uses {
            let mut own = json!({});
            for layer in [merged[key].take(), json!({"global": merged.get("global").unwrap_or(&json!({}))})] {
                merge(&mut own, Some(layer).filter(Value::is_object).unwrap_or(json!({})));
            }
            merged[key] = subchart.with_defaults(&subchart.uses(&[]), &own);
        }
        merged
    }
}

fn switches(values: &Value) -> Value {
    match values {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), switches(value))).collect(),
        other => other.as_bool().into(),
    }
}

/// The first condition that leads to a boolean decides. Without one, it is off only if its tags are set and none is true.
fn is_enabled(dependency: &Value, values: &Value, path: &[String]) -> bool {
    let own = path.iter().fold(values, |value, key| &value[key]);
    let mut conditions = dependency["condition"].as_str().unwrap_or_default().trim().split(',');
    let condition = conditions.find_map(|path| path.split('.').fold(own, |value, step| &value[step]).as_bool());
    let tags = dependency["tags"].as_array().into_iter().flatten();
    condition.or_else(|| tags.filter_map(|tag| values["tags"][text(tag)].as_bool()).max()).unwrap_or(true)
}
