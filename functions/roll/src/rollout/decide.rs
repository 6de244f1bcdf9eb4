//! The next move of a rollout, from the policy, its clusters and their health. No I/O.

use std::time::Duration;

use fleetward_shared::clock::between;
use fleetward_shared::kinds::rollout_policy::{Halt, RolloutPolicySpec, RolloutStatus};
use fleetward_shared::model::{Health, Interval, Name, Phase, Record, ResourceId, SyncState, clip};
use jiff::Timestamp;

use super::MemberState;
use super::members::has_unsent_change;
use crate::gate::Guard;

/// How often a rollout that is under way is looked at. A cluster that finishes wakes it sooner.
const POLL: Duration = Duration::from_secs(10);

/// The same, while it waits for a person or a window, and while it waits for a check that it asked for.
const SLOW_POLL: Duration = Duration::from_secs(60);
const QUICK_POLL: Duration = Duration::from_secs(1);

/// A soak counts no longer gap than this between two looks: nobody saw that the clusters stayed healthy.
const LONGEST_GAP: Duration = Duration::from_secs(90);

/// Each move is up to two writes, and one transaction holds a hundred.
const MAX_MOVES: usize = 40;

/// A cluster that the policy selects or has in its rollout.
pub struct Member<'a> {
    pub record: &'a Record,
    pub guard: Option<Guard>,
    pub stage: usize,
}

impl Member<'_> {
    fn name(&self) -> &Name {
        &self.record.id.name
    }

    fn state(&self) -> MemberState {
        MemberState::of(self.record)
    }

    /// Whether a change that was released to it is under way, even if another waits behind that one.
    fn holds_place(&self) -> bool {
        has_unsent_change(self.record) || self.record.status.roll.is_busy_with_change()
    }

    /// Whether it counts against `maxConcurrent`. A roll by hand does, but gives its cluster no right to a place.
    fn is_occupied(&self) -> bool {
        self.holds_place() || self.record.status.roll.is_busy() || self.state() == MemberState::Changing
    }

    /// When its nodes were last replaced. Only a later check says anything of the change.
    fn changed_at(&self) -> Timestamp {
        self.record.status.roll.last.as_ref().map_or(Timestamp::UNIX_EPOCH, |last| last.at)
    }
}

/// What to do with one cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    /// Put its waiting change in force.
    Release,
    /// Try its failed change or roll again.
    Retry,
    /// Its part is over.
    Dismiss,
}

/// The outcome of one look.
#[derive(Debug, Default)]
pub struct Decision {
    pub status: RolloutStatus,
    pub state: SyncState,
    pub message: String,
    /// By place among the members.
    pub moves: Vec<(usize, Move)>,
    /// Health resources whose verdict is too old to go on.
    pub checks: Vec<ResourceId>,
    /// When to look again; never, once the rollout is over.
    pub next: Option<Timestamp>,
}

/// Decides the next move of a rollout that stands at `status`.
pub fn decide(policy: &RolloutPolicySpec, status: &RolloutStatus, members: &[Member], now: Timestamp) -> Decision {
    let failed = members.iter().filter(|member| member.state() == MemberState::Failed).map(Member::name);
    let retrying = failed.filter(|name| status.resuming || status.retrying.contains(*name)).cloned().collect();
    let status = RolloutStatus { waiting_until: None, resuming: false, retrying, ..status.clone() };
    let mut look = Look { policy, members, now, decision: Decision { status, ..Decision::default() } };
    let rolling_back = look.roll_back();
    let forward: Vec<_> = (0..members.len())
        .filter(|place| members[*place].state() != MemberState::Idle && !rolling_back.contains(place))
        .collect();
    if forward.is_empty() {
        let RolloutStatus { reverting, retrying, .. } = std::mem::take(&mut look.decision.status);
        look.decision.status = RolloutStatus { reverting, retrying, ..RolloutStatus::default() };
        let stays_failed = |place: &&usize| members[**place].state() == MemberState::Failed && !look.retries(**place);
        match rolling_back.iter().find(stays_failed).map(|place| &members[*place]) {
            Some(failed) => look.say(
                SyncState::Blocked,
                format!("rolling back {} failed: {}", failed.name(), failed.record.phase().1),
                SLOW_POLL,
            ),
            None if rolling_back.is_empty() => look.decision.state = SyncState::Ready,
            None => look.say(SyncState::Working, format!("rolling back {}", names(members, &rolling_back)), POLL),
        }
    } else if !look.halts(&forward) {
        look.go_on(&forward);
    }
    // What one transaction cannot hold is decided again at once, and so is what follows from a dismissal.
    let moves = &mut look.decision.moves;
    moves.truncate(MAX_MOVES);
    if moves.len() == MAX_MOVES || moves.iter().any(|(_, how)| *how == Move::Dismiss) {
        look.decision.next = Some(now);
    }
    look.decision
}

struct Look<'a> {
    policy: &'a RolloutPolicySpec,
    members: &'a [Member<'a>],
    now: Timestamp,
    decision: Decision,
}

impl Look<'_> {
    fn say(&mut self, state: SyncState, message: String, again: Duration) {
        (self.decision.state, self.decision.message, self.decision.next) = (state, message, Some(self.now + again));
    }

    /// Releases or retries the cluster at `place` if its stage has room. One that is changing already has its room.
    fn start(&mut self, place: usize, how: Move) -> bool {
        let (member, moves) = (&self.members[place], &mut self.decision.moves);
        let taken = self.members.iter().enumerate().filter(|(other, peer)| {
            *other != place
                && peer.stage == member.stage
                && (peer.is_occupied() || moves.iter().any(|(moved, how)| moved == other && *how != Move::Dismiss))
        });
        let free = taken.count() < self.policy.stages[member.stage].limit() as usize;
        let room = (free || member.holds_place()) && moves.len() < MAX_MOVES;
        moves.extend(room.then_some((place, how)));
        room
    }

    /// Retries the cluster at `place`, if a person has asked for that and its stage has room.
    fn retry(&mut self, place: usize) {
        let name = self.members[place].name();
        if self.decision.status.retrying.contains(name) && self.start(place, Move::Retry) {
            self.decision.status.retrying.retain(|other| other != name);
        }
    }

    /// Whether the cluster at `place` is being retried, or will be once there is room.
    fn retries(&self, place: usize) -> bool {
        let Decision { status, moves, .. } = &self.decision;
        status.retrying.contains(self.members[place].name()) || moves.contains(&(place, Move::Retry))
    }

    /// Rollbacks pass halts, gates, windows and the order of stages, but not `maxConcurrent`. Returns those under way.
    fn roll_back(&mut self) -> Vec<usize> {
        let earlier = std::mem::take(&mut self.decision.status.reverting);
        let mut under_way = Vec::new();
        for (place, member) in self.members.iter().enumerate() {
            let reverting = match member.state() {
                MemberState::Waiting if member.record.is_waiting_to_roll_back() => {
                    !member.record.is_paused() && self.start(place, Move::Release)
                }
                MemberState::Idle | MemberState::Waiting => continue,
                _ if !earlier.contains(member.name()) => continue,
                state => {
                    self.retry(place);
                    self.decision.moves.extend((state == MemberState::Done).then_some((place, Move::Dismiss)));
                    true
                }
            };
            self.decision.status.reverting.extend(reverting.then(|| member.name().clone()));
            under_way.push(place);
        }
        under_way
    }

    /// Halts on a failure or on bad health of a cluster that was changed; says whether nothing more may start.
    fn halts(&mut self, forward: &[usize]) -> bool {
        for (place, member) in forward.iter().map(|place| (*place, &self.members[*place])) {
            self.retry(place);
            let unhealthy = member.guard.as_ref().filter(|guard| guard.health() == Health::Unhealthy);
            let reason = match (member.state(), unhealthy) {
                (MemberState::Failed, _) if self.retries(place) => continue,
                (MemberState::Failed, _) => member
                    .record
                    .status
                    .roll
                    .failure()
                    .map_or_else(|| member.record.phase().1, |last| last.message.clone()),
                // A person who resumes has mended something, so an older verdict is checked again first.
                (MemberState::Changing | MemberState::Done, Some(guard))
                    if guard.checked_since(self.decision.status.resumed.unwrap_or_default()) =>
                {
                    guard.says()
                }
                _ => continue,
            };
            self.decision.status.halt.get_or_insert(Halt { cluster: member.name().clone(), reason: clip(reason) });
        }
        let Some(Halt { cluster, reason }) = &self.decision.status.halt else { return false };
        let message = format!(
            "halted at {cluster}: {reason}. `fleetward resume` continues; applying the last good spec rolls back"
        );
        self.decision.status.soak_seen = None;
        self.say(SyncState::Blocked, message, SLOW_POLL);
        true
    }

    /// Works on the first stage that is not through.
    fn go_on(&mut self, forward: &[usize]) {
        let members = self.members;
        let soak_seen = self.decision.status.soak_seen.take();
        let sound = |member: &Member| {
            member.guard.as_ref().is_none_or(|guard| guard.is_open() && guard.checked_since(member.changed_at()))
        };
        let in_doubt = forward
            .iter()
            .map(|place| &members[*place])
            .find(|member| member.state() == MemberState::Done && !sound(member));
        for (stage, rules) in self.policy.stages.iter().enumerate() {
            let own: Vec<_> = forward.iter().copied().filter(|place| members[*place].stage == stage).collect();
            let (done, open): (Vec<_>, Vec<_>) =
                own.iter().partition(|place| members[**place].state() == MemberState::Done);
            if !open.is_empty() {
                self.decision.status.soaked.retain(|earlier, _| *earlier < stage);
            }
            let soak = rules.soak.filter(|_| !own.is_empty()).unwrap_or_default().0;
            let mut soaked = self.decision.status.soaked.get(&stage).copied().unwrap_or_default().0;
            if open.is_empty() && soaked >= soak {
                continue;
            }
            let title = format!("stage {} of {}", stage + 1, self.policy.stages.len());
            if let Some(member) = in_doubt {
                return self.wait_for_health(&title, member, member.changed_at());
            } else if !open.is_empty() {
                return self.start_more(&format!("{title}, {} of {} done", done.len(), own.len()), &open);
            }
            let gap = soak_seen.map_or(Duration::ZERO, |seen| between(seen, self.now));
            let watched = own.iter().any(|place| members[*place].guard.is_some());
            soaked += if watched && gap > LONGEST_GAP { Duration::ZERO } else { gap };
            self.decision.status.soaked.insert(stage, Interval(soaked.min(soak)));
            if let Some(left) = soak.checked_sub(soaked).filter(|left| !left.is_zero()) {
                let until = self.now + left;
                (self.decision.status.soak_seen, self.decision.status.waiting_until) = (Some(self.now), Some(until));
                return self.say(SyncState::Working, format!("{title} soaks until {until:.0}"), left.min(POLL));
            }
            // The time until now was this stage's, and does not count for the next.
            return self.say(SyncState::Working, format!("{title} has soaked"), Duration::ZERO);
        }
        if let Some(member) = in_doubt {
            return self.wait_for_health("all stages are changed", member, member.changed_at());
        }
        self.decision.moves.extend(forward.iter().map(|place| (*place, Move::Dismiss)));
        self.say(SyncState::Working, "finishing".to_owned(), Duration::ZERO);
    }

    fn start_more(&mut self, title: &str, open: &[usize]) {
        let (members, now) = (self.members, self.now);
        let opening = self.policy.next_opening(now);
        let (waiting, mut changing): (Vec<usize>, Vec<usize>) =
            open.iter().partition(|place| members[**place].state() == MemberState::Waiting);
        // While a cluster that is being changed cannot be seen, nothing new starts.
        let unseen = changing
            .iter()
            .any(|place| members[*place].guard.as_ref().is_some_and(|guard| guard.health() == Health::Unknown));
        // Nor does it get ahead of a failed cluster that waits to be tried again.
        let may_start = opening == Some(now) && !unseen && self.decision.status.retrying.is_empty();
        let mut gated = None;
        for place in waiting.iter().copied().filter(|place| may_start && !members[*place].record.is_paused()) {
            match members[place].guard.as_ref().filter(|guard| !(guard.is_open() && guard.is_fresh(now))) {
                Some(guard) => {
                    self.decision.checks.extend((!guard.is_fresh(now)).then(|| guard.id.clone()));
                    gated.get_or_insert(place);
                }
                None if self.start(place, Move::Release) => changing.push(place),
                None => {}
            }
        }
        let stuck = |place: &usize| {
            let record = members[*place].record;
            !self.retries(*place)
                && record.released.is_none()
                && matches!(record.phase().0, Phase::Blocked | Phase::Failed | Phase::Paused)
        };
        let moving = changing.iter().any(|place| {
            !stuck(place) && (opening == Some(now) || members[*place].record.status.roll.running.is_some())
        });
        match (changing.first(), opening, gated) {
            _ if moving => {
                self.say(SyncState::Working, format!("{title}: changing {}", names(members, &changing)), POLL)
            }
            (_, Some(opens), _) if opens > now => {
                self.decision.status.waiting_until = Some(opens);
                self.say(
                    SyncState::Working,
                    format!("{title}: waiting for the window that opens at {opens}"),
                    between(now, opens).min(SLOW_POLL),
                );
            }
            (_, None, _) => {
                self.say(SyncState::Blocked, format!("{title}: no window opens within two years"), SLOW_POLL)
            }
            (Some(place), ..) => self.say(
                SyncState::Blocked,
                format!("{title}: {}: {}", members[*place].name(), members[*place].record.phase().1),
                POLL,
            ),
            (None, _, Some(place)) => self.wait_for_health(title, &members[place], now - Duration::from_secs(30)),
            (None, _, None) if waiting.iter().all(|place| members[*place].record.is_paused()) => {
                self.say(SyncState::Blocked, format!("{title}: {} paused", names(members, &waiting)), SLOW_POLL);
            }
            (None, _, None) => {
                self.say(SyncState::Working, format!("{title}: waiting for another roll in the stage to end"), POLL)
            }
        }
    }

    /// Waits for `member` to be healthy by a check made at `since` or later.
    fn wait_for_health(&mut self, title: &str, member: &Member, since: Timestamp) {
        let Some(guard) = &member.guard else { return };
        let since = since.max(self.decision.status.resumed.unwrap_or_default());
        if guard.verdict.is_some() && !(guard.checked_since(since) && guard.is_fresh(self.now)) {
            self.decision.checks.push(guard.id.clone());
            return self.say(
                SyncState::Working,
                format!("{title}: waiting for a fresh check of {}", guard.id),
                QUICK_POLL,
            );
        }
        let state = if guard.health() == Health::Progressing { SyncState::Working } else { SyncState::Blocked };
        self.say(state, format!("{title}: waiting for {} to be healthy: {}", member.name(), guard.says()), POLL);
    }
}

fn names(members: &[Member], places: &[usize]) -> String {
    places.iter().map(|place| &**members[*place].name()).collect::<Vec<_>>().join(", ")
}
