//! What a scalar means. The rules are those of go-yaml 2, which is close to YAML 1.1.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

/// go-yaml takes `\'` within double quotes, and libyaml does not. So it is read with the escape of a non-character in between.
pub(super) fn hide_escaped_quotes(text: &str) -> String {
    text.replace(r"\'", r"\U0010FFFF'")
}

pub(super) fn restore_escaped_quotes(text: String) -> String {
    if text.contains('\'') { text.replace(r"\U0010FFFF'", r"\'").replace("\u{10FFFF}'", "'") } else { text }
}

pub(super) fn resolve(text: String, tag: Option<&str>, is_plain: bool) -> Result<Value, &'static str> {
    let fits: fn(&Value) -> bool = match tag.map(|tag| tag.strip_prefix("tag:yaml.org,2002:")) {
        None if is_plain => |_| true,
        Some(Some("bool")) => Value::is_boolean,
        Some(Some("int")) => |value| value.is_number() && !value.is_f64(),
        Some(Some("float")) => Value::is_number,
        Some(Some("null")) => Value::is_null,
        Some(Some("binary")) => {
            let bytes = BASE64_STANDARD.decode(text.replace('\n', "")).map_err(|_| "a !!binary is not base64")?;
            return Ok(String::from_utf8_lossy(&bytes).into());
        }
        _ => return Ok(text.into()),
    };
    Some(plain(text)?).filter(fits).ok_or("a value does not fit its tag")
}

fn plain(text: String) -> Result<Value, &'static str> {
    Ok(match text.as_str() {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "true" | "True" | "TRUE" | "on" | "On" | "ON" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "false" | "False" | "FALSE" | "off" | "Off" | "OFF" => false.into(),
        other
            if [".nan", ".NaN", ".NAN"].contains(&other)
                || [".inf", ".Inf", ".INF"].contains(&other.strip_prefix(['+', '-']).unwrap_or(other)) =>
        {
            return Err("JSON has no infinity and no NaN; put it in quotes");
        }
        other if other.starts_with(|first: char| first.is_ascii_digit() || "+-.".contains(first)) => {
            let digits = other.replace('_', "");
            integer(&digits).or_else(|| float(&digits)).unwrap_or_else(|| text.into())
        }
        _ => text.into(),
    })
}

fn integer(text: &str) -> Option<Value> {
    let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text).to_ascii_lowercase();
    let bases = [("0x", 16), ("0b", 2), ("0o", 8), ("0", 8), ("", 10)];
    let (digits, base) = bases
        .into_iter()
        .find_map(|(prefix, base)| Some((unsigned.strip_prefix(prefix).filter(|digits| !digits.is_empty())?, base)))?;
    let size = u64::from_str_radix(digits, base).ok().filter(|_| !digits.starts_with('+'))?;
    if text.starts_with('-') { 0_i64.checked_sub_unsigned(size).map(Value::from) } else { Some(size.into()) }
}

/// One that is too large, as the Git hash `81e4521` is, is a string.
fn float(text: &str) -> Option<Value> {
    text.parse().ok().and_then(serde_json::Number::from_f64).map(Value::Number)
}

/// A key means what a value does, and is then spelled out.
pub(super) fn key(value: Value) -> Result<String, &'static str> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) if number.is_f64() => Ok(float_text(number.as_f64().unwrap_or_default() as f32)),
        Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
        Value::Null | Value::Array(_) | Value::Object(_) => Err("a key is null, a list or a map"),
    }
}

/// As Go prints a float: 21600000 is `2.16e+07`.
pub fn float_text(number: impl std::fmt::LowerExp + std::fmt::Display) -> String {
    let scientific = format!("{number:e}");
    match scientific.split_once('e').map(|(digits, exponent)| (digits, exponent.parse::<i32>())) {
        Some((digits, Ok(exponent))) if !(-4..6).contains(&exponent) => format!("{digits}e{exponent:+03}"),
        _ => number.to_string(),
    }
}
