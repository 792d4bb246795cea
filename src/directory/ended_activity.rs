//! The end of a Live Activity deletes the tokens that it reached, since Apple ignores any later push
//! to them.

use super::ledgers::readable_batch;
use crate::domain::{
    ActivityEvent, Broadcast, Ownership, PushKind, RecipientState, SubscriptionKey,
};
use crate::store::{Change, Result, Store};

/// It does nothing for any other broadcast, and is safe to repeat.
pub async fn delete_ended_tokens(store: &dyn Store, broadcast: &Broadcast) -> Result<()> {
    let activity = broadcast.spec.live_activity.as_ref();
    let Some(activity) = activity.filter(|activity| activity.event == ActivityEvent::End) else {
        return Ok(());
    };
    if broadcast.has_inline_recipients() {
        return Ok(());
    }
    let kind = PushKind::LiveActivity(activity.tokens());
    for summary in store.summaries(broadcast.id).await? {
        let Some(batch) = readable_batch(store, &summary).await? else {
            continue;
        };
        let entries = batch.members.iter().zip(&batch.ledger.entries);
        let reached = entries.filter(|(_, entry)| entry.state == RecipientState::Success);
        let keys = reached.map(|(key, _)| SubscriptionKey(*key)).collect();
        let mut tokens = store.subscriptions(keys).await?;
        tokens.retain(|token| token.address.takes(&kind));

        // With these notes, the activity's pushes stay in their users' deliveries.
        let ownerships = tokens
            .iter()
            .filter_map(|token| Ownership::ended(token, None, store.now()));
        store
            .note_former_devices(&broadcast.app, ownerships.collect())
            .await?;
        let deletions = tokens.iter().map(Change::delete).collect();
        store.change_subscriptions(deletions).await?;
    }
    Ok(())
}
