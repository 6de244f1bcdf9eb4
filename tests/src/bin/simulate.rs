//! Runs the deterministic simulation for longer than the tests do, or replays one schedule.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use fleetward_tests::simulation::{Family, Mishap, Outcome, Safeguard, Scenario, Schedule, run};
use strum::IntoEnumIterator;

/// How many schedules go by between two lines of progress.
const PROGRESS_EVERY: u64 = 1000;

/// Runs Fleetward's handlers under crashes and hostile timing, on one core and with no network.
#[derive(Parser)]
struct Args {
    /// How many random schedules to run.
    #[arg(default_value_t = 10_000)]
    count: u64,
    /// The first seed.
    #[arg(long, default_value_t = 0)]
    from: u64,
    /// Pass over the seeds of other families: basic, mixed, rolls, rollouts or halts.
    #[arg(long)]
    only: Option<Family>,
    /// Crash every basic scenario at every step instead.
    #[arg(long)]
    exhaustive: bool,
    /// Print everything that happens in one schedule: a seed, or SCENARIO:STEP.
    #[arg(long, value_parser = schedule)]
    replay: Option<Schedule>,
    /// Drop this from what is stored: intent, lease or owed-roll.
    #[arg(long)]
    without: Option<Safeguard>,
}

fn schedule(name: &str) -> anyhow::Result<Schedule> {
    Ok(match name.split_once(':') {
        Some((scenario, step)) => Schedule::of(scenario.parse()?).crashing_at(step.parse()?),
        None => Schedule::random(name.parse()?),
    })
}

#[derive(Debug, Default)]
struct Tally {
    schedules: BTreeMap<String, u64>,
    failed: u64,
    steps: u64,
    rolls: u64,
    virtual_seconds: u64,
    mishaps: BTreeMap<Mishap, u64>,
}

fn main() -> ExitCode {
    let (args, began, mut tally) = (Args::parse(), Instant::now(), Tally::default());
    let mut play = |sort: String, name: String, mut schedule: Schedule| {
        schedule.without = args.without;
        let Outcome { violation, steps, mishaps, rolls, seconds, .. } = run(schedule);
        if let Some(violation) = violation {
            tally.failed += 1;
            println!("{name} ({sort}) breaks {:?} {}", violation.invariant, violation.detail);
        }
        *tally.schedules.entry(sort).or_default() += 1;
        tally.steps += steps;
        tally.rolls += rolls;
        tally.virtual_seconds += seconds;
        mishaps.into_iter().for_each(|(mishap, count)| *tally.mishaps.entry(mishap).or_default() += count);
        let done: u64 = tally.schedules.values().sum();
        if done.is_multiple_of(PROGRESS_EVERY) {
            eprintln!("{done} schedules in {:.0?}, {} failed: {:?}", began.elapsed(), tally.failed, tally.schedules);
        }
    };
    if let Some(mut schedule) = args.replay {
        schedule.verbose = true;
        play("replay".to_owned(), "it".to_owned(), schedule);
    } else if args.exhaustive {
        for scenario in Scenario::iter() {
            for step in 0..run(Schedule::of(scenario)).steps {
                play(scenario.to_string(), format!("{scenario}:{step}"), Schedule::of(scenario).crashing_at(step));
            }
        }
    } else {
        let wanted = |seed: &u64| args.only.is_none_or(|family| Family::of(*seed) == family);
        for seed in (args.from..).filter(wanted).take(args.count as usize) {
            play(format!("{:?}", Family::of(seed)), seed.to_string(), Schedule::random(seed));
        }
    }
    println!("{tally:?} in {:.1?}", began.elapsed());
    if tally.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
