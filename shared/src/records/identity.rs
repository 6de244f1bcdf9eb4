//! Who a store is, and whether it may act. Cloud objects are marked with its id, so only one copy ever may.

use serde::{Deserialize, Serialize};

use crate::store::{Expect, Item, Key, StoreError, Write};
use crate::{Context, Error, Result};

/// Who this store is. Markers on cloud objects name it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Identity {
    /// Random, and made with the first write.
    pub id: String,
    /// Where the fleet is, if this store is retired or an inactive copy.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub moved_to: Option<String>,
}

impl Identity {
    /// Where it is stored.
    pub fn key() -> Key {
        Key::new("store", "identity")
    }

    /// The store's id, or none if nothing was ever applied. An error if the store may not act.
    pub async fn of_active_store(context: &Context) -> Result<Option<String>> {
        match context.store.read::<Self>(Self::key()).await?.map(|read| read.value) {
            Some(Self { moved_to: Some(home), .. }) => {
                let transit = context.store.read::<Transit>(Transit::key()).await?;
                Err(Transit::explain(transit.map(|read| read.value).as_ref(), &home))
            }
            identity => Ok(identity.map(|identity| identity.id)),
        }
    }

    /// The store's id, made now if there is none.
    pub async fn ensure(context: &Context) -> Result<String> {
        loop {
            if let Some(id) = Self::of_active_store(context).await? {
                return Ok(id);
            }
            let item = Item::new(Self::key(), &Self { id: context.entropy.token(), moved_to: None });
            match context.store.write(vec![Write::Put(item, Expect::Absent)]).await {
                Ok(_) | Err(StoreError::Conflict) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }
}

/// Why a store is inactive.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Transit {
    /// It is the source of the move with this token.
    Leaving(String),
    /// It is the target of the move with this token, and may not be whole.
    Arriving(String),
    /// It is the target of a restore, and may not be whole.
    Restoring,
}

impl Transit {
    /// Where it is stored.
    pub fn key() -> Key {
        Key::new("store", "transit")
    }

    /// The refusal of a store that is inactive for `reason`, and whose fleet is at `home`.
    pub fn explain(reason: Option<&Self>, home: &str) -> Error {
        Error::Inactive(match reason {
            Some(Self::Restoring) => {
                format!("this state is an inactive copy of {home}; `state import` without --inactive makes it act")
            }
            Some(Self::Arriving(_)) => {
                format!("this state is the target of an unfinished `state move` from {home}; run that command again")
            }
            Some(Self::Leaving(_)) | None => format!(
                "this state was moved to {home} and is retired; use that one with --state, \
                 or finish an interrupted `state move`"
            ),
        })
    }
}
