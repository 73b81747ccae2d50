//! Which fields a template reads.

use gotmpl::parse::{Expr, ListNode, Node, PipeNode};

/// Whether `field` is a step of some path, or a string that `index` could take.
pub(super) fn names(list: &ListNode, field: &str) -> bool {
    list.nodes.iter().any(|node| match node {
        Node::List(inner) => names(inner, field),
        Node::Define(definition) => names(&definition.body, field),
        Node::Action(action) => in_pipe(&action.pipe, field),
        Node::If(branch) | Node::With(branch) | Node::Range(branch) => {
            in_pipe(&branch.pipe, field) || branch.else_body.iter().chain([&branch.body]).any(|body| names(body, field))
        }
        Node::Template(call) => call.pipe.as_ref().is_some_and(|pipe| in_pipe(pipe, field)),
        Node::Text(_) | Node::Break(_) | Node::Continue(_) => false,
    })
}

fn in_pipe(pipe: &PipeNode, field: &str) -> bool {
    pipe.commands.iter().flat_map(|command| &command.args).any(|argument| in_expression(argument, field))
}

fn in_expression(expression: &Expr, field: &str) -> bool {
    match expression {
        Expr::Field(_, path) | Expr::Variable(_, _, path) => path.iter().any(|step| step == field),
        Expr::Chain(_, inner, path) => path.iter().any(|step| step == field) || in_expression(inner, field),
        Expr::Pipe(_, pipe) => in_pipe(pipe, field),
        Expr::String(_, text) => **text == *field,
        Expr::Dot(_) | Expr::Identifier(..) | Expr::Number(..) | Expr::Bool(..) | Expr::Nil(_) => false,
    }
}
