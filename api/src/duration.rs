use std::time;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::recipe::verbatim;

/// A span of time such as `90s` or `1h30m`, kept as it was written.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Duration(pub String);

verbatim!(Duration);

impl Duration {
    pub(crate) fn five_minutes() -> Self {
        Self("5m".into())
    }

    /// Validation has made sure that there is one, or that it is zero.
    pub fn span(&self) -> time::Duration {
        parse_duration(&self.0).unwrap_or_default()
    }
}

/// Reads Go's notation, in hours, minutes, seconds and milliseconds.
pub fn parse_duration(text: &str) -> Result<time::Duration, &'static str> {
    const MALFORMED: &str = "must be a duration with units, such as 90s, 5m or 1h30m";
    let (mut rest, mut seconds) = (text, 0.0);
    while !rest.is_empty() {
        let (number, tail) =
            rest.split_at(rest.find(|next: char| !next.is_ascii_digit() && next != '.').ok_or(MALFORMED)?);
        let units = [("ms", 0.001), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
        let (tail, unit) =
            units.iter().find_map(|(name, unit)| Some((tail.strip_prefix(name)?, unit))).ok_or(MALFORMED)?;
        seconds += number.parse::<f64>().map_err(|_| MALFORMED)? * unit;
        rest = tail;
    }
    if (0.001..=30.0 * 86_400.0).contains(&seconds) {
        Ok(time::Duration::from_secs_f64(seconds))
    } else {
        Err("must be more than zero and at most 720h")
    }
}

#[cfg(test)]
mod tests {
    use super::parse_duration;

    #[test]
    fn durations_need_units_and_bounds() {
        let millis = |text| parse_duration(text).ok().map(|span| span.as_millis());
        assert_eq!(["5m", "1h30m", "1.5s", "250ms"].map(millis), [300_000, 5_400_000, 1500, 250].map(Some));
        assert_eq!(["", "5", "0s", "-1s", "5 m", "1d", "m", "721h", "1é"].map(millis), [None; 9]);
    }
}
