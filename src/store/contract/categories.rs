//! Categories, and the counts behind their caps.

use super::*;

on_every_store!(
    a_category_is_written_only_over_what_was_expected,
    racing_claims_never_exceed_a_cap
);

fn offers(limit: i64) -> Category {
    Category {
        cap: Some(Cap {
            limit,
            per: "1h".into(),
        }),
        ..Category::without_rules(name("offers"))
    }
}

async fn a_category_is_written_only_over_what_was_expected(store: &Arc<dyn Store>) {
    let create = async |limit| {
        store
            .put_category(APP, &offers(limit), Expected::Nothing)
            .await
    };
    assert_eq!(winners(join_all((1..=8).map(create)).await), 1);
    let stored = store.category(APP, &name("offers")).await.unwrap().unwrap();
    let edit = async |limit| {
        store
            .put_category(APP, &offers(limit), Expected::Exactly(stored.clone()))
            .await
    };
    assert_eq!(winners(join_all((11..=18).map(edit)).await), 1);

    assert!(
        store
            .put_category(APP, &offers(99), Expected::Anything)
            .await
            .unwrap()
    );
    assert_eq!(
        store.categories_after(APP, "", 9).await.unwrap(),
        [offers(99)]
    );
    assert!(
        store
            .categories_after(APP, "offers", 9)
            .await
            .unwrap()
            .is_empty()
    );
    assert!(
        !store
            .delete_category("other", &name("offers"))
            .await
            .unwrap()
    );
    assert!(store.delete_category(APP, &name("offers")).await.unwrap());
    assert_eq!(store.category(APP, &name("offers")).await.unwrap(), None);
}
async fn racing_claims_never_exceed_a_cap(store: &Arc<dyn Store>) {
    // The name `a/offers` looks like the key of a record of user `a`, and must not be taken for
    // one.
    let users = ["a", "a/offers", "b", "c"].map(|name| Name(name.into()));
    let people = BTreeSet::from_iter(users.iter().map(Person::user));
    let claim = async |broadcast| {
        let category = Name("offers".into());
        let cap = Cap {
            limit: 3,
            per: "1h".into(),
        };
        store
            .claim_caps(CapClaim {
                is_trial: false,
                app: APP.into(),
                category,
                cap,
                broadcast,
                people: people.clone(),
            })
            .await
            .unwrap()
    };
    let ids = [(); 8].map(|()| BroadcastId::generate());
    let capped = join_all(ids.iter().chain(&ids).map(|id| claim(*id))).await;
    assert_eq!(capped[..8], capped[8..], "a broadcast's claims agree");
    for person in &people {
        assert_eq!(
            capped[..8]
                .iter()
                .filter(|capped| !capped.contains(person))
                .count(),
            3
        );
    }
    store.erase_user(APP, &users[0]).await.unwrap();
    assert_eq!(
        claim(BroadcastId::generate()).await,
        users[1..].iter().map(Person::user).collect()
    );
}
