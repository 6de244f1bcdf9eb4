//! A stretch of every week, as Ocean's shutdown hours and a rollout's maintenance windows write it.

use std::fmt;
use std::str::FromStr;

use jiff::civil::DateTime;

const DAYS: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];
const DAY: u32 = 24 * 60;
const WEEK: u32 = 7 * DAY;

/// `Fri:15:30-Sat:18:30`: from its start up to, but not including, its end. It may run over the end of the week.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WeeklyWindow {
    /// Minutes since Monday began.
    start: u32,
    end: u32,
}

impl WeeklyWindow {
    /// Whether a wall clock that reads `time` is inside it.
    pub fn contains(self, time: DateTime) -> bool {
        let day = time.weekday().to_monday_zero_offset() as u32;
        self.holds(day * DAY + time.hour() as u32 * 60 + time.minute() as u32)
    }

    /// Whether some minute is in both.
    pub fn overlaps(self, other: Self) -> bool {
        self.holds(other.start) || other.holds(self.start)
    }

    fn holds(self, minute: u32) -> bool {
        (minute + WEEK - self.start) % WEEK < (self.end + WEEK - self.start) % WEEK
    }
}

impl FromStr for WeeklyWindow {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let minute = |text: &str| {
            let (day, time) = text.split_once(':')?;
            let day = DAYS.iter().position(|name| *name == day)? as u32;
            let time = jiff::civil::Time::strptime("%H:%M", time).ok().filter(|_| time.len() == 5)?;
            Some(day * DAY + time.hour() as u32 * 60 + time.minute() as u32)
        };
        match text.split_once('-').and_then(|(start, end)| minute(start).zip(minute(end))) {
            Some((start, end)) if start != end => Ok(Self { start, end }),
            Some(_) => Err(format!("the window {text:?} ends where it starts")),
            None => Err(format!("{text:?} is not a window like Fri:15:30-Sat:18:30")),
        }
    }
}

impl fmt::Display for WeeklyWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let spell =
            |minute: u32| format!("{}:{:02}:{:02}", DAYS[(minute / DAY) as usize], minute % DAY / 60, minute % 60);
        write!(f, "{}-{}", spell(self.start), spell(self.end))
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_window_may_run_over_the_end_of_the_week() {
        let window: WeeklyWindow = "Sun:22:00-Mon:02:00".parse().unwrap();
        assert!(window.contains(date(2027, 1, 3).at(22, 0, 0, 0)));
        assert!(window.contains(date(2027, 1, 4).at(1, 59, 59, 0)));
        assert!(!window.contains(date(2027, 1, 4).at(2, 0, 0, 0)));
        assert!(window.overlaps("Mon:01:00-Mon:03:00".parse().unwrap()));
        assert!(!window.overlaps("Mon:02:00-Sun:22:00".parse().unwrap()));
    }

    #[test]
    fn malformed_windows_are_refused() {
        for text in [
            "",
            "Fri:15:30",
            "Fri:24:00-Sat:01:00",
            "Friday:15:30-Sat:18:30",
            "Fri:1:30-Sat:18:30",
            "Mon:01:00-Mon:01:00",
        ] {
            assert!(text.parse::<WeeklyWindow>().is_err(), "{text}");
        }
    }
}
