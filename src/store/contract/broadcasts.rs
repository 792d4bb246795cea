//! Accepting, finding and purging broadcasts, and their receipts.

use super::*;

on_every_store!(
    one_of_the_broadcasts_that_race_for_a_key_is_stored_with_its_audit_entry,
    an_expired_holder_gives_its_key_up,
    a_family_has_one_member_at_each_position,
    broadcasts_are_found_newest_first_and_only_in_their_app,
    inline_recipients_are_kept_until_they_are_listed,
    the_purge_takes_what_has_ended_and_spares_a_young_key,
    racing_reports_of_one_recipient_count_once,
);

fn with_key(key: &str, expired_holder: Option<BroadcastId>) -> Option<Idempotency> {
    Some(Idempotency {
        key: key.into(),
        fingerprint: "body".into(),
        expired_holder,
    })
}

async fn one_of_the_broadcasts_that_race_for_a_key_is_stored_with_its_audit_entry(
    store: &Arc<dyn Store>,
) {
    let try_to_accept = async |_| {
        let new = new_broadcast(store);
        let entry = AuditEntry::new(
            APP,
            None,
            Action::SendBroadcast,
            Some(new.broadcast.id.into()),
            store.now(),
        );
        let new = NewBroadcast {
            idempotency: with_key("key", None),
            audit_entries: vec![entry],
            ..new
        };
        store
            .accept(new)
            .await
            .map(|stored| stored == Stored::Whole)
    };
    assert_eq!(winners(join_all((0..8).map(try_to_accept)).await), 1);

    let (holder, fingerprint) = store.broadcast_by_key(APP, "key").await.unwrap().unwrap();
    assert_eq!(fingerprint, "body");
    assert!(
        store
            .broadcast_by_key("other", "key")
            .await
            .unwrap()
            .is_none()
    );
    let targets: Vec<_> = store
        .trail(APP, "g", 10)
        .await
        .unwrap()
        .into_iter()
        .map(|entry| entry.target)
        .collect();
    assert_eq!(targets, [Some(holder.id.to_string())]);
}

async fn an_expired_holder_gives_its_key_up(store: &Arc<dyn Store>) {
    let first = accept_with(store, |new| new.idempotency = with_key("key", None)).await;
    let second = accept_with(store, |new| {
        new.idempotency = with_key("key", Some(first.id))
    })
    .await;
    assert_eq!(
        store
            .broadcast_by_key(APP, "key")
            .await
            .unwrap()
            .unwrap()
            .0
            .id,
        second.id
    );
}

async fn a_family_has_one_member_at_each_position(store: &Arc<dyn Store>) {
    let founder = accept(store).await;
    let try_to_join = async |position| {
        let mut new = new_broadcast(store);
        spec_of(&mut new).replaces = Some(founder.id);
        let mut membership = founder.next_in_family(None);
        membership.position = position;
        spec_of(&mut new).family = Some(membership);
        store
            .accept(new)
            .await
            .map(|stored| stored == Stored::Whole)
    };
    assert_eq!(
        winners(join_all([1, 1, 1, 2, 2, 3].map(try_to_join)).await),
        3
    );

    let relatives = async |which| store.relatives(founder.id, which).await.unwrap();
    let positions = async |which| {
        Vec::from_iter(
            relatives(which)
                .await
                .iter()
                .map(|relative| relative.position),
        )
    };
    assert_eq!(positions(Relatives::After(1)).await, [2, 3]);
    assert_eq!(positions(Relatives::Newest).await, [3]);
    let second = relatives(Relatives::After(1)).await[0];
    assert_eq!(second.replaces, Some(founder.id));
    end_at(store, second.id, store.now()).await;
    assert_eq!(positions(Relatives::Unfinished).await, [1, 3]);
    let unfinished = store.controls(vec![founder.id, second.id]).await.unwrap();
    assert_eq!(Vec::from_iter(unfinished.into_keys()), [founder.id]);
}

async fn broadcasts_are_found_newest_first_and_only_in_their_app(store: &Arc<dyn Store>) {
    let ana = Person::user(&name("ana"));
    let offer = accept_with(store, |new| spec_of(new).category = Some(name("offers")))
        .await
        .id;
    let launch = accept_with(store, |new| spec_of(new).name = Some(name("Launch")))
        .await
        .id;
    let for_ana = accept_with(store, |new| new.named = Some(vec![ana.clone()]))
        .await
        .id;
    accept_with(store, |new| new.broadcast.app = "other".into()).await;
    end_at(store, launch, store.now()).await;

    let any = Search::default;
    for (search, limit, expected) in [
        (any(), 9, vec![for_ana, launch, offer]),
        (any(), 1, vec![for_ana]),
        (
            Search {
                before: Some(for_ana),
                after: Some(offer),
                ..any()
            },
            9,
            vec![launch],
        ),
        (
            Search {
                only_unfinished: true,
                ..any()
            },
            9,
            vec![for_ana, offer],
        ),
        (
            Search {
                only_unnamed: true,
                only_campaigns: true,
                ..any()
            },
            9,
            vec![launch, offer],
        ),
        (
            Search {
                category: Some(name("offers")),
                ..any()
            },
            9,
            vec![offer],
        ),
        (
            Search {
                name: Some(name("Launch")),
                ..any()
            },
            9,
            vec![launch],
        ),
        (
            Search {
                author: Some("key_unknown".into()),
                ..any()
            },
            9,
            vec![],
        ),
    ] {
        let found = store.broadcasts(APP, search, limit).await.unwrap();
        assert_eq!(
            Vec::from_iter(found.iter().map(Unreadable::id_of)),
            expected
        );
    }
    assert_eq!(
        store
            .broadcasts_naming(APP, vec![ana.clone()], None, 9)
            .await
            .unwrap(),
        [for_ana]
    );
    assert!(
        store
            .broadcasts_naming(APP, vec![ana.clone()], Some(for_ana), 9)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        store
            .broadcasts_naming("other", vec![ana], None, 9)
            .await
            .unwrap()
            .is_empty()
    );
    assert_eq!(store.backlogs(EVER).await.unwrap()[APP].count, 2);
}

async fn inline_recipients_are_kept_until_they_are_listed(store: &Arc<dyn Store>) {
    let address = Address::Token("inline".into());
    let recipient = Recipient {
        position: 0,
        address,
        locale: None,
        timezone: None,
        variables: Attributes::default(),
        vapid_key: None,
    };
    let id = accept_with(store, |new| new.recipients = Some(vec![recipient.clone()]))
        .await
        .id;
    assert_eq!(store.inline_recipients(id).await.unwrap(), [recipient]);
    add_batches(store, id, 1).await.unwrap();
    assert!(store.inline_recipients(id).await.unwrap().is_empty());
}

async fn the_purge_takes_what_has_ended_and_spares_a_young_key(store: &Arc<dyn Store>) {
    let now = store.now();
    let mut ids = Vec::new();
    for (key, minutes_ago) in [(None, 5), (Some("old"), 20), (Some("young"), 5), (None, 0)] {
        let id = accept_with(store, |new| {
            new.idempotency = key.and_then(|key| with_key(key, None))
        })
        .await
        .id;
        add_batches(store, id, 1).await.unwrap();
        end_at(store, id, now - minutes_ago * MINUTE).await;
        ids.push(id);
    }
    ids.push(accept(store).await.id);

    while store.gather_figures().await.unwrap() {}
    while store.purge(now - MINUTE, now - 10 * MINUTE).await.unwrap() {}
    for (id, is_kept) in ids.iter().zip([false, false, true, true, true]) {
        assert_eq!(store.broadcast(*id).await.unwrap().is_some(), is_kept);
    }
    assert!(store.summaries(ids[0]).await.unwrap().is_empty());
}

async fn racing_reports_of_one_recipient_count_once(store: &Arc<dyn Store>) {
    let broadcast = accept_with(store, |new| spec_of(new).track = true).await.id;
    let batch = batch(broadcast, 0).id;
    let report = async |broadcast, place, is_click: bool| {
        let receipt = Receipt {
            broadcast,
            batch: BatchMark::of(&batch),
            place,
            variant: 1,
        };
        let report = DeviceReport {
            receipt,
            is_click,
            action: is_click.then(|| "buy".into()),
        };
        store.note_report(&APP.into(), report).await.unwrap();
    };
    let reports = [
        (0, false),
        (0, true),
        (0, true),
        (0, false),
        (7, false),
        (7, false),
    ];
    join_all(reports.map(|(place, is_click)| report(broadcast, place, is_click))).await;

    assert_eq!(
        store.engagement(broadcast).await.unwrap(),
        [(
            1,
            Engagement {
                received: 2,
                clicked: 1
            }
        )]
        .into()
    );
    let seen = store.seen_in(&batch).await.unwrap();
    assert_eq!(seen[&0].action.as_deref(), Some("buy"));
    assert_eq!(seen[&7].clicked_at, None);

    let purged = BroadcastId::generate();
    report(purged, 0, true).await;
    assert!(store.engagement(purged).await.unwrap().is_empty());
}
