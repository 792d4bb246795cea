//! Reads the whole database, a page at a time.

use mongodb::bson::{Bson, Document, RawDocumentBuf, doc};
use tokio::sync::mpsc::Sender;

use super::cluster::DestinationDocument;
use super::commands::{Commands, decode, json_in};
use super::definitions::saved;
use super::documents::{
    BATCHES, BROADCASTS, CAPS, CATEGORIES, DECLARATIONS, DEFINITIONS, DESTINATIONS, FIGURES,
    FORMER_DEVICES, KEYS, NOTICES, QUEUES, RECEIPTS, SECRETS, SUBSCRIPTIONS, TRAIL, USERS,
    VARIABLES, split_person_key,
};
use super::figures::uncounted_clicks;
use super::history::former_device;
use super::keys::stored_key;
use super::receipts::ReceiptsDocument;
use super::subscription_documents::subscriptions_in;
use super::users::{declaration, user};
use super::webhooks::Marked;
use crate::domain::{Additions, BatchMark, BroadcastId, Declarations, EventType, Person, Time};
use crate::store::error::{Result, StoreError};
use crate::store::notices::unsorted_queue;
use crate::store::pages::{BroadcastRow, CapRow, PAGE_ROWS, Page, Rows, VariablesRow};

pub const COLLECTIONS: [&str; 18] = [
    DEFINITIONS,
    FIGURES,
    DECLARATIONS,
    SECRETS,
    SUBSCRIPTIONS,
    USERS,
    FORMER_DEVICES,
    CATEGORIES,
    KEYS,
    TRAIL,
    QUEUES,
    BROADCASTS,
    BATCHES,
    VARIABLES,
    CAPS,
    RECEIPTS,
    NOTICES,
    DESTINATIONS,
];

/// A page holds few batches, because each has up to a thousand recipients.
const BATCHES_A_PAGE: usize = 50;

pub async fn dump(commands: &Commands, pages: Sender<(usize, Page)>) -> Result<()> {
    for collection in COLLECTIONS {
        let limit = if [BATCHES, RECEIPTS].contains(&collection) {
            BATCHES_A_PAGE
        } else {
            PAGE_ROWS
        };
        let mut filter = Document::new();
        loop {
            // A page is one reply, which the server ends at 16 MiB.
            let command = doc! {
                "find": collection,
                "filter": filter,
                "sort": {"_id": 1},
                "limit": limit as i64,
                "singleBatch": true,
            };
            let found = commands.read(command).await?;
            let Some(last) = found.last() else { break };
            let last_id = decode::<Document>(last)?.remove("_id");
            filter = doc! {"_id": {"$gt": last_id.unwrap_or(Bson::MaxKey)}};
            let mut rows = found.len();
            for page in pages_of(collection, found)? {
                pages
                    .send((std::mem::take(&mut rows), page))
                    .await
                    .map_err(|_| StoreError::Closed)?;
            }
        }
    }
    Ok(())
}

fn each<'a, T>(
    found: impl IntoIterator<Item = &'a RawDocumentBuf>,
    read: impl Fn(&RawDocumentBuf) -> Result<T>,
) -> Result<Vec<T>> {
    found.into_iter().map(read).collect()
}

fn text(document: &RawDocumentBuf, member: &str) -> String {
    document.get_str(member).unwrap_or_default().to_owned()
}

/// Splits a member such as `app/name` into its two parts.
fn halves(document: &RawDocumentBuf, member: &str) -> (String, String) {
    let (first, rest) = document
        .get_str(member)
        .unwrap_or_default()
        .split_once('/')
        .unwrap_or_default();
    (first.into(), rest.into())
}

fn unreadable(what: &str) -> StoreError {
    StoreError::Unreadable(format!("{what} is not as expected"))
}

fn pages_of(collection: &str, found: Vec<RawDocumentBuf>) -> Result<Vec<Page>> {
    let with = |member: &'static str| {
        found
            .iter()
            .filter(move |one| one.get(member).is_ok_and(|value| value.is_some()))
    };
    let marks = |event: EventType| {
        let notice = |mark: Marked| (unsorted_queue(&mark.app, event), mark.notice());
        each(with("unreported"), |one| decode(one).map(notice))
            .map(Rows::Notices)
            .map(Page::Rows)
    };
    Ok(vec![match collection {
        SUBSCRIPTIONS => {
            let all = subscriptions_in(&found)?;
            return Ok(vec![
                Page::Subscriptions(all),
                marks(EventType::SubscriptionDeactivated)?,
            ]);
        }
        BROADCASTS => {
            return Ok(vec![
                Page::Rows(Rows::Broadcasts(each(&found, broadcast)?)),
                marks(EventType::BroadcastEnded)?,
            ]);
        }
        RECEIPTS => return receipts(&found),
        SECRETS => Page::Secrets(each(&found, |one| {
            Ok((text(one, "_id"), text(one, "value")))
        })?),
        USERS => Page::Users(each(&found, |one| Ok((halves(one, "_id").0, user(one)?)))?),
        FORMER_DEVICES => Page::FormerDevices(each(&found, former_device)?),
        CATEGORIES => Page::Categories(each(&found, |one| {
            Ok((halves(one, "_id").0, json_in(one, "category")?))
        })?),
        DECLARATIONS => {
            let declared =
                |one: &RawDocumentBuf| Declarations(declaration(one).into_iter().collect());
            Page::Declarations(
                found
                    .iter()
                    .map(|one| (halves(one, "_id").0, declared(one)))
                    .collect(),
            )
        }
        DEFINITIONS => {
            Page::Definitions(each(&found, |one| Ok((halves(one, "_id").0, saved(one)?)))?)
        }
        FIGURES => {
            let figures = each(&found, |one| Ok((halves(one, "_id"), decode(one)?)))?;
            Page::Rows(Rows::Figures(Additions(figures.into_iter().collect())))
        }
        KEYS => Page::Keys(each(&found, stored_key)?),
        TRAIL => Page::Trail(each(&found, |one| json_in(one, "entry"))?),
        QUEUES => Page::Queues(each(&found, |one| {
            Ok((text(one, "_id"), json_in(one, "state")?))
        })?),
        BATCHES => Page::Rows(Rows::Batches(each(&found, |one| decode(one))?)),
        VARIABLES => Page::Rows(Rows::Variables(with("variables").map(variables).collect())),
        CAPS => Page::Rows(Rows::Caps(each(&found, cap)?)),
        NOTICES => Page::Rows(Rows::Notices(each(&found, |one| {
            Ok((text(one, "queue"), decode(one)?))
        })?)),
        DESTINATIONS => Page::Rows(Rows::Destinations(each(&found, |one| {
            decode::<DestinationDocument>(one).map(Into::into)
        })?)),
        other => return Err(unreadable(other)),
    }])
}

fn broadcast(document: &RawDocumentBuf) -> Result<(BroadcastRow, Option<Vec<Person>>)> {
    let people = document.get_array("named").ok().map(|named| {
        let keys = named
            .into_iter()
            .flatten()
            .filter_map(|key| key.as_str()?.split_once('/'));
        keys.map(|(_, person)| Person(person.into())).collect()
    });
    Ok((decode(document)?, people))
}

fn variables(document: &RawDocumentBuf) -> VariablesRow {
    let (app, user) = halves(document, "user");
    VariablesRow {
        broadcast: halves(document, "_id").0,
        app,
        user,
        variables: text(document, "variables"),
    }
}

fn cap(document: &RawDocumentBuf) -> Result<CapRow> {
    let read = || {
        let (app, person, category) = split_person_key(document.get_str("_id").ok()?)?;
        let forget_at = Time(document.get_datetime("forget_at").ok()?.timestamp_millis());
        Some(CapRow {
            app,
            person,
            category,
            forget_at,
            counted: document.get_binary("counted").ok()?.bytes.into(),
        })
    };
    read().ok_or_else(|| unreadable("a cap"))
}

fn receipts(found: &[RawDocumentBuf]) -> Result<Vec<Page>> {
    let mut seen = Vec::new();
    let mut counts = Vec::new();
    for document in found {
        let (broadcast, batch) = halves(document, "_id");
        let stored = decode::<ReceiptsDocument>(document)?;
        let key = BroadcastId::parse(&broadcast).zip(u64::from_str_radix(&batch, 16).ok());
        let (broadcast, batch) = key.ok_or_else(|| unreadable("the key of a batch's receipts"))?;
        counts.extend(
            stored
                .counts()
                .map(|(variant, own)| (broadcast, variant, own)),
        );
        seen.extend(
            stored
                .seen()
                .map(|(place, own)| (broadcast, BatchMark(batch as i64), place, own)),
        );
    }
    let uncounted = found.iter().filter_map(uncounted_clicks);
    let uncounted = uncounted.map(|(id, batch, clicks)| (id, BatchMark(batch), clicks));
    Ok(vec![
        Page::Rows(Rows::Receipts(seen)),
        Page::Rows(Rows::UncountedClicks(uncounted.collect())),
        Page::Rows(Rows::Engagement(counts)),
    ])
}
