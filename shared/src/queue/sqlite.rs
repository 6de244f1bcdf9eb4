//! The queue in a state file. It keeps SQS's rules and Lambda's hop limit, so that what works here works there.

use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use rusqlite::{Connection, params};
use tokio::time::Instant;

use super::{
    Delivery, LAMBDA_HOP_LIMIT, Lane, MAX_BATCH, MAX_RECEIVES, Message, Outgoing, Queue, QueueError, check_limits,
};
use crate::state_file::StateFile;

/// How often a waiting receiver looks for what other processes have sent or left behind.
const POLL_INTERVAL: Duration = Duration::from_millis(40);

#[async_trait]
impl Queue for StateFile {
    async fn send(&self, lane: Lane, messages: Vec<Outgoing>) -> Result<(), QueueError> {
        check_limits(&messages)?;
        let now = Timestamp::now();
        let change = move |connection: &Connection| {
            let sql = "INSERT INTO messages (lane, dead, visible, body) VALUES (?1, ?2, ?3, ?4)";
            let mut insert = connection.prepare_cached(sql)?;
            messages.into_iter().try_for_each(|Outgoing { body, delay }| {
                let refused = Message::decode(&body).is_ok_and(|message| message.hop > LAMBDA_HOP_LIMIT);
                insert.execute(params![name(lane), refused, (now + delay).as_millisecond(), body]).map(drop)
            })
        };
        self.change(change).await?;
        self.sent.notify_waiters();
        Ok(())
    }

    async fn receive(&self, lane: Lane, wait: Duration, visibility: Duration) -> Result<Vec<Delivery>, QueueError> {
        let give_up = Instant::now() + wait;
        loop {
            // Made before the look, so that a send during it is not missed.
            let sent = self.sent.notified();
            // A look takes no lock and writes nothing, so idle receivers cost the writers nothing.
            let (next, mut ended) = self.query(move |connection| look(connection, lane)).await?;
            ended.retain(|holder| holder != self.process() && self.processes.has_ended(holder));
            let until_next = next.map_or(Duration::MAX, |next| {
                Duration::from_millis((next - Timestamp::now().as_millisecond()).try_into().unwrap_or(0))
            });
            if until_next.is_zero() || !ended.is_empty() {
                let holder = self.process().to_owned();
                let change = move |connection: &Connection| {
                    ended.iter().try_for_each(|holder| release(connection, lane, holder))?;
                    claim(connection, lane, &holder, visibility)
                };
                let deliveries = self.change(change).await?;
                if !deliveries.is_empty() {
                    return Ok(deliveries);
                }
                continue;
            }
            let left = give_up.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(Vec::new());
            }
            let _ = tokio::time::timeout(left.min(until_next).min(POLL_INTERVAL), sent).await;
        }
    }

    async fn acknowledge(&self, lane: Lane, receipts: Vec<String>) -> Result<(), QueueError> {
        let change = move |connection: &Connection| {
            let mut delete = connection.prepare_cached("DELETE FROM messages WHERE id = ?1 AND lane = ?2")?;
            receipts.iter().try_for_each(|receipt| delete.execute(params![receipt, name(lane)]).map(drop))
        };
        Ok(self.change(change).await?)
    }

    async fn dead_letters(&self, lane: Lane) -> Result<Vec<String>, QueueError> {
        let query = move |connection: &Connection| {
            let mut select =
                connection.prepare("SELECT body FROM messages WHERE lane = ?1 AND dead = 1 ORDER BY id")?;
            select.query_map([name(lane)], |row| row.get(0))?.collect()
        };
        Ok(self.query(query).await?)
    }

    async fn redrive(&self, lane: Lane) -> Result<usize, QueueError> {
        let sql = "UPDATE messages SET dead = 0, receives = 0, visible = 0 WHERE lane = ?1 AND dead = 1";
        let moved = self.change(move |connection| connection.execute(sql, [name(lane)])).await?;
        self.sent.notify_waiters();
        Ok(moved)
    }
}

fn name(lane: Lane) -> &'static str {
    lane.into()
}

/// When the lane's next message becomes visible, and which processes hold any.
fn look(connection: &Connection, lane: Lane) -> rusqlite::Result<(Option<i64>, Vec<String>)> {
    let mut next = connection.prepare_cached("SELECT min(visible) FROM messages WHERE lane = ?1 AND dead = 0")?;
    let mut holders =
        connection.prepare_cached("SELECT DISTINCT holder FROM messages WHERE lane = ?1 AND holder IS NOT NULL")?;
    let holders = holders.query_map([name(lane)], |row| row.get(0))?.collect::<Result<_, _>>()?;
    Ok((next.query_row([name(lane)], |row| row.get(0))?, holders))
}

fn release(connection: &Connection, lane: Lane, holder: &str) -> rusqlite::Result<()> {
    let sql = "UPDATE messages SET holder = NULL, visible = 0 WHERE lane = ?1 AND holder = ?2";
    connection.execute(sql, [name(lane), holder]).map(drop)
}

/// Takes the oldest visible messages. As in SQS, one that has used up its receives becomes a dead letter only when it
/// would be delivered again.
fn claim(connection: &Connection, lane: Lane, holder: &str, visibility: Duration) -> rusqlite::Result<Vec<Delivery>> {
    let now = Timestamp::now();
    let oldest = "SELECT id, receives, body FROM messages WHERE lane = ?1 AND dead = 0 AND visible <= ?2
                  ORDER BY visible, id LIMIT ?3";
    let visible: Vec<(i64, u32, String)> = connection
        .prepare_cached(oldest)?
        .query_map(params![name(lane), now.as_millisecond(), MAX_BATCH as u32], |row| row.try_into())?
        .collect::<Result<_, _>>()?;
    let mut hide = connection
        .prepare_cached("UPDATE messages SET receives = receives + 1, holder = ?2, visible = ?3 WHERE id = ?1")?;
    let mut deliveries = Vec::new();
    for (id, receives, body) in visible {
        if receives < MAX_RECEIVES {
            hide.execute(params![id, holder, (now + visibility).as_millisecond()])?;
            deliveries.push(Delivery { body, receipt: id.to_string(), receives: receives + 1 });
        } else {
            let bury = "UPDATE messages SET dead = 1, holder = NULL, visible = ?2 WHERE id = ?1";
            connection.execute(bury, [id, now.as_millisecond()])?;
        }
    }
    Ok(deliveries)
}
