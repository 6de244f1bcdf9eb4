//! A cluster's last 24 hours, as a strip of colours.

use fleetward_shared::health::past::{Change, SPAN};
use fleetward_shared::model::Health;
use jiff::Timestamp;
use maud::{Markup, html};

/// The strip has a cell for each half hour.
const CELLS: usize = 48;

/// The worst word in each cell, so that a failure of seconds still shows; none before the first check.
fn cells(past: &[Change], now: Timestamp) -> [Option<Health>; CELLS] {
    let width = SPAN.as_millis() as i64 / CELLS as i64;
    let cell_of =
        |millisecond: i64| (millisecond - (now - SPAN).as_millisecond()).div_euclid(width).min(CELLS as i64 - 1);
    let mut cells = [None; CELLS];
    for (place, change) in past.iter().enumerate() {
        let last = past.get(place + 1).map_or(CELLS as i64 - 1, |next| cell_of(next.at.as_millisecond() - 1));
        for cell in cell_of(change.at.as_millisecond()).max(0)..=last {
            cells[cell as usize] = cells[cell as usize].max(Some(change.health));
        }
    }
    cells
}

pub(super) fn strip(past: &[Change], now: Timestamp) -> Markup {
    let cells = cells(past, now);
    let worst = cells.iter().flatten().max().map_or("not checked".to_owned(), |worst| format!("at worst {worst}"));
    let mut start = 0;
    let runs = cells.chunk_by(|a, b| a == b).filter_map(|run| {
        start += run.len();
        Some((start - run.len(), run.len(), run[0]?))
    });
    html! {
        svg .strip viewBox={ "0 0 " (CELLS) " 1" } preserveAspectRatio="none" role="img" {
            title { "Last 24 hours: " (worst) }
            @for (start, length, health) in runs { rect class=(health) x=(start) width=(length) height="1" {} }
        }
    }
}

#[cfg(test)]
mod tests {
    use jiff::SignedDuration;

    use super::*;

    /// A letter for each cell, from changes that are so many minutes old.
    fn drawn(changes: &[(i64, Health)]) -> String {
        let now: Timestamp = "2027-01-02T12:07:00Z".parse().unwrap();
        let past: Vec<_> = changes
            .iter()
            .map(|&(age, health)| Change { at: now - SignedDuration::from_mins(age), health, blind: false })
            .collect();
        cells(&past, now).iter().map(|cell| cell.map_or('.', |health| b"hp?X"[health as usize] as char)).collect()
    }

    #[test]
    fn nothing_is_drawn_before_the_first_check() {
        assert_eq!(drawn(&[]), ".".repeat(48));
        assert_eq!(drawn(&[(0, Health::Healthy)]), ".".repeat(47) + "h");
    }

    #[test]
    fn a_failure_of_a_minute_shows_and_one_of_yesterday_does_not() {
        use Health::*;
        let past = [(3000, Unhealthy), (1440, Healthy), (100, Unhealthy), (99, Healthy), (30, Unknown)];
        assert_eq!(drawn(&past), "h".repeat(44) + "Xhh?");
    }
}
