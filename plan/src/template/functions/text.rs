use gotmpl::Value;
use heck::{ToKebabCase, ToPascalCase, ToSnakeCase};

use super::{Functions, Outcome, bounded, count, integer, list, map, string, take, texts};

pub(super) const ALL: Functions = &[
    ("toString", |args| change(args, str::to_owned)),
    ("cat", |args| Ok(each(args, |text| text))),
    ("quote", |args| Ok(each(args, |text| serde_json::Value::from(text).to_string()))),
    ("squote", |args| Ok(each(args, |text| format!("'{}'", text.replace('\'', "''"))))),
    ("indent", |args| indent("", args)),
    ("nindent", |args| indent("\n", args)),
    ("upper", |args| change(args, str::to_uppercase)),
    ("lower", |args| change(args, str::to_lowercase)),
    ("title", |args| {
        let is_gap = |next: char| next.is_whitespace() || (next.is_ascii() && !next.is_alphanumeric() && next != '_');
        change(args, |text| with_initials(text, is_gap, str::to_uppercase))
    }),
    ("untitle", |args| change(args, |text| with_initials(text, char::is_whitespace, str::to_lowercase))),
    ("snakecase", |args| change(args, str::to_snake_case)),
    ("kebabcase", |args| change(args, str::to_kebab_case)),
    ("camelcase", |args| change(args, str::to_pascal_case)),
    ("initials", |args| change(args, |text| text.split_whitespace().filter_map(|word| word.chars().next()).collect())),
    ("nospace", |args| change(args, |text| text.split_whitespace().collect())),
    ("trim", |args| change(args, |text| text.trim().into())),
    ("trimAll", |args| texts(args).map(|[unwanted, text]| string(text.trim_matches(|next| unwanted.contains(next))))),
    ("trimPrefix", |args| texts(args).map(|[prefix, text]| string(text.strip_prefix(&prefix).unwrap_or(&text)))),
    ("trimSuffix", |args| texts(args).map(|[suffix, text]| string(text.strip_suffix(&suffix).unwrap_or(&text)))),
    ("trunc", |args| {
        let (count, text) = take(args).and_then(|[count, text]| Ok((integer(count)?, text.to_string())))?;
        let kept = count.unsigned_abs() as usize;
        Ok(string(part(&text, if count < 0 { text.chars().count().saturating_sub(kept) } else { 0 }, kept)))
    }),
    ("substr", |args| {
        let [start, end, text] = take(args)?;
        let (start, end) = (integer(start)?.max(0) as usize, integer(end)?.try_into().unwrap_or(usize::MAX));
        Ok(string(part(&text.to_string(), start, end.checked_sub(start).ok_or("it ends before it starts")?)))
    }),
    ("abbrev", |args| {
        let (width, text) = take(args).and_then(|[width, text]| Ok((count(width)?, text.to_string())))?;
        Ok(string(if width < 4 || text.chars().count() <= width { text } else { part(&text, 0, width - 3) + "..." }))
    }),
    ("repeat", |args| {
        let (times, text) = take(args).and_then(|[times, text]| Ok((count(times)?, text.to_string())))?;
        bounded(text.len(), times, || text.repeat(times))
    }),
    ("replace", |args| {
        texts(args)
            .and_then(|[old, new, text]| bounded(new.len(), text.matches(&old).count(), || text.replace(&old, &new)))
    }),
    ("plural", |args| {
        take(args).and_then(|[one, many, count]| Ok(if integer(count)? == 1 { one } else { many }.clone()))
    }),
    ("contains", |args| texts(args).map(|[part, text]| Value::Bool(text.contains(&part)))),
    ("hasPrefix", |args| texts(args).map(|[prefix, text]| Value::Bool(text.starts_with(&prefix)))),
    ("hasSuffix", |args| texts(args).map(|[suffix, text]| Value::Bool(text.ends_with(&suffix)))),
    ("splitList", |args| texts(args).and_then(|[separator, text]| list(split(&text, &separator, usize::MAX)))),
    ("split", |args| texts(args).and_then(|[separator, text]| numbered(split(&text, &separator, usize::MAX)))),
    ("splitn", |args| {
        let [separator, limit, text] = take(args)?;
        numbered(split(&text.to_string(), &separator.to_string(), integer(limit)?.try_into().unwrap_or(usize::MAX)))
    }),
    ("base", |args| {
        change(args, |path| match path.trim_end_matches('/').rsplit('/').next() {
            Some("") | None => clean(path),
            Some(last) => last.into(),
        })
    }),
    ("dir", |args| change(args, |path| clean(path.trim_end_matches(|next| next != '/')))),
    ("ext", |args| {
        change(args, |path| path.rfind('.').map(|at| &path[at..]).filter(|it| !it.contains('/')).unwrap_or("").into())
    }),
    ("clean", |args| change(args, clean)),
    ("isAbs", |args| texts(args).map(|[path]| Value::Bool(path.starts_with('/')))),
];

fn change(args: &[Value], change: impl Fn(&str) -> String) -> Outcome {
    texts(args).map(|[text]| string(change(&text)))
}

/// With spaces in between.
fn each(args: &[Value], spell: fn(String) -> String) -> Value {
    string(Vec::from_iter(args.iter().filter(|it| **it != Value::Nil).map(|it| spell(it.to_string()))).join(" "))
}

fn part(text: &str, start: usize, length: usize) -> String {
    text.chars().skip(start).take(length).collect()
}

fn with_initials(text: &str, is_gap: impl Fn(char) -> bool, case: fn(&str) -> String) -> String {
    let words = text.split_inclusive(is_gap).map(|word| word.split_at(word.chars().next().map_or(0, char::len_utf8)));
    words.map(|(initial, rest)| case(initial) + rest).collect()
}

fn indent(lead: &str, args: &[Value]) -> Outcome {
    let (width, text) = take(args).and_then(|[width, text]| Ok((count(width)?, text.to_string())))?;
    bounded(width, text.split('\n').count(), || {
        let padding = " ".repeat(width);
        format!("{lead}{padding}{}", text.replace('\n', &format!("\n{padding}")))
    })
}

/// With no separator, Go gives each character, and nothing before or after them.
fn split<'a>(text: &'a str, separator: &'a str, limit: usize) -> impl Iterator<Item = Value> {
    text.splitn(limit, separator).filter(|part| !separator.is_empty() || !part.is_empty()).map(string)
}

fn numbered(parts: impl Iterator<Item = Value>) -> Outcome {
    let Value::List(parts) = list(parts)? else { return Ok(Value::Nil) };
    Ok(map(parts.iter().enumerate().map(|(index, part)| (format!("_{index}"), part.clone()))))
}

fn clean(path: &str) -> String {
    let (is_absolute, mut steps) = (path.starts_with('/'), Vec::new());
    for step in path.split('/').filter(|step| !["", "."].contains(step)) {
        if step != ".." || (steps.pop_if(|last| *last != "..").is_none() && !is_absolute) {
            steps.push(step);
        }
    }
    match (is_absolute, steps.join("/")) {
        (true, path) => format!("/{path}"),
        (false, path) if path.is_empty() => ".".into(),
        (false, path) => path,
    }
}
