//! From libyaml's events to values, in bounded memory.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader},
    panic::{AssertUnwindSafe, catch_unwind},
};

use libyaml_safer::{Encoding, EventData as Event, Parser, ScalarStyle};
use serde_json::{Map, Value};

use super::{YamlError, scalar};
use crate::json::{ENTRY_BYTES, MAP_BYTES};

const DEPTH_LIMIT: usize = 100;
const TOO_DEEP: &str = "it nests more than 100 levels deep";

/// What to keep of a node.
#[derive(Clone, Copy, PartialEq)]
enum Keep<'a> {
    Nothing,
    /// What these keys lead to, and so with none, all of it.
    Path(&'a [&'a str]),
}

const ALL: Keep = Keep::Path(&[]);

pub(super) struct Reader<'a, R> {
    parser: Parser<BufReader<R>>,
    /// The bytes that its values may still take.
    budget: &'a mut usize,
    anchors: HashMap<String, Value>,
    line: u64,
    resolves_scalars: bool,
}

impl<'a, R: BufRead> Reader<'a, R> {
    /// The text must end with a newline.
    pub(super) fn new(text: R, budget: &'a mut usize) -> Self {
        let mut parser = Parser::new();
        // It decodes all that is at hand at once, into four bytes for each character.
        parser.set_input(BufReader::new(text));
        parser.set_encoding(Encoding::Utf8);
        Self { parser, budget, anchors: HashMap::new(), line: 0, resolves_scalars: true }
    }

    /// `None` after the last.
    pub(super) fn document(&mut self) -> Result<Option<Value>, YamlError> {
        self.root(ALL)
    }

    pub(super) fn pick(mut self, path: &[&str]) -> Result<Value, YamlError> {
        self.resolves_scalars = false;
        Ok(self.root(Keep::Path(path))?.unwrap_or_default())
    }

    fn root(&mut self, keep: Keep) -> Result<Option<Value>, YamlError> {
        loop {
            match self.next()? {
                Event::StreamStart { .. } | Event::DocumentStart { .. } | Event::DocumentEnd { .. } => {}
                Event::StreamEnd => return Ok(None),
                first => return self.node(first, keep, 0).map(Some),
            }
        }
    }

    fn next(&mut self) -> Result<Event, YamlError> {
        // The parser panics at a tag that a comma follows.
        let outcome = catch_unwind(AssertUnwindSafe(|| self.parser.parse()));
        let event = outcome.map_err(|_| self.invalid("it cannot be read"))?.map_err(|error| YamlError::Invalid {
            why: error.problem(),
            line: error.problem_mark().map(|mark| mark.line + 1),
        })?;
        self.line = event.start_mark.line + 1;
        Ok(event.data)
    }

    fn invalid(&self, why: &'static str) -> YamlError {
        YamlError::Invalid { why, line: Some(self.line) }
    }

    fn spend(&mut self, bytes: usize) -> Result<(), YamlError> {
        *self.budget = self.budget.checked_sub(bytes).ok_or(YamlError::TooLarge)?;
        Ok(())
    }

    fn node(&mut self, first: Event, keep: Keep, depth: usize) -> Result<Value, YamlError> {
        if depth > DEPTH_LIMIT {
            return Err(self.invalid(TOO_DEEP));
        }
        // An alias anywhere may want it.
        let kept = |anchor: &Option<String>| if anchor.is_some() { ALL } else { keep };
        let (value, anchor) = match first {
            Event::Scalar { anchor: None, .. } | Event::Alias { .. } if keep == Keep::Nothing => {
                return Ok(Value::Null);
            }
            Event::Scalar { anchor, tag, value, style, .. } => {
                self.spend(ENTRY_BYTES + value.len())?;
                let is_plain = style == ScalarStyle::Plain && self.resolves_scalars;
                let value = scalar::resolve(scalar::restore_escaped_quotes(value), tag.as_deref(), is_plain);
                (value.map_err(|why| self.invalid(why))?, anchor)
            }
            Event::SequenceStart { anchor, .. } => (self.list(kept(&anchor), depth + 1)?, anchor),
            Event::MappingStart { anchor, .. } => (self.map(kept(&anchor), depth + 1)?, anchor),
            Event::Alias { anchor } => {
                let value = self.anchors.get(&anchor).ok_or_else(|| self.invalid("an alias has no anchor"))?;
                self.spend(size(value, depth).ok_or_else(|| self.invalid(TOO_DEEP))?)?;
                (self.anchors[&anchor].clone(), None)
            }
            _ => return Err(self.invalid("it ends too soon")),
        };
        if let Some(anchor) = anchor {
            self.spend(size(&value, 0).unwrap_or(usize::MAX))?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn list(&mut self, keep: Keep, depth: usize) -> Result<Value, YamlError> {
        self.spend(if keep == Keep::Nothing { 0 } else { 2 * ENTRY_BYTES })?;
        let mut items = Vec::new();
        loop {
            match self.next()? {
                Event::SequenceEnd => return Ok(items.into()),
                first => items.extend(Some(self.node(first, keep, depth)?).filter(|_| keep != Keep::Nothing)),
            }
        }
    }

    /// The last of two equal keys counts, also if it comes from a merge.
    fn map(&mut self, keep: Keep, depth: usize) -> Result<Value, YamlError> {
        self.spend(if keep == Keep::Nothing { 0 } else { MAP_BYTES })?;
        let mut fields = Map::new();
        loop {
            let first = self.next()?;
            let is_merge = matches!(&first, Event::Scalar { value, style: ScalarStyle::Plain, .. } if value == "<<");
            if first == Event::MappingEnd {
                return Ok(fields.into());
            }
            let key = self.node(first, if keep == Keep::Nothing { keep } else { ALL }, depth)?;
            let inner = match keep {
                Keep::Path([wanted, rest @ ..]) if key == *wanted => Keep::Path(rest),
                Keep::Path([_, ..]) => Keep::Nothing,
                other => other,
            };
            let first = self.next()?;
            match self.node(first, inner, depth)? {
                _ if inner == Keep::Nothing => {}
                Value::Array(maps) if is_merge => {
                    maps.into_iter().rev().try_for_each(|map| self.merge(&mut fields, map))?
                }
                map if is_merge => self.merge(&mut fields, map)?,
                value => _ = fields.insert(scalar::key(key).map_err(|why| self.invalid(why))?, value),
            }
        }
    }

    fn merge(&self, fields: &mut Map<String, Value>, map: Value) -> Result<(), YamlError> {
        let Value::Object(more) = map else { return Err(self.invalid("`<<` takes a map, or a list of maps")) };
        fields.extend(more);
        Ok(())
    }
}

/// The bytes that a copy takes. `None` if it would be too deep at `depth`.
fn size(value: &Value, depth: usize) -> Option<usize> {
    let inner = |value| if depth < DEPTH_LIMIT { size(value, depth + 1) } else { None };
    match value {
        Value::String(text) => Some(ENTRY_BYTES + text.len()),
        Value::Array(items) => items.iter().map(inner).chain([Some(2 * ENTRY_BYTES)]).sum(),
        Value::Object(fields) => fields
            .iter()
            .map(|(key, value)| Some(ENTRY_BYTES + key.len() + inner(value)?))
            .chain([Some(MAP_BYTES)])
            .sum(),
        _ => Some(ENTRY_BYTES),
    }
}
