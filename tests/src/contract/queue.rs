//! The contract of `Queue`. Times are whole seconds, as in SQS.

use std::time::Duration;

use fleetward_shared::queue::{Delivery, Lane, MAX_BATCH, MAX_DELAY, MAX_RECEIVES, Outgoing, Queue};
use tokio::time::Instant;

const SECOND: Duration = Duration::from_secs(1);
const LONG: Duration = Duration::from_secs(600);

/// Runs every case on `queue`, which must be empty. Each has a lane to itself, which also shows that lanes are apart.
pub async fn queue(queue: &dyn Queue) {
    tokio::join!(
        every_message_is_delivered_in_batches_and_hidden_meanwhile(queue, Lane::Import),
        a_message_comes_back_until_it_is_acknowledged(queue, Lane::Update),
        a_delay_is_kept_and_capped(queue, Lane::Roll),
        a_message_that_keeps_failing_becomes_a_dead_letter_and_can_be_redriven(queue, Lane::HealthCheck),
    );
}

fn message(body: impl ToString, delay: Duration) -> Outgoing {
    Outgoing { body: body.to_string(), delay }
}

async fn receive_one(queue: &dyn Queue, lane: Lane, visibility: Duration) -> Delivery {
    let [delivery] = queue.receive(lane, 20 * SECOND, visibility).await.unwrap().try_into().unwrap();
    delivery
}

async fn assert_nothing_comes(queue: &dyn Queue, lane: Lane) {
    let deliveries = queue.receive(lane, 2 * SECOND, LONG).await.unwrap();
    assert!(deliveries.is_empty(), "{deliveries:?}");
}

async fn every_message_is_delivered_in_batches_and_hidden_meanwhile(queue: &dyn Queue, lane: Lane) {
    let bodies = Vec::from_iter((10..35).map(|number| format!("{number} <\"é\">")));
    queue.send(lane, Vec::new()).await.unwrap();
    queue.send(lane, bodies.iter().map(|body| message(body, Duration::ZERO)).collect()).await.unwrap();
    let mut deliveries = Vec::new();
    while deliveries.len() < bodies.len() {
        let batch = queue.receive(lane, 20 * SECOND, LONG).await.unwrap();
        assert!((1..=MAX_BATCH).contains(&batch.len()), "{batch:?}");
        deliveries.extend(batch.into_iter().map(|delivery| (delivery.body, delivery.receipt)));
    }
    assert_nothing_comes(queue, lane).await;
    deliveries.sort();
    let (delivered, receipts): (Vec<_>, _) = deliveries.into_iter().unzip();
    assert_eq!(delivered, bodies);
    queue.acknowledge(lane, receipts).await.unwrap();
    queue.acknowledge(lane, Vec::new()).await.unwrap();
}

async fn a_message_comes_back_until_it_is_acknowledged(queue: &dyn Queue, lane: Lane) {
    let send = queue.send(lane, vec![message("again", Duration::ZERO)]);
    let (first, sent) = tokio::join!(receive_one(queue, lane, SECOND), send);
    sent.unwrap();
    let second = receive_one(queue, lane, SECOND).await;
    assert_eq!((first.receives, second.receives, &*second.body), (1, 2, "again"));
    queue.acknowledge(lane, vec![second.receipt]).await.unwrap();
    assert_nothing_comes(queue, lane).await;
}

async fn a_delay_is_kept_and_capped(queue: &dyn Queue, lane: Lane) {
    let too_late = vec![message("with it", Duration::ZERO), message("too late", MAX_DELAY + SECOND)];
    assert!(queue.send(lane, too_late).await.is_err());
    let (sent, delay) = (Instant::now(), SECOND / 2);
    queue.send(lane, vec![message("last", MAX_DELAY), message("soon", delay)]).await.unwrap();
    assert_eq!(receive_one(queue, lane, LONG).await.body, "soon");
    assert!(sent.elapsed() >= delay - Duration::from_millis(1));
    assert_nothing_comes(queue, lane).await;
}

async fn a_message_that_keeps_failing_becomes_a_dead_letter_and_can_be_redriven(queue: &dyn Queue, lane: Lane) {
    queue.send(lane, vec![message("poison", Duration::ZERO)]).await.unwrap();
    for receives in 1..=MAX_RECEIVES {
        assert_eq!(receive_one(queue, lane, Duration::ZERO).await.receives, receives);
    }
    assert_nothing_comes(queue, lane).await;
    assert_eq!(queue.dead_letters(lane).await.unwrap(), ["poison"]);

    assert_eq!(queue.redrive(lane).await.unwrap(), 1, "listing leaves a dead letter in place");
    let back = receive_one(queue, lane, LONG).await;
    assert_eq!((&*back.body, back.receives), ("poison", 1));
    assert!(queue.dead_letters(lane).await.unwrap().is_empty());
}
