//! From an expression and its policy's variables to a tree that means what it means on the hub, and pays for what it builds.

use std::sync::{Arc, LazyLock};

use cel::{
    IdedExpr,
    common::ast::{CallExpr, EntryExpr, Expr, ListExpr, LiteralValue, operators},
};
use k8s_openapi::api::admissionregistration::v1::Variable;
use moka::sync::Cache;

use super::library::{self, IF_CONTAINER, MATCHES, SPELL_DOUBLE, SPEND};

const COMPILED_LIMIT: u64 = 1024;
/// The hub's own.
const DEPTH_LIMIT: u16 = 250;

/// The name and the text of each variable, and then the expression.
type Source = Vec<String>;

static COMPILED: LazyLock<Cache<Source, Arc<IdedExpr>>> = LazyLock::new(|| Cache::new(COMPILED_LIMIT));

pub(super) fn compile(expression: &str, variables: &[Variable]) -> Result<Arc<IdedExpr>, String> {
    let parse = |text: &str| {
        let parser = library::get()?.environment.parser().enable_ident_escape_syntax(true);
        let mut tree = parser.max_recursion_depth(DEPTH_LIMIT).parse(text).map_err(|error| error.to_string())?;
        rewrite(&mut tree, variables);
        Ok::<_, String>(tree)
    };
    // A block evaluates each of its slots when it is first used.
    let block = || {
        let slots = variables.iter().map(|variable| parse(&variable.expression)).collect::<Result<_, _>>()?;
        Ok(Arc::new(call("cel.@block", vec![node(Expr::List(ListExpr::new(slots))), parse(expression)?])))
    };
    let texts = variables.iter().flat_map(|variable| [variable.name.clone(), variable.expression.clone()]);
    COMPILED.try_get_with(texts.chain([expression.into()]).collect(), block).map_err(Arc::unwrap_or_clone)
}

fn rewrite(tree: &mut IdedExpr, variables: &[Variable]) {
    operands(&mut tree.expr).into_iter().for_each(|operand| rewrite(operand, variables));
    match &mut tree.expr {
        Expr::Select(select) if select.operand.expr == Expr::Ident("variables".into()) => {
            match variables.iter().position(|variable| variable.name == select.field) {
                slot if select.test => tree.expr = Expr::Literal(LiteralValue::Boolean(slot.is_some().into())),
                Some(slot) => tree.expr = Expr::Ident(format!("@index{slot}")),
                None => {}
            }
        }
        // To the hub, a null or a scalar lacks every field. To the interpreter, asking is an error.
        Expr::Select(select) if select.test => pass_through(IF_CONTAINER, &mut select.operand),
        Expr::Call(call) if [operators::OPT_SELECT, operators::OPT_INDEX].contains(&call.func_name.as_str()) => {
            call.args.iter_mut().take(1).for_each(|operand| pass_through(IF_CONTAINER, operand));
        }
        // A loop's result grows in place, so only what is added to it counts.
        Expr::Call(call) if call.args.first().is_some_and(|first| first.expr == Expr::Ident("@result".into())) => {
            let added = if is_operator(call) { &mut [] } else { &mut call.args[1..] };
            added.iter_mut().for_each(|added| pass_through(SPEND, added));
        }
        Expr::Call(call) if call.func_name == "string" => {
            call.args.iter_mut().for_each(|it| pass_through(SPELL_DOUBLE, it))
        }
        Expr::Call(call) if call.func_name == "matches" => call.func_name = MATCHES.into(),
        Expr::Call(call) if call.func_name == operators::ADD || !is_operator(call) => pass_through(SPEND, tree),
        literal @ (Expr::List(_) | Expr::Map(_)) => {
            operands(literal).into_iter().for_each(|item| pass_through(SPEND, item));
        }
        _ => {}
    }
}

fn is_operator(call: &CallExpr) -> bool {
    !call.func_name.starts_with(char::is_alphabetic)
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

fn pass_through(function: &str, tree: &mut IdedExpr) {
    *tree = call(function, vec![std::mem::take(tree)]);
}

fn call(function: &str, args: Vec<IdedExpr>) -> IdedExpr {
    node(Expr::Call(CallExpr { func_name: function.into(), target: None, args }))
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}
