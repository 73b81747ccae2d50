use std::str::FromStr;

/// Requirements that must all hold. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct FieldSelector(pub(crate) Vec<FieldRequirement>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct FieldRequirement {
    pub(crate) path: String,
    value: String,
    equal: bool,
}

impl FieldRequirement {
    pub(crate) fn accepts(&self, value: &str) -> bool {
        (self.value == value) == self.equal
    }
}

impl FieldSelector {
    pub(crate) fn require_name(&mut self, name: &str) {
        self.0.push(FieldRequirement { path: "metadata.name".into(), value: name.into(), equal: true });
    }

    /// The one name that can match, if there is one.
    pub(crate) fn exact_name(&self) -> Option<&str> {
        self.0.iter().find(|term| term.equal && term.path == "metadata.name").map(|term| term.value.as_str())
    }
}

impl FromStr for FieldSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut escaped = false;
        let terms = text.split(|next| {
            let separator = next == ',' && !escaped;
            escaped = next == '\\' && !escaped;
            separator
        });
        terms.filter(|term| !term.is_empty()).map(requirement).collect::<Result<_, _>>().map(Self)
    }
}

fn requirement(term: &str) -> Result<FieldRequirement, String> {
    let (before, after) = term.split_once('=').ok_or_else(|| format!("invalid selector: can't understand {term:?}"))?;
    let (path, value, equal) = match before.strip_suffix('!') {
        Some(path) => (path, after, false),
        None => (before, after.strip_prefix('=').unwrap_or(after), true),
    };
    let mut characters = value.chars();
    let mut value = String::new();
    while let Some(next) = characters.next() {
        value.push(match next {
            '\\' => characters
                .next()
                .filter(|escaped| ['\\', ',', '='].contains(escaped))
                .ok_or_else(|| format!("invalid field selector: invalid escape sequence in {term:?}"))?,
            '=' => return Err(format!("invalid field selector: unescaped character in value: {term:?}")),
            other => other,
        });
    }
    Ok(FieldRequirement { path: path.into(), value, equal })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn only_equality_on_the_name_is_an_exact_name() {
        let name = |text: &str| text.parse::<FieldSelector>().unwrap().exact_name().map(str::to_owned);
        assert_eq!(name("a=b,metadata.name==x").as_deref(), Some("x"));
        assert_eq!(name("metadata.name!=x,metadata.namespace=x"), None);
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a", "a=b=c", "a=b\\", "a=\\b", "a in (b)"] {
            assert!(text.parse::<FieldSelector>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_spelled_is_parsed(terms in prop::collection::vec(("[a-z.]{1,8}", 0..3usize, "[a!=,\\\\é]{0,6}"), 0..4)) {
            let spell = |(path, operator, value): &(String, usize, String)| {
                let value = value.replace('\\', "\\\\").replace(',', "\\,").replace('=', "\\=");
                format!("{path}{}{value}", ["!=", "=", "=="][*operator])
            };
            let text = terms.iter().map(spell).collect::<Vec<_>>().join(",");
            let expected = terms.into_iter().map(|(path, operator, value)| FieldRequirement { path, value, equal: operator > 0 });
            prop_assert_eq!(text.parse(), Ok(FieldSelector(expected.collect())));
        }
    }
}
