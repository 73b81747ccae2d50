//! When a cluster may be changed. Schedules go by the clock on the wall: a time that summer time skips opens as much later, and
//! one that it repeats opens once.

use croner::{
    Cron,
    parser::{CronParser, Seconds, Year},
};
use jiff::tz::TimeZone;
use k8s_openapi::jiff::Timestamp;
use outfitter_api::{Cause, Faults, ManagedClusterSpec, Reason, Window, parse_duration};

const DAY: i64 = 86_400;

fn schedule(text: &str) -> Result<Cron, String> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed).sloppy_ranges(true).build();
    parser.parse(text).map_err(|error| format!("must be five fields of cron, such as `0 2 * * 6`: {error}"))
}

fn zone(name: &str) -> Result<TimeZone, &'static str> {
    if name.is_empty() {
        Ok(TimeZone::UTC)
    } else {
        TimeZone::get(name).map_err(|_| "must be a time zone, such as Europe/Berlin")
    }
}

pub fn check(spec: &ManagedClusterSpec, faults: &mut Faults) {
    for (index, window) in spec.windows.iter().enumerate() {
        let path = format!("spec.windows[{index}]");
        faults.check(format_args!("{path}.duration"), &window.duration.0, parse_duration);
        faults.check(format_args!("{path}.timeZone"), &window.time_zone, zone);
        faults.check(format_args!("{path}.schedule"), &window.schedule, |text| {
            let first = schedule(text)?.find_next_occurrence(&jiff::civil::date(2000, 1, 1).at(0, 0, 0, 0), true);
            first.map(drop).map_err(|_| "no day fits it".to_owned())
        });
    }
}

/// The first opening that has not closed by `now`, in Unix seconds.
fn opening(window: &Window, now: i64) -> Option<i64> {
    let (cron, zone) = (schedule(&window.schedule).ok()?, zone(&window.time_zone).ok()?);
    let closed = now - i64::try_from(window.duration.span().as_secs()).ok()?;
    let [day_before, then] = [closed - DAY, closed].map(|second| jiff::Timestamp::from_second(second).ok());
    let mut on_the_wall = zone.to_offset(day_before?).min(zone.to_offset(then?)).to_datetime(then?);
    loop {
        on_the_wall = cron.find_next_occurrence(&on_the_wall, false).ok()?;
        let start = zone.to_timestamp(on_the_wall).ok()?.as_second();
        if start > closed {
            return Some(start);
        }
    }
}

/// The next opening, if the cluster has windows and none is open.
pub fn closed_until(spec: &ManagedClusterSpec, now: Timestamp) -> Option<Timestamp> {
    let first = spec.windows.iter().filter_map(|window| opening(window, now.as_second())).min()?;
    Timestamp::from_second(first).ok().filter(|first| *first > now)
}

pub fn outside(opening: Timestamp) -> Cause {
    Cause::new(Reason::OutsideWindow, format!("the change waits for the cluster's next window, at {opening:.0}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;

    fn spec(schedule: &str, duration: &str, zone: &str) -> ManagedClusterSpec {
        from_value(json!({"windows": [{"schedule": schedule, "duration": duration, "timeZone": zone}]})).unwrap()
    }

    /// In 2027 Berlin skips 02:00 to 03:00 on 28 March, and repeats it on 31 October. Both are at 01:00 in UTC.
    #[test]
    fn a_window_goes_by_the_wall_clock_and_lasts_its_duration() {
        for (schedule, duration, now, expected) in [
            ("0 2 * * 6", "4h", "01-02T00:59:59", "01-02T01:00"),
            ("0 2 * * 6", "4h", "01-02T01:00:00", ""),
            ("0 2 * * 6", "4h", "01-02T04:59:59", ""),
            ("0 2 * * 6", "4h", "01-02T05:00:00", "01-09T01:00"),
            ("0 2 * * 6", "4h", "03-28T12:00:00", "04-03T00:00"),
            ("30 2 * * *", "20m", "03-27T12:00:00", "03-28T01:30"),
            ("30 2 * * *", "20m", "03-28T01:40:00", ""),
            ("30 2 * * *", "20m", "03-28T01:50:00", "03-29T00:30"),
            ("30 2 * * *", "20m", "10-30T12:00:00", "10-31T00:30"),
            ("30 2 * * *", "20m", "10-31T00:50:00", "11-01T01:30"),
            ("30 2 * * *", "20m", "10-31T01:40:00", "11-01T01:30"),
            ("0 1 * * SUN", "4h", "10-31T02:59:00", ""),
            ("0 1 * * 7", "4h", "10-31T03:00:00", "11-07T00:00"),
            ("0 22 * * 5", "60h", "01-04T08:59:00", ""),
        ] {
            let found =
                closed_until(&spec(schedule, duration, "Europe/Berlin"), format!("2027-{now}Z").parse().unwrap());
            assert_eq!(
                found.map_or(String::new(), |time| time.to_string()[5..16].into()),
                expected,
                "{schedule} {now}"
            );
        }
    }

    #[test]
    fn a_window_that_could_never_open_is_refused() {
        for (window, field) in [
            (spec("0 2 31 2 *", "1h", ""), "schedule"),
            (spec("0 0 2 * * 6", "1h", ""), "schedule"),
            (spec("é ٣ * * *", "1h", ""), "schedule"),
            (spec("*/0 * * * *", "1h", ""), "schedule"),
            (spec("0 2 * * 6", "0s", ""), "duration"),
            (spec("0 2 * * 6", "1h", "../etc/passwd"), "timeZone"),
        ] {
            let mut faults = Faults::default();
            check(&window, &mut faults);
            assert_eq!(Vec::from_iter(faults.0.iter().map(|fault| &fault.path)), [&format!("spec.windows[0].{field}")]);
        }
    }
}
