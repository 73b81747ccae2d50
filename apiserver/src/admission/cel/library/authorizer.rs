//! `authorizer`: what the hub lets a user do.

use std::{fmt, sync::Arc};

use cel::{Context, Value, extractors::This, objects::Opaque};
use tokio::runtime::Handle;

use super::{Declared, Functions, Outcome, Text, budget, cast, failure, opaque};
use crate::auth::{Access, Authorizer, Decision, User};

/// A question for the hub, as far as an expression has put it together.
#[derive(Clone)]
pub(crate) struct Check {
    pub(crate) authorizer: Authorizer,
    pub(crate) user: Arc<User>,
    pub(crate) access: Access,
}

#[derive(Debug, PartialEq, Eq)]
struct Answer(Result<Decision, String>);

impl Check {
    pub(crate) fn add_to(self, context: &mut Context) {
        context.add_variable_from_value("authorizer", opaque(Self { access: Access::default(), ..self.clone() }));
        context.add_variable_from_value("authorizer.requestResource", opaque(self));
    }
}

pub(super) fn declare(functions: &mut Functions) -> Declared {
    type Field = fn(&mut Access) -> &mut String;
    let fields: [(&str, Field); 8] = [
        ("path", |access| &mut access.path),
        ("group", |access| &mut access.group),
        ("resource", |access| &mut access.resource),
        ("subresource", |access| &mut access.subresource),
        ("namespace", |access| &mut access.namespace),
        ("name", |access| &mut access.name),
        ("fieldSelector", |access| &mut access.field_selector),
        ("labelSelector", |access| &mut access.label_selector),
    ];
    for (name, field) in fields {
        functions.add_function(name, move |This(check), text: Text| {
            if ["path", "resource"].contains(&name) && text.trim().is_empty() {
                return Err(failure(name, format!("{name} must not be empty")));
            }
            let mut check = cast::<Check>(&check)?.clone();
            field(&mut check.access).clone_from(&text);
            Ok(opaque(check))
        })?;
    }
    functions.add_function("serviceAccount", |This(check), namespace: Text, name: Text| {
        let user = User::service_account(&namespace, &name).ok_or_else(|| failure("serviceAccount", "invalid name"))?;
        Ok(opaque(Check { user: user.into(), ..cast::<Check>(&check)?.clone() }))
    })?;
    functions.add_function("check", ask)?;

    type Part = fn(&Result<Decision, String>) -> Value;
    let parts: [(&str, Part); 4] = [
        ("allowed", |answer| answer.as_ref().is_ok_and(|decision| decision.allowed).into()),
        ("reason", |answer| answer.as_ref().map_or("", |decision| &decision.reason).into()),
        ("errored", |answer| answer.is_err().into()),
        ("error", |answer| answer.as_ref().err().cloned().unwrap_or_default().into()),
    ];
    parts.into_iter().try_for_each(|(name, part)| {
        functions.add_function(name, move |This(answer)| Ok(part(&cast::<Answer>(&answer)?.0)))
    })
}

fn ask(This(check): This<Value>, verb: Text) -> Outcome {
    budget::spend_on_check()?;
    let Check { authorizer, user, access } = cast(&check)?;
    let access = Access { verb: verb.to_string(), version: "*".into(), ..access.clone() };
    Ok(opaque(Answer(Handle::current().block_on(authorizer.decide(user, &access)).map_err(|error| error.to_string()))))
}

impl Opaque for Check {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.Authorizer"
    }
}

impl Opaque for Answer {
    fn runtime_type_name(&self) -> &str {
        "kubernetes.authorization.Decision"
    }
}

impl PartialEq for Check {
    fn eq(&self, other: &Self) -> bool {
        (&self.user, &self.access) == (&other.user, &other.access)
    }
}

impl Eq for Check {}

impl fmt::Debug for Check {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.access.fmt(formatter)
    }
}
