//! The walk over a long list of users. Both stores' own reads are held to their contract, so one
//! store is enough here.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::json;

use super::{Personal, Walk};
use crate::config::StoreUrl;
use crate::domain::{
    Attributes, Audience, Mutes, Name, PushHosts, RegistrationInput, SubscriptionKey, User,
    read_json,
};
use crate::metrics::Metrics;
use crate::store::{Change, Index, Listeners, UserChange, open};

#[tokio::test]
async fn a_long_list_of_users_is_walked_whole_and_each_device_gets_its_own_users_record() {
    let directory = tempfile::tempdir().unwrap();
    let url = StoreUrl::Sqlite(directory.path().join("fanfare.db"));
    let store = &open(&url, Listeners::default(), &Metrics::new([]))
        .await
        .unwrap();
    // Users come in another order than their devices. Some have two, and every seventh device has
    // nobody.
    let owner =
        |device: usize| (!device.is_multiple_of(7)).then(|| Name((device * 37 % 250).to_string()));
    let hosts = Arc::new(PushHosts::new(&[]));
    let insert = |device: usize| {
        let input =
            json!({"channel": "fcm", "token": format!("token-{device}"), "user": owner(device)})
                .to_string();
        let registration = read_json::<RegistrationInput>(input.as_bytes())
            .unwrap()
            .check(&hosts)
            .unwrap();
        Change::Insert(
            registration
                .apply(&"app".into(), "", None, None, store.now())
                .unwrap(),
        )
    };
    store
        .change_subscriptions((0..400).map(insert).collect())
        .await
        .unwrap();
    let attributes = |user: &Name| {
        Attributes(if user.0.ends_with('1') {
            String::new()
        } else {
            json!({"n": user}).to_string()
        })
    };
    let named = BTreeSet::from_iter((0..200).map(|user| Name(user.to_string())));
    let record = |name: &Name| {
        User::from_stored(name.clone(), Some(attributes(name)), Some(Mutes::new()), 1)
    };
    let records = named
        .iter()
        .map(record)
        .filter(|user| !user.attributes.is_empty());
    store
        .change_users(
            "app",
            records
                .map(|user| UserChange {
                    user,
                    replaces: None,
                })
                .collect(),
        )
        .await
        .unwrap();

    let audience = Arc::new(Audience {
        users: Some(named.clone()),
        ..Audience::default()
    });
    let mut walk = Walk::new(store.clone(), "app".into(), hosts, audience, None).in_steps_of(2);
    let mut found = Vec::new();
    while !walk.is_done() {
        found.extend(
            walk.step()
                .await
                .unwrap()
                .into_iter()
                .map(|one| one.profile.user),
        );
    }
    assert_eq!(
        found,
        Vec::from_iter(
            (0..400)
                .map(owner)
                .filter(|user| user.as_ref().is_some_and(|user| named.contains(user)))
        )
    );

    let page = store
        .page("app", Index::All, SubscriptionKey(0), 400)
        .await
        .unwrap();
    let personal = Personal::of_page(&**store, "app", &page)
        .await
        .unwrap()
        .into_iter()
        .map(|one| one.attributes);
    let expected = (0..400).map(|device| {
        owner(device)
            .filter(|user| named.contains(user))
            .map(|user| attributes(&user))
            .unwrap_or_default()
    });
    assert_eq!(Vec::from_iter(personal), Vec::from_iter(expected));
}
