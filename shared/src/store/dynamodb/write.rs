//! Conditional writes that can be sent again. A retry never turns our own success into a conflict.

use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::error::{ProvideErrorMetadata, SdkError};
use aws_sdk_dynamodb::operation::transact_write_items::TransactWriteItemsError;
use aws_sdk_dynamodb::types::{Delete, Put, TransactWriteItem};
use uuid::Uuid;

use super::DynamoDbStore;
use super::attributes::{self, Attributes, number};
use crate::aws_call::{ATTEMPTS, pause_before};
use crate::store::{Expect, StoreError, Version, Write};

/// How an attempt that did not succeed ended.
enum Setback {
    /// A condition did not hold.
    Condition,
    /// Nothing was written, for a reason that passes.
    Passing(StoreError),
    /// It may have been written.
    Unknown(StoreError),
    /// Trying again would not help.
    Lasting(StoreError),
}

impl DynamoDbStore {
    pub(super) async fn write_until_known(&self, writes: &[Write], version: Version) -> Result<(), StoreError> {
        let client = &self.clients().await?.writes;
        // DynamoDB answers a repeated token with the success of the transaction that first bore it.
        let mut token = Uuid::new_v4();
        let (mut attempt, mut in_doubt) = (0, None);
        loop {
            pause_before(attempt).await;
            attempt += 1;
            let error = match self.in_turn(|| self.attempt(client, writes, version, token)).await {
                Ok(()) => return Ok(()),
                // A conflict promises that nothing was written; but ours may have been, and overwritten since.
                Err(Setback::Condition) => return Err(in_doubt.unwrap_or(StoreError::Conflict)),
                Err(Setback::Lasting(error)) => return Err(error),
                Err(Setback::Unknown(error)) => in_doubt.insert(error).clone(),
                Err(Setback::Passing(error)) => error,
            };
            if attempt == ATTEMPTS {
                return Err(error);
            }
            if in_doubt.is_none() {
                token = Uuid::new_v4();
            }
        }
    }

    async fn attempt(&self, client: &Client, writes: &[Write], version: Version, token: Uuid) -> Result<(), Setback> {
        // A lone put costs half as much outside a transaction.
        if let [Write::Put(item, expect)] = writes {
            let (condition, values) = condition(*expect, version).unzip();
            let put = client.put_item().table_name(&self.table).set_item(Some(attributes::of_item(item, version)));
            let put = put.set_condition_expression(condition).set_expression_attribute_values(values);
            return put.send().await.map(drop).map_err(|error| self.setback(&error, Vec::from_iter(error.code())));
        }
        let parts = writes.iter().map(|write| self.part(write, version)).collect();
        let transaction = client.transact_write_items().set_transact_items(Some(parts)).client_request_token(token);
        transaction.send().await.map(drop).map_err(|error| {
            let codes = match error.as_service_error() {
                Some(TransactWriteItemsError::TransactionCanceledException(cancelled)) => {
                    cancelled.cancellation_reasons().iter().filter_map(|reason| reason.code()).collect()
                }
                _ => Vec::from_iter(error.code()),
            };
            self.setback(&error, codes)
        })
    }

    fn part(&self, write: &Write, version: Version) -> TransactWriteItem {
        const COMPLETE: &str = "the table and the key are set";
        let (condition, values) = condition(write.expect(), version).unzip();
        let part = TransactWriteItem::builder();
        let part = match write {
            Write::Put(item, _) => {
                let put = Put::builder().table_name(&self.table).set_item(Some(attributes::of_item(item, version)));
                let put = put.set_condition_expression(condition).set_expression_attribute_values(values);
                part.put(put.build().expect(COMPLETE))
            }
            Write::Delete(key, _) => {
                let delete = Delete::builder().table_name(&self.table).set_key(Some(attributes::of_key(key)));
                let delete = delete.set_condition_expression(condition).set_expression_attribute_values(values);
                part.delete(delete.build().expect(COMPLETE))
            }
        };
        part.build()
    }

    /// Sorts a failure by its `codes`: the error's own, or one for each part of a cancelled transaction.
    fn setback<E>(&self, error: &SdkError<E>, codes: Vec<&str>) -> Setback
    where
        E: ProvideErrorMetadata + std::error::Error + 'static,
    {
        const PASSING: [&str; 4] =
            ["TransactionConflict", "Throttling", "ProvisionedThroughputExceeded", "RequestLimitExceeded"];
        let has = |wanted: &str| codes.iter().any(|code| code.starts_with(wanted));
        let answered = matches!(error, SdkError::ServiceError(refusal) if refusal.raw().status().is_client_error());
        let never_sent = match error {
            SdkError::DispatchFailure(failure) => {
                !failure.is_io() && !failure.is_timeout() && failure.as_other().is_none()
            }
            other => matches!(other, SdkError::ConstructionFailure(_)),
        };
        if has("ConditionalCheckFailed") {
            Setback::Condition
        } else if PASSING.into_iter().any(has) {
            Setback::Passing(self.failed(error))
        } else if has("TransactionInProgress") || !(answered || never_sent) {
            Setback::Unknown(self.failed(error))
        } else {
            Setback::Lasting(self.failed(error))
        }
    }
}

/// The condition for `expect`, with its values. It also holds once this very write, of version `new`, has been made.
fn condition(expect: Expect, new: Version) -> Option<(String, Attributes)> {
    let new = (":new".to_owned(), number(new.0));
    match expect {
        Expect::Anything => None,
        Expect::Absent => Some(("attribute_not_exists(pk) OR ver = :new".to_owned(), [new].into())),
        Expect::Version(old) => {
            Some(("ver IN (:old, :new)".to_owned(), [(":old".to_owned(), number(old.0)), new].into()))
        }
    }
}
