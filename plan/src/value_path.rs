//! A place in a release's values, spelled as for `helm --set`.

use std::str::FromStr;

use serde_json::Value;

const STEP_LIMIT: usize = 30;
const INDEX_LIMIT: usize = 1000;

/// Without steps, it is the values as a whole.
pub struct ValuePath(Vec<Step>);

enum Step {
    Key(String),
    Index(usize),
}

impl FromStr for ValuePath {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let why = r"must be a path such as auth.password, users[0].name or labels.example\.com/team";
        let (mut rest, mut steps) = (text.chars().peekable(), Vec::new());
        while rest.peek().is_some() {
            let mut key = String::new();
            while let Some(next) = rest.next_if(|next| !".[".contains(*next)) {
                key.push(if next == '\\' { rest.next().ok_or(why)? } else { next });
            }
            steps.push(Step::Key(Some(key).filter(|key| !key.is_empty()).ok_or(why)?));
            while rest.next_if_eq(&'[').is_some() {
                let digits: String = std::iter::from_fn(|| rest.next_if(char::is_ascii_digit)).collect();
                let index = digits.parse().ok().filter(|index| *index < INDEX_LIMIT && rest.next() == Some(']'));
                steps.push(Step::Index(index.ok_or(why)?));
            }
            if rest.next().is_some_and(|separator| separator != '.' || rest.peek().is_none()) {
                return Err(why);
            }
        }
        if steps.len() > STEP_LIMIT { Err("must have at most 30 parts") } else { Ok(Self(steps)) }
    }
}

impl ValuePath {
    /// Makes what is missing on the way, and replaces what is in the way.
    pub fn enter<'a>(&self, values: &'a mut Value) -> &'a mut Value {
        self.0.iter().fold(values, |value, step| match step {
            Step::Key(key) => {
                if !value.is_object() {
                    value.take();
                }
                &mut value[key]
            }
            Step::Index(index) => {
                let mut items = value.as_array_mut().map(std::mem::take).unwrap_or_default();
                items.resize(items.len().max(index + 1), Value::Null);
                *value = items.into();
                &mut value[index]
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_leads_where_it_does_in_helm() {
        for (path, expected) in [
            ("a.b", json!({"a": {"b": 0}})),
            (r"a.b\.c/d", json!({"a": {"b.c/d": 0}})),
            ("a[2][0].b", json!({"a": [1, null, [{"b": 0}]]})),
        ] {
            let mut values = json!({"a": [1]});
            *path.parse::<ValuePath>().unwrap().enter(&mut values) = 0.into();
            assert_eq!(values, expected);
        }
        for path in [".", "a.", "a..b", "[0]", "a[", "a[0", "a[-1]", "a[1000]", "a[0]b", "a\\"] {
            assert!(path.parse::<ValuePath>().is_err(), "{path}");
        }
    }
}
