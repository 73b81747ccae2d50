use std::fmt::Display;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Required,
    Invalid,
    Forbidden,
}

/// One faulty field.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Fault {
    pub path: String,
    pub kind: FaultKind,
    pub detail: String,
}

/// Collects every fault, so that one answer lists them all.
#[derive(Debug, Default)]
pub struct Faults(pub Vec<Fault>);

impl Faults {
    pub fn add(&mut self, kind: FaultKind, path: impl Display, detail: impl Display) {
        self.0.push(Fault { path: path.to_string(), kind, detail: detail.to_string() });
    }

    /// Adds a fault if `check` refuses `value`.
    pub fn check<T, E: Display>(&mut self, path: impl Display, value: &str, check: impl FnOnce(&str) -> Result<T, E>) {
        if let Err(why) = check(value) {
            self.add(FaultKind::Invalid, path, format!("{:?}: {why}", crate::shorten(value, 80)));
        }
    }

    pub(crate) fn exactly_one(&mut self, path: impl Display, fields: &[(&str, bool)]) {
        let names = || fields.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        match fields.iter().filter(|(_, given)| *given).count() {
            0 => self.add(FaultKind::Required, path, format!("one of {} must be given", names())),
            1 => {}
            _ => self.add(FaultKind::Forbidden, path, format!("only one of {} may be given", names())),
        }
    }

    pub(crate) fn immutable<T: PartialEq>(&mut self, path: &str, new: &T, old: Option<&T>, advice: &str) {
        if old.is_some_and(|old| old != new) {
            self.add(FaultKind::Invalid, path, format!("field is immutable: {advice}"));
        }
    }
}
