//! Commands, flags and arguments, as `-h` shows them.

use std::path::Path;

use outfitter_lab::{Command, Scratch};
use regex::Regex;
use serde_json::{Value, json};

use crate::released::{Entries, without_nulls};

pub(super) fn describe() -> Entries {
    let mut entries = Entries::new();
    add_command(&mut entries, Scratch::new("help").path(), "outfitter");
    entries
}

fn add_command(entries: &mut Entries, home: &Path, command: &str) {
    let help = Command::isolated(crate::binary(), home).args(&command["outfitter".len()..]).arg("-h").ok();
    let usage = help.lines().find_map(|line| line.strip_prefix(&format!("Usage: {command}"))).unwrap();
    entries.insert(command.into(), requirements(usage));
    for (index, argument) in listed_under(&help, "Arguments:").iter().enumerate() {
        entries.insert(format!("{command} <{index}>"), values(argument));
    }
    let syntax = Regex::new(r"^(?:(-\w), )?(--[\w-]+)( <)?").unwrap();
    for option in listed_under(&help, "Options:") {
        let parts = syntax.captures(&option).unwrap();
        let short = Vec::from_iter(parts.get(1).map(|short| short.as_str()));
        let entry = crate::with(values(&option), json!({"short": short, "takesValue": parts.get(3).is_some()}));
        entries.insert(format!("{command} {}", &parts[2]), entry);
    }
    for line in listed_under(&help, "Commands:").iter().filter(|line| !line.starts_with("help ")) {
        add_command(entries, home, &format!("{command} {}", line.split(' ').next().unwrap()));
    }
}

/// Each item of a section as one line. A description that has a line of its own is indented by ten.
fn listed_under(help: &str, heading: &str) -> Vec<String> {
    let help = help.replace("\n          ", "  ");
    let section = help.lines().skip_while(|line| *line != heading).skip(1).take_while(|line| !line.is_empty());
    section.map(|line| line.trim().to_owned()).collect()
}

/// From a usage such as `[OPTIONS] --filename <FILE> <--data-dir <DIR>|--etcd-servers <URLS>> <SERVICE>`.
fn requirements(usage: &str) -> Value {
    let usage = Regex::new(r"(--[\w-]+) <[^>]+>").unwrap().replace_all(usage, "$1");
    let (mut entry, mut required, mut position) = (json!({}), Vec::new(), 0..);
    for word in usage.split_whitespace().filter(|word| !word.starts_with('[')) {
        if word.contains('|') {
            entry["requiresOneOf"] = word.trim_matches(['<', '>']).split('|').collect();
        } else if word.starts_with('<') {
            required.push(format!("<{}>", position.next().unwrap()));
        } else {
            required.push(word.to_owned());
        }
    }
    crate::with(entry, json!({"required": required}))
}

fn values(item: &str) -> Value {
    let note = |label: &str| Some(item.split_once(&format!("[{label}: "))?.1.split_once(']')?.0);
    let choices = note("possible values").map(|choices| choices.split(", ").collect::<Vec<_>>());
    without_nulls(json!({"default": note("default"), "enum": choices}))
}
