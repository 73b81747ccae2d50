//! From text to guarded trees in the engine, and from those to output.

use std::fmt;

use gotmpl::{
    Template, TemplateError, Value,
    parse::{ListNode, Parser},
};

use super::{OUTPUT_LIMIT, guard};

/// The name of what is outside any `define`.
pub(super) const BODY: &str = "<body>";

pub(super) fn parse(source: &str) -> Result<Vec<(String, ListNode)>, String> {
    let (body, definitions) = Parser::new(source, "{{", "}}").and_then(Parser::parse).map_err(explain)?;
    let named = definitions.into_iter().map(|definition| (definition.name.to_string(), definition.body));
    Ok(named.chain([(BODY.to_owned(), body)]).collect())
}

pub(super) fn add_source(template: Template, source: &str) -> Result<Template, String> {
    parse(source)?.into_iter().try_fold(template, |template, (name, mut tree)| {
        guard::instrument(&mut tree).map(|()| template.add_parse_tree(&name, tree))
    })
}

pub(super) fn execute(template: &Template, name: &str, data: &Value) -> Result<String, String> {
    let mut output = Bounded(String::new());
    template.execute_template_fmt(&mut output, name, data).map(|()| output.0).map_err(explain)
}

fn explain(error: TemplateError) -> String {
    match error {
        TemplateError::Exec(why) => why,
        TemplateError::Write => format!("its output is over {OUTPUT_LIMIT} bytes"),
        other => other.to_string(),
    }
}

struct Bounded(String);

impl fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.0.push_str(text);
        if self.0.len() > OUTPUT_LIMIT { Err(fmt::Error) } else { Ok(()) }
    }
}
