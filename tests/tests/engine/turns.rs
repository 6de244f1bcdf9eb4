use std::time::Duration;

use fleetward_sandbox::{Change, Cloud, Failure, Fault};
use fleetward_shared::operate;
use fleetward_shared::queue::{Lane, Message, Outgoing, Work};
use fleetward_tests::contract;
use fleetward_tests::world::{MemoryQueue, MemoryStore, id};

use super::*;

fn creations(world: &World) -> usize {
    world.sandbox.effects().iter().filter(|effect| !effect.outside && matches!(effect.change, Change::Created)).count()
}

#[tokio::test(start_paused = true)]
async fn the_store_and_queue_of_these_tests_keep_the_contracts() {
    contract::store(&MemoryStore::default()).await;
    contract::queue(&MemoryQueue::default()).await;
}

#[tokio::test(start_paused = true)]
async fn a_process_that_dies_between_a_create_and_recording_it_resumes_by_itself_with_one_object() {
    for (resource, yaml) in [(CHECK, check("")), (GROUP, group("")), (WEB, web(""))] {
        let world = World::default();
        world.sandbox.configure(|settings| settings.latency = Duration::from_secs(1));
        world.submit(&yaml).await;
        while creations(&world) == 0 {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
        world.crash();
        let cut_short = world.record(resource).await;
        assert!(cut_short.status.intent.is_some() && cut_short.lease.is_some(), "{cut_short:#?}");
        world.start();
        assert_stands(&world.standing(resource).await, Phase::Ready, &[]);
        assert_eq!(creations(&world), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_create_of_unknown_outcome_is_sent_again_only_after_the_settling_time() {
    for (failure, posts) in
        [(Failure::LostReply, 1), (Failure::LateEffect(Duration::from_secs(9)), 1), (Failure::LostRequest, 2)]
    {
        let world = World::default();
        world.sandbox.configure(|settings| settings.list_lag = Duration::from_secs(5));
        world.sandbox.inject(Fault::new(failure).method("POST").path("/cluster$").times(1));
        world.converge(&web("")).await;
        let sent: Vec<_> = world
            .sandbox
            .calls()
            .into_iter()
            .filter(|call| call.method == "POST" && call.path.ends_with("/cluster"))
            .collect();
        assert_eq!((creations(&world), sent.len()), (1, posts));
        assert!(sent[1..].iter().all(|again| again.at >= sent[0].at + Duration::from_secs(15)));
    }
}

#[tokio::test(start_paused = true)]
async fn deleting_while_a_create_is_in_doubt_leaves_no_orphan() {
    for (resource, yaml, cloud) in
        [(CHECK, check(""), Cloud::Gce), (GROUP, group(""), Cloud::Azure), (WEB, web(""), Cloud::Spot)]
    {
        let world = World::default();
        let late = world.sandbox.inject(Fault::new(Failure::LateEffect(Duration::from_secs(10))).writes().times(1));
        world.submit(&yaml).await;
        world.until(resource, |_| world.sandbox.fault_hits(late) == 1).await;
        assert_eq!(world.delete(resource).await.phase, None);
        world.pass(60).await;
        assert_eq!((creations(&world), world.sandbox.list(cloud).len()), (1, 0), "{resource}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_apply_in_mid_turn_loses_nobodys_write() {
    let world = World::default();
    world.sandbox.inject(Fault::new(Failure::Delay(Duration::from_secs(10))).writes().times(1));
    world.submit(&check("checkIntervalSec: 10")).await;
    world.until(CHECK, |record| record.status.intent.is_some()).await;
    world.converge(&check("checkIntervalSec: 20")).await;
    assert_eq!((creations(&world), &cloud(&world, &the_check())["checkIntervalSec"]), (1, &20.into()));
    assert_eq!(world.record(CHECK).await.status.generation, 2);
}

#[tokio::test(start_paused = true)]
async fn doubled_and_misrouted_messages_change_nothing() {
    let world = World::default();
    let ids = world.submit(&[check(""), group(""), web("")].concat()).await;
    for (lane, seconds) in
        [Lane::Import, Lane::Update, Lane::Roll].into_iter().flat_map(|lane| (0..40).map(move |n| (lane, n / 10)))
    {
        let wake_up =
            Outgoing { body: Message::encode(1, Work::Turn(ids.clone())), delay: Duration::from_secs(seconds) };
        world.context.queue.send(lane, vec![wake_up]).await.unwrap();
    }
    world.pass(60).await;
    assert_eq!((creations(&world), writes(&world).len()), (3, 3));
}

#[tokio::test(start_paused = true)]
async fn the_sweep_finds_what_a_lost_message_left_behind() {
    let world = World::default();
    world.crash();
    world.submit(&check("")).await;
    let lost = world.context.queue.receive(Lane::Import, Duration::ZERO, Duration::from_secs(1)).await.unwrap();
    assert_eq!(lost.len(), 1);
    world.context.queue.acknowledge(Lane::Import, vec![lost[0].receipt.clone()]).await.unwrap();
    world.start();
    assert_stands(&world.standing(CHECK).await, Phase::Ready, &[]);
}

#[tokio::test(start_paused = true)]
async fn an_outage_is_reported_and_then_heals_without_a_person() {
    let world = World::default();
    world.sandbox.inject(Fault::new(Failure::Status(503)));
    assert_stands(&world.apply(&check("")).await[0], Phase::Failed, &["503", "trying again"]);
    world.pass(3600).await;
    assert!(world.sandbox.counts().calls < 40);
    world.sandbox.clear_faults();
    world.pass(400).await;
    assert_stands(&world.standing(CHECK).await, Phase::Ready, &[]);
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_is_being_deleted_cannot_be_applied() {
    let world = World::default();
    world.converge(&check("")).await;
    world.crash();
    operate::delete(&world.context, &id(CHECK), false).await.unwrap();
    assert!(world.plan(&check("")).await.faults[0].1.message.contains("being deleted"));
}
