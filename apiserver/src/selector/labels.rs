use std::{iter::Peekable, str::FromStr};

use k8s_openapi::apimachinery::pkg::apis::meta::v1 as meta;

use crate::names;

/// Requirements that must all hold. The default selects everything.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct LabelSelector(Vec<(String, Operator)>);

#[derive(Debug, Clone, PartialEq, Eq)]
enum Operator {
    In(Vec<String>),
    NotIn(Vec<String>),
    Exists,
    DoesNotExist,
    GreaterThan(i64),
    LessThan(i64),
}

impl LabelSelector {
    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.0.iter().all(|(key, operator)| {
            let value = label(key);
            let among = |values: &[String]| value.is_some_and(|value| values.iter().any(|other| other == value));
            let number = || value.and_then(|value| value.parse::<i64>().ok());
            match operator {
                Operator::In(values) => among(values),
                Operator::NotIn(values) => !among(values),
                Operator::Exists => value.is_some(),
                Operator::DoesNotExist => value.is_none(),
                Operator::GreaterThan(bound) => number().is_some_and(|number| number > *bound),
                Operator::LessThan(bound) => number().is_some_and(|number| number < *bound),
            }
        })
    }
}

/// For selectors that the hub has already validated.
impl From<&meta::LabelSelector> for LabelSelector {
    fn from(selector: &meta::LabelSelector) -> Self {
        let labels =
            selector.match_labels.iter().flatten().map(|(key, value)| (key.clone(), Operator::In(vec![value.clone()])));
        let expressions = selector.match_expressions.iter().flatten().map(|expression| {
            let values = expression.values.clone().unwrap_or_default();
            let operator = match expression.operator.as_str() {
                "NotIn" => Operator::NotIn(values),
                "Exists" => Operator::Exists,
                "DoesNotExist" => Operator::DoesNotExist,
                _ => Operator::In(values),
            };
            (expression.key.clone(), operator)
        });
        Self(labels.chain(expressions).collect())
    }
}

impl FromStr for LabelSelector {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parser = Parser(tokens(text).peekable());
        let mut requirements = Vec::new();
        while parser.0.peek().is_some() {
            if !requirements.is_empty() {
                parser.expect(",")?;
            }
            requirements.push(parser.requirement()?);
        }
        Ok(Self(requirements))
    }
}

const SYMBOLS: &[char] = &['=', '!', '(', ')', ',', '<', '>'];
const SPACES: &[char] = &[' ', '\t', '\r', '\n'];

fn tokens(mut rest: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(SPACES);
        let length = if rest.starts_with("==") || rest.starts_with("!=") {
            2
        } else if rest.starts_with(SYMBOLS) {
            1
        } else {
            rest.find(|next| SYMBOLS.contains(&next) || SPACES.contains(&next)).unwrap_or(rest.len())
        };
        let token;
        (token, rest) = rest.split_at(length);
        (!token.is_empty()).then_some(token)
    })
}

struct Parser<I: Iterator>(Peekable<I>);

impl<'a, I: Iterator<Item = &'a str>> Parser<I> {
    fn requirement(&mut self) -> Result<(String, Operator), String> {
        let negated = self.0.next_if_eq(&"!").is_some();
        let key = self.word().ok_or_else(|| self.unexpected("a label key"))?;
        names::qualified_name(key).map_err(|why| format!("invalid label key {key:?}: {why}"))?;
        if negated {
            return Ok((key.into(), Operator::DoesNotExist));
        }
        let operator = match self.0.next_if(|token| *token != ",") {
            None => Operator::Exists,
            Some("=" | "==") => Operator::In(vec![self.value()?]),
            Some("!=") => Operator::NotIn(vec![self.value()?]),
            Some("in") => Operator::In(self.values()?),
            Some("notin") => Operator::NotIn(self.values()?),
            Some(">") => Operator::GreaterThan(self.number()?),
            Some("<") => Operator::LessThan(self.number()?),
            Some(other) => return Err(format!("found {other:?}, expected: in, notin, =, ==, !=, >, <")),
        };
        Ok((key.into(), operator))
    }

    fn word(&mut self) -> Option<&'a str> {
        self.0.next_if(|token| !token.starts_with(SYMBOLS))
    }

    /// A value that is left out is the empty one.
    fn value(&mut self) -> Result<String, String> {
        let value = self.word().unwrap_or_default();
        names::label_value(value).map_err(|why| format!("invalid label value {value:?}: {why}"))?;
        Ok(value.into())
    }

    fn values(&mut self) -> Result<Vec<String>, String> {
        self.expect("(")?;
        let mut values = vec![self.value()?];
        while self.0.next_if_eq(&",").is_some() {
            values.push(self.value()?);
        }
        self.expect(")").map(|()| values)
    }

    fn number(&mut self) -> Result<i64, String> {
        self.value()?.parse().map_err(|_| "the value after > or < must be an integer".to_owned())
    }

    fn expect(&mut self, symbol: &str) -> Result<(), String> {
        self.0.next_if_eq(&symbol).map(drop).ok_or_else(|| self.unexpected(&format!("{symbol:?}")))
    }

    fn unexpected(&mut self, expected: &str) -> String {
        format!("found {:?}, expected: {expected}", self.0.peek().unwrap_or(&""))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn each_operator_selects() {
        let labels =
            |key: &str| [("env", "prod"), ("size", "3"), ("blank", "")].iter().find(|l| l.0 == key).map(|l| l.1);
        for (text, expected) in [
            ("", true),
            ("env=prod, size == 3", true),
            ("env=prod,size=4", false),
            ("env!=prod", false),
            ("other!=prod,other notin (a)", true),
            ("env in (dev, prod)", true),
            ("blank in (),blank=", true),
            ("env,!other", true),
            ("!env", false),
            ("size>2,size<4", true),
            ("size>3", false),
            ("env>0", false),
        ] {
            assert_eq!(text.parse::<LabelSelector>().unwrap().matches(labels), expected, "{text}");
        }
    }

    #[test]
    fn malformed_selectors_are_refused() {
        for text in ["a,", ",a", "a b", "a=b=c", "!a=b", "a in b", "a in (b", "a>x", "a=-b", "-a", "a/b/c", "a===b"] {
            assert!(text.parse::<LabelSelector>().is_err(), "{text}");
        }
    }

    fn requirement() -> impl Strategy<Value = (String, Operator)> {
        let values = || prop::collection::vec("([a-zA-Z0-9]([-_.a-z]{0,4}[a-z])?|in|notin)?", 1..4);
        let operator = prop_oneof![
            values().prop_map(Operator::In),
            values().prop_map(Operator::NotIn),
            Just(Operator::Exists),
            Just(Operator::DoesNotExist),
            (0..i64::MAX).prop_map(Operator::GreaterThan),
            (0..i64::MAX).prop_map(Operator::LessThan),
        ];
        ("([a-z]{1,3}\\.io/)?[a-zA-Z]([-_.a-z]{0,4}[a-z0-9])?", operator)
    }

    fn spell((key, operator): &(String, Operator), gap: &str) -> String {
        match operator {
            Operator::In(values) if values.len() == 1 => format!("{key}{gap}={gap}{}", values[0]),
            Operator::NotIn(values) if values.len() == 1 => format!("{key}{gap}!={gap}{}", values[0]),
            Operator::In(values) => format!("{key} in{gap}({})", values.join(&format!("{gap},"))),
            Operator::NotIn(values) => format!("{key} notin{gap}({})", values.join(&format!(",{gap}"))),
            Operator::Exists => key.clone(),
            Operator::DoesNotExist => format!("!{gap}{key}"),
            Operator::GreaterThan(bound) => format!("{key}{gap}>{bound}"),
            Operator::LessThan(bound) => format!("{key}<{gap}{bound}"),
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn what_is_spelled_is_parsed(requirements in prop::collection::vec(requirement(), 0..4), gap in "[ \t]{0,2}") {
            let text = requirements.iter().map(|requirement| spell(requirement, &gap)).collect::<Vec<_>>().join(",");
            prop_assert_eq!(text.parse(), Ok(LabelSelector(requirements)));
        }

        #[test]
        fn whatever_parses_has_valid_keys(text in "([ab=!(),<> é/1]|in|notin){0,12}") {
            for (key, _) in text.parse::<LabelSelector>().unwrap_or_default().0 {
                prop_assert!(names::qualified_name(&key).is_ok());
            }
        }
    }
}
