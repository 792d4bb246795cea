//! Many broadcasts in one request. They are sent side by side, so that they share the store's reads
//! and writes.

use std::collections::HashMap;

use futures::StreamExt;

use super::caller::Caller;
use super::errors::Result;
use super::send::SendRequest;
use super::services::Services;
use crate::domain::{BroadcastId, BroadcastInput, Invalid, ReferenceKey};

/// More would take more memory, and save no CPU time.
const SIDE_BY_SIDE: usize = 128;

/// The items that have one of these in common are sent in their order.
#[derive(PartialEq, Eq, Hash)]
enum Sequence {
    Reference(ReferenceKey),
    IdempotencyKey(String),
}

impl Sequence {
    fn all_of(input: &BroadcastInput, caller: &Caller) -> Vec<Self> {
        let by_key = input.idempotency_key.clone().map(Self::IdempotencyKey);
        let by_reference = input.reference_key(caller.owner()).map(Self::Reference);
        by_key.into_iter().chain(by_reference).collect()
    }
}

/// An item, and its place in the request.
type Placed<T> = (usize, T);

impl Services {
    /// Returns each item's outcome, in the order in which they ended.
    pub async fn send_bulk(
        &self,
        caller: &Caller,
        items: Vec<Placed<Box<BroadcastInput>>>,
    ) -> Vec<Placed<Result<BroadcastId>>> {
        let mut runs = Vec::<Vec<_>>::new();
        let mut run_of = HashMap::new();
        for (place, input) in items {
            let sequences = Sequence::all_of(&input, caller);
            let earlier_run = sequences.iter().find_map(|own| run_of.get(own).copied());
            let run = earlier_run.unwrap_or(runs.len());
            if earlier_run.is_none() {
                runs.push(Vec::new());
            }
            runs[run].push((place, input));
            for sequence in sequences {
                run_of.entry(sequence).or_insert(run);
            }
        }
        let sends: Vec<_> = runs
            .into_iter()
            .map(|run| self.send_in_order(caller, run))
            .collect();
        futures::stream::iter(sends)
            .buffer_unordered(SIDE_BY_SIDE)
            .concat()
            .await
    }

    async fn send_in_order(
        &self,
        caller: &Caller,
        run: Vec<Placed<Box<BroadcastInput>>>,
    ) -> Vec<Placed<Result<BroadcastId>>> {
        let mut outcomes = Vec::with_capacity(run.len());
        for (place, input) in run {
            outcomes.push((place, Box::pin(self.send_item(caller, input)).await));
        }
        outcomes
    }

    async fn send_item(&self, caller: &Caller, input: Box<BroadcastInput>) -> Result<BroadcastId> {
        if input.dry_run == Some(true) {
            let detail = "a bulk request takes no dry run; send that to POST /v1/broadcasts";
            return Err(Invalid::new("invalid_value", "dry_run", detail).into());
        }
        let request = SendRequest {
            input,
            idempotency_key: None,
            permit: None,
        };
        Ok(self.send(caller, request).await?.id())
    }
}
