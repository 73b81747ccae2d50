//! Sprig's `set`, `unset` and `merge` change the map that they are given. The engine's values cannot change, so the result is
//! assigned to the variable that held it.

use gotmpl::{
    Template, TemplateError,
    parse::{CommandNode, Expr, PipeNode},
};

use super::functions;

/// Takes a map, the keys that lead to a place in it, and the value to put there.
pub(super) const PUT: &str = "<put>";
const MUTATING: [&str; 4] = ["set", "unset", "merge", "mergeOverwrite"];

pub(super) fn install(template: Template) -> Template {
    template.func(PUT, |arguments| match arguments {
        [map, path @ .., value] => functions::with_entry(map, path, value).map_err(TemplateError::Exec),
        _ => Ok(gotmpl::Value::Nil),
    })
}

fn function(command: &CommandNode) -> Option<&str> {
    if let Some(Expr::Identifier(_, name)) = command.args.first() { Some(name) } else { None }
}

fn is_mutating(command: &CommandNode) -> bool {
    function(command).and_then(functions::find).is_some_and(|name| MUTATING.contains(&name))
}

/// `set $a.b ...` becomes `($a = set $a.b ... | <put> $a "b").b`.
pub(super) fn rewrite(pipe: &mut PipeNode) -> Result<(), String> {
    let is_rewritten = pipe.commands.last().and_then(function) == Some(PUT);
    let Some(index) = pipe.commands.iter().rposition(is_mutating).filter(|_| !is_rewritten) else { return Ok(()) };
    let (pos, name, path) = match pipe.commands[index].args.get(1) {
        Some(Expr::Variable(pos, name, path)) => (*pos, name.clone(), path.clone()),
        _ if pipe.decl == ["$_"] => {
            return Err(format!("line {}: only a map in a variable can be changed, as in `set $map`", pipe.pos.line));
        }
        _ => return Ok(()),
    };
    let keys = path.iter().map(|key| Expr::String(pos, key.as_str().into()));
    let put =
        [Expr::Identifier(pos, PUT.into()), Expr::Variable(pos, name.clone(), Vec::new())].into_iter().chain(keys);
    let commands = pipe.commands.drain(..=index).chain([CommandNode { pos, args: put.collect() }]).collect();
    let assigned = Expr::Pipe(pos, PipeNode { pos, decl: vec![name], commands, is_assign: true });
    let result = if path.is_empty() { assigned } else { Expr::Chain(pos, assigned.into(), path) };
    pipe.commands.insert(0, CommandNode { pos, args: vec![result] });
    Ok(())
}
