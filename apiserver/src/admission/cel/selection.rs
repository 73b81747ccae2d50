//! Field selection and optionals as Kubernetes' CEL has it.
//!
//! The interpreter fails on `a.?missing`, and takes any field of a null or an optional for `false`. Its indexing has
//! neither fault, so selections are rewritten to that. It also finds no two optionals equal.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators},
};

pub(super) fn rewrite(node: &mut IdedExpr) {
    let on_optional = matches!(&node.expr, Expr::Select(select) if is_optional(&select.operand));
    let of_optionals = matches!(&node.expr, Expr::Call(call) if call.args.iter().any(is_optional));
    operands(&mut node.expr).into_iter().for_each(rewrite);
    let name = |field: String| Expr::Literal(LiteralValue::String(field.into()));
    node.expr = match std::mem::take(&mut node.expr) {
        Expr::Select(SelectExpr { operand, field, test: false }) => call(operators::INDEX, [operand.expr, name(field)]),
        Expr::Select(SelectExpr { operand, field, test: true }) if on_optional => {
            method(call(operators::OPT_INDEX, [operand.expr, name(field)]), "hasValue")
        }
        Expr::Call(select) if is_optional_access(&select) => optional_index(select),
        Expr::Call(it) => match (it.func_name.as_str(), it.args.as_slice()) {
            (operators::EQUALS, [a, b]) if of_optionals => equal_optionals(a, b),
            (operators::NOT_EQUALS, [a, b]) if of_optionals => call(operators::LOGICAL_NOT, [equal_optionals(a, b)]),
            // It speaks to the type checker only.
            ("dyn", [value]) => value.expr.clone(),
            _ => Expr::Call(it),
        },
        other => other,
    };
}

fn equal_optionals(a: &IdedExpr, b: &IdedExpr) -> Expr {
    let both = |name| [a, b].map(|side| method(side.expr.clone(), name));
    let present = call(operators::LOGICAL_AND, both("hasValue"));
    call(
        operators::CONDITIONAL,
        [present, call(operators::EQUALS, both("value")), call(operators::EQUALS, both("hasValue"))],
    )
}

fn optional_index(access: CallExpr) -> Expr {
    let variable = access.args.first().map(|operand| operand.expr.clone()).filter(|it| matches!(it, Expr::Ident(_)));
    let index = Expr::Call(CallExpr { func_name: operators::OPT_INDEX.into(), ..access });
    match variable {
        // `object`, `oldObject` and `params` may be null, which has no fields.
        Some(variable) => {
            let is_null = call(operators::EQUALS, [variable, Expr::Literal(LiteralValue::Null)]);
            call(operators::CONDITIONAL, [is_null, call("optional.none", []), index])
        }
        None => index,
    }
}

fn is_optional_access(call: &CallExpr) -> bool {
    [operators::OPT_SELECT, operators::OPT_INDEX].contains(&call.func_name.as_str())
}

/// After one optional step, the rest of a chain is optional too.
fn is_optional(node: &IdedExpr) -> bool {
    match &node.expr {
        Expr::Select(select) => is_optional(&select.operand),
        Expr::Call(call) if call.func_name == operators::INDEX => call.args.first().is_some_and(is_optional),
        Expr::Call(CallExpr { target: Some(target), .. }) => target.expr == Expr::Ident("optional".into()),
        Expr::Call(call) => is_optional_access(call),
        _ => false,
    }
}

fn operands(expr: &mut Expr) -> Vec<&mut IdedExpr> {
    match expr {
        Expr::Call(call) => call.target.as_deref_mut().into_iter().chain(&mut call.args).collect(),
        Expr::Comprehension(it) => {
            vec![&mut it.iter_range, &mut it.accu_init, &mut it.loop_cond, &mut it.loop_step, &mut it.result]
        }
        Expr::List(list) => list.elements.iter_mut().collect(),
        Expr::Map(map) => map.entries.iter_mut().flat_map(|entry| entry_operands(&mut entry.expr)).collect(),
        Expr::Struct(it) => it.entries.iter_mut().flat_map(|entry| entry_operands(&mut entry.expr)).collect(),
        Expr::Select(select) => vec![&mut select.operand],
        Expr::Unspecified | Expr::Ident(_) | Expr::Literal(_) => Vec::new(),
    }
}

fn entry_operands(entry: &mut EntryExpr) -> Vec<&mut IdedExpr> {
    match entry {
        EntryExpr::StructField(field) => vec![&mut field.value],
        EntryExpr::MapEntry(entry) => vec![&mut entry.key, &mut entry.value],
    }
}

fn call<const N: usize>(function: &str, args: [Expr; N]) -> Expr {
    Expr::Call(CallExpr { func_name: function.into(), target: None, args: args.map(wrap).into() })
}

fn method(target: Expr, name: &str) -> Expr {
    Expr::Call(CallExpr { func_name: name.into(), target: Some(wrap(target).into()), args: Vec::new() })
}

fn wrap(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
