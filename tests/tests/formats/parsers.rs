//! Seeded fuzzing of our own parsers. Each input is a valid one with a few random edits, so that many get far.

use std::time::Duration;

use fastrand::Rng;
use fleetward_shared::kinds::rollout_policy::RolloutPolicySpec;
use fleetward_shared::model::{FORMAT, Interval, Kind, Labels, Selector, Spec};
use fleetward_shared::queue::Message;
use fleetward_shared::week::WeeklyWindow;
use fleetward_tests::world::ORIGIN;
use jiff::civil::date;
use serde_json::json;

const INPUTS: usize = 10_000;

/// Feeds edits of `valid` to `accepts`, and requires that it both accepts and refuses a fair share.
fn fuzz(valid: &[&str], mut accepts: impl FnMut(&str) -> bool) {
    let rng = &mut Rng::with_seed(7);
    let splinters =
        ["", " ", "\0", "\n", "-", "+", ".", "..", ",", ":", "=", "!", "\"", "[", "é", "𝟗", "99999999999999999999"];
    let letters: Vec<char> = valid.concat().chars().chain('0'..='9').collect();
    let mut edited = || {
        let mut text: Vec<char> = rng.choice(valid).unwrap().chars().collect();
        for _ in 0..rng.usize(1..4) {
            let start = rng.usize(..=text.len());
            let end = rng.usize(start..=text.len().min(start + 2));
            let piece = match rng.bool() {
                true => rng.choice(splinters).unwrap().to_owned(),
                false => rng.choice(&letters).unwrap().to_string(),
            };
            text.splice(start..end, piece.chars());
        }
        String::from_iter(text)
    };
    let accepted = (0..INPUTS).filter(|_| accepts(&edited())).count();
    assert!((INPUTS / 200..INPUTS * 99 / 100).contains(&accepted), "{accepted} inputs were accepted");
    assert!(valid.iter().all(|text| accepts(text)));
}

#[test]
fn a_window_is_refused_by_name_or_reads_back_and_holds_a_part_of_the_week() {
    fuzz(&["Mon:22:00-Tue:04:00", "Sun:23:59-Mon:00:00", "Fri:15:30-Fri:15:29"], |text| {
        let Ok(window) = text.parse::<WeeklyWindow>().map_err(|why| assert!(why.contains(&format!("{text:?}")))) else {
            return false;
        };
        assert_eq!(window.to_string().parse(), Ok(window));
        let minutes = (0..7 * 24 * 60).map(|minute| date(2027, 1, 4).at(0, 0, 0, 0) + Duration::from_secs(60 * minute));
        assert!(minutes.clone().any(|time| window.contains(time)), "{text:?}");
        assert!(minutes.clone().any(|time| !window.contains(time)), "{text:?}");
        true
    });
}

#[test]
fn a_freeze_is_refused_by_its_path_or_keeps_rolls_from_starting_on_its_days() {
    fuzz(&["2027-01-04", "2026-12-20..2027-01-09", "2027-01-01..9999-12-31"], |text| {
        let policy: RolloutPolicySpec =
            serde_json::from_value(json!({"stages": [{"selector": {}}], "freezes": [text]})).unwrap();
        let problems = Spec::from_value(Kind::RolloutPolicy, json!(policy)).unwrap().complete(&"p".parse().unwrap());
        if let Some(problem) = problems.first() {
            assert_eq!(problem.path, "freezes.0");
            return false;
        }
        // A year with a minus sign gives an empty first part, which sorts before every other day.
        let day = |day: &str| day.split('-').map(|part| part.trim().parse().ok()).collect::<Vec<Option<i64>>>();
        let days: Vec<_> = text.split("..").map(day).collect();
        let frozen = (&days[0]..=&days[days.len() - 1]).contains(&&day("2027-01-04"));
        assert_eq!(policy.next_opening(ORIGIN) != Some(ORIGIN), frozen, "{text:?}");
        true
    });
}

#[test]
fn an_interval_is_refused_by_name_or_reads_back_and_is_at_most_a_year() {
    fuzz(&["0s", "30s", "1h30m", "366d", "1.5h", "250ms", "PT5M"], |text| {
        let Ok(interval) = text.parse::<Interval>().map_err(|why| assert!(why.contains(&format!("{text:?}")))) else {
            return false;
        };
        assert_eq!(interval.to_string().parse(), Ok(interval), "{text:?}");
        assert!(interval.0 <= Duration::from_hours(366 * 24), "{text:?}");
        true
    });
}

#[test]
fn a_selector_is_refused_or_selects_what_each_of_its_terms_does() {
    let pair = |key: &str, value: &str| (key.to_owned(), value.to_owned());
    let fleets = [Labels::new(), [pair("env", "prod")].into(), [pair("env", "dev"), pair("ring", "canary")].into()];
    fuzz(&["env=prod", "env == prod, !ring", "env!=dev,ring", "!env"], |text| {
        let terms: Result<Vec<Selector>, _> = text.split(',').map(str::parse).collect();
        assert_eq!(text.parse::<Selector>().as_ref().err(), terms.as_ref().err());
        let (Ok(selector), Ok(terms)) = (text.parse::<Selector>(), terms) else { return false };
        for labels in &fleets {
            assert_eq!(selector.matches(labels), terms.iter().all(|term| term.matches(labels)), "{text:?}");
        }
        true
    });
}

#[test]
fn a_message_is_refused_or_reads_back() {
    let valid = [
        r#"{"format":1,"hop":1,"work":{"turn":["OceanCluster/web","GceHealthCheck/api"]}}"#,
        r#"{"format":1,"hop":2,"work":{"scan":{"gce":{"project":"acme-prod","region":"europe-west1"}}}}"#,
        r#"{"format":1,"hop":8,"work":{"round":["ClusterHealth#0","GardenerSeed#0"]}}"#,
    ];
    fuzz(&valid, |text| {
        let Ok(message) = Message::decode(text).map_err(|why| assert!(why.to_string().starts_with("a queue message")))
        else {
            return false;
        };
        assert!(message.format <= FORMAT);
        assert_eq!(Message::decode(&Message::encode(message.hop, message.work.clone())).unwrap().work, message.work);
        true
    });
    assert!(Message::decode(&format!(r#"{{"format":1,"hop":1,"work":{}"#, "[".repeat(1 << 20))).is_err());
}
