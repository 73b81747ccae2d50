//! Versions and ranges in Helm's dialect.

use std::{cmp::Ordering, str::FromStr};

use semver::Prerelease;

/// A version as charts and clusters write it: a `v` may lead, and the minor and patch may be missing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Version {
    numbers: [u64; 3],
    /// Orders after every other when it is empty.
    prerelease: Prerelease,
    build: String,
    spelling: Spelling,
}

/// It is no part of a version's identity.
#[derive(Debug, Clone, Default, Eq)]
struct Spelling(String);

impl PartialEq for Spelling {
    fn eq(&self, _: &Self) -> bool {
        true
    }
}

impl Version {
    /// As it was written, with its `v` and its leading zeros.
    pub fn spelling(&self) -> &str {
        &self.spelling.0
    }

    pub(crate) fn parts(&self) -> ([u64; 3], &str, &str) {
        (self.numbers, &self.prerelease, &self.build)
    }

    /// Without a suffix such as `-eks-1234`.
    pub fn without_suffix(self) -> Self {
        Self { prerelease: Prerelease::EMPTY, build: String::new(), ..self }
    }

    /// Whether it is at least `wanted`, by as many numbers as it was written with. Suffixes do not count.
    pub(crate) fn has_reached(&self, wanted: &Self) -> bool {
        let given = Self::parse_partial(self.spelling()).map_or(3, |(_, given)| given);
        self.numbers[..given] >= wanted.numbers[..given]
    }

    /// Whether this is `plain` with build metadata added, as `1.2.3+up4` is to `1.2.3`.
    pub fn is_build_of(&self, plain: &Self) -> bool {
        Self { build: String::new(), ..self.clone() } == *plain
    }

    /// A version, and how many of its numbers were given before any wildcard.
    fn parse_partial(text: &str) -> Option<(Self, usize)> {
        let (spelling, text) = (Spelling(text.into()), text.strip_prefix('v').unwrap_or(text));
        let (text, build) = text.split_once('+').unwrap_or((text, ""));
        let (core, prerelease) = match text.split_once('-') {
            Some((_, "")) => return None,
            Some(parts) => parts,
            None => (text, ""),
        };
        let (mut numbers, mut given) = ([0; 3], 0);
        for (index, part) in core.split('.').enumerate() {
            let slot = numbers.get_mut(index)?;
            if !["x", "X", "*"].contains(&part) {
                let number = part.parse().ok()?;
                if given == index {
                    (*slot, given) = (number, given + 1);
                }
            }
        }
        let build = semver::BuildMetadata::new(build).ok()?.to_string();
        Some((Self { numbers, prerelease: Prerelease::new(prerelease).ok()?, build, spelling }, given))
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        (self.numbers, &self.prerelease, &self.build).cmp(&(other.numbers, &other.prerelease, &other.build))
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Version {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_wildcard = text.split(['-', '+']).next().is_some_and(|core| core.contains(['x', 'X', '*']));
        Self::parse_partial(text.trim())
            .filter(|_| !has_wildcard)
            .map(|(version, _)| version)
            .ok_or("must be a version such as 1.2.3")
    }
}

impl std::fmt::Display for Version {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [major, minor, patch] = self.numbers;
        write!(f, "{major}.{minor}.{patch}")?;
        let suffixes = [('-', self.prerelease.as_str()), ('+', &self.build)];
        suffixes.iter().filter(|(_, text)| !text.is_empty()).try_for_each(|(sign, text)| write!(f, "{sign}{text}"))
    }
}

/// Alternatives, each a list of terms that must all hold.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Range(Vec<Vec<Term>>);

#[derive(Debug, Clone, PartialEq, Eq)]
struct Term {
    operator: Operator,
    bound: Version,
    /// How many of the bound's numbers are not wildcards.
    given: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Operator {
    Equal,
    NotEqual,
    Above,
    AtLeast,
    Below,
    AtMost,
    Tilde,
    Caret,
}

/// Longer spellings come first.
const OPERATORS: [(&str, Operator); 12] = [
    ("!=", Operator::NotEqual),
    (">=", Operator::AtLeast),
    ("=>", Operator::AtLeast),
    ("<=", Operator::AtMost),
    ("=<", Operator::AtMost),
    ("~>", Operator::Tilde),
    (">", Operator::Above),
    ("<", Operator::Below),
    ("~", Operator::Tilde),
    ("^", Operator::Caret),
    ("=", Operator::Equal),
    ("", Operator::Equal),
];

impl Term {
    fn holds(&self, version: &Version) -> bool {
        let Self { operator, bound, given } = self;
        let whole = (version.numbers, &version.prerelease).cmp(&(bound.numbers, &bound.prerelease));
        let leading = |count: usize| version.numbers[..count].cmp(&bound.numbers[..count]);
        let as_given = if *given == 3 { whole } else { leading(*given) };
        match operator {
            Operator::Equal => {
                as_given.is_eq() && whole.is_ge() && (bound.build.is_empty() || bound.build == version.build)
            }
            Operator::NotEqual => as_given.is_ne() || (!bound.prerelease.is_empty() && whole.is_ne()),
            Operator::Above if *given == 0 => whole.is_gt(),
            Operator::Above => as_given.is_gt(),
            Operator::AtLeast => whole.is_ge(),
            Operator::Below => whole.is_lt(),
            Operator::AtMost => as_given.is_le(),
            Operator::Tilde if *given == 3 && bound.numbers == [0; 3] => whole.is_ge(),
            Operator::Tilde => whole.is_ge() && leading(2.min(*given)).is_eq(),
            Operator::Caret => {
                let fixed = bound.numbers.iter().position(|number| *number > 0).map_or(3, |first| first + 1);
                whole.is_ge() && leading(fixed.min(*given)) == Ordering::Equal
            }
        }
    }
}

impl Range {
    /// A pre-release is in a range only if the alternative that it meets names a pre-release.
    pub fn contains(&self, version: &Version) -> bool {
        self.0.iter().any(|terms| {
            let allowed = version.prerelease.is_empty() || terms.iter().any(|term| !term.bound.prerelease.is_empty());
            allowed && terms.iter().all(|term| term.holds(version))
        })
    }

    /// The version, if the range is just one.
    pub fn exact(&self) -> Option<&Version> {
        match self.0.as_slice() {
            [terms] => match terms.as_slice() {
                [Term { operator: Operator::Equal, bound, given: 3 }] => Some(bound),
                _ => None,
            },
            _ => None,
        }
    }
}

impl FromStr for Range {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let alternatives = text.split("||").map(parse_terms).collect::<Option<_>>();
        alternatives.map(Self).ok_or("must be a version such as 1.2.3, or a range such as 1.2.x, ^1.2 or >=1.2 <2")
    }
}

fn parse_terms(text: &str) -> Option<Vec<Term>> {
    let is_separator = |next: char| next.is_whitespace() || next == ',';
    let (mut rest, mut terms) = (text.trim(), Vec::<Term>::new());
    while !rest.is_empty() {
        let (tail, operator) = match rest.strip_prefix("- ") {
            Some(upper) => {
                terms.last_mut().filter(|lower| lower.operator == Operator::Equal)?.operator = Operator::AtLeast;
                (upper, Operator::AtMost)
            }
            None => {
                OPERATORS.iter().find_map(|(spelling, operator)| Some((rest.strip_prefix(spelling)?, *operator)))?
            }
        };
        let tail = tail.trim_start();
        let (version, tail) = tail.split_at(tail.find(is_separator).unwrap_or(tail.len()));
        let (bound, given) = Version::parse_partial(version)?;
        terms.push(Term { operator, bound, given });
        rest = tail.trim_start_matches(is_separator);
    }
    (!terms.is_empty()).then_some(terms)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_mean_what_they_do_in_helm() {
        for (range, inside, outside) in [
            ("4.11.3", "4.11.3 v4.11.3 4.11.3+build", "4.11.4 4.11.3-rc.1"),
            ("v4.11.x", "4.11.0 4.11.9", "4.12.0 4.10.9 4.11.5-rc.1"),
            ("1.10", "1.10.0 1.10.7", "1.1.0 1.11.0"),
            ("*", "0.0.1 9.0.0", "1.0.0-alpha"),
            (">= 1.2, <2", "1.2.0 1.99.0", "1.1.9 2.0.0"),
            (">1.2 <=1.4 !=1.3.1", "1.3.0 1.4.9", "1.2.9 1.5.0 1.3.1"),
            ("1.2 - 1.4.5 || 3", "1.2.0 1.4.5 3.7.0", "1.4.6 2.0.0"),
            ("~1.2.3", "1.2.3 1.2.9", "1.2.2 1.3.0"),
            ("~1", "1.9.0", "2.0.0"),
            ("^1.2.3", "1.9.0", "1.2.2 2.0.0"),
            ("^0.2.3", "0.2.9", "0.3.0"),
            ("^0.0.3", "0.0.3", "0.0.4"),
            ("^0", "0.9.0", "1.0.0"),
            (">=1.0.0-0 <2", "1.0.0-alpha 1.5.0-rc.1 1.5.0", "0.9.0"),
        ] {
            let parsed: Range = range.parse().unwrap();
            for (versions, expected) in [(inside, true), (outside, false)] {
                for version in versions.split(' ') {
                    assert_eq!(parsed.contains(&version.parse().unwrap()), expected, "{version} in {range}");
                }
            }
        }
    }

    #[test]
    fn only_a_whole_version_is_exact() {
        let exact = |text: &str| text.parse::<Range>().unwrap().exact().map(Version::to_string);
        assert_eq!(exact(" v1.2.3-rc.1+b ").as_deref(), Some("1.2.3-rc.1+b"));
        assert_eq!(["1.2", "^1.2.3", "1.2.3 || 1.2.4"].map(exact), [None, None, None]);
    }

    #[test]
    fn nonsense_is_refused() {
        for text in ["", "latest", "1.2.3.4", ">=", "1 ||", "- 2", "1.2.3-", "1..2", "é"] {
            assert!(text.parse::<Range>().is_err(), "{text}");
        }
    }
}
