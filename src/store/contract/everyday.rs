//! Definitions, daily figures, and the backlog's two parts.

use super::*;

on_every_store!(
    a_definition_is_written_only_over_what_was_expected,
    racing_gatherers_count_each_broadcast_and_each_click_once,
    a_backlog_has_only_the_broadcasts_that_start_in_its_span
);

async fn a_definition_is_written_only_over_what_was_expected(store: &Arc<dyn Store>) {
    let kind = DefinitionKind::Template;
    let saved = |body: &str| Saved {
        kind,
        name: name("a/b"),
        body: body.into(),
    };
    let put = async |body, expected| {
        store
            .put_definition(APP, saved(body), expected)
            .await
            .unwrap()
    };
    assert!(put("1", Expected::Nothing).await);
    assert!(!put("2", Expected::Nothing).await);
    assert!(!put("2", Expected::Exactly("0".into())).await);
    assert!(put("2", Expected::Exactly("1".into())).await);

    let listed = async |kind| store.definitions_after(APP, kind, "", 10).await.unwrap();
    assert_eq!(listed(kind).await, [saved("2")]);
    assert_eq!(listed(DefinitionKind::Segment).await, []);
    assert!(
        store
            .delete_definition(APP, kind, &name("a/b"))
            .await
            .unwrap()
    );
    assert_eq!(
        store.definition(APP, kind, &name("a/b")).await.unwrap(),
        None
    );
}

async fn racing_gatherers_count_each_broadcast_and_each_click_once(store: &Arc<dyn Store>) {
    let id = accept(store).await.id;
    add_batches(store, id, 1).await.unwrap();
    let click = async |place| {
        let receipt = Receipt {
            broadcast: id,
            batch: BatchMark::of(&batch(id, 0).id),
            place,
            variant: 0,
        };
        let report = DeviceReport {
            receipt,
            is_click: true,
            action: None,
        };
        store.note_report(&APP.into(), report).await.unwrap();
    };
    let figures = async || {
        let gather = async || while store.gather_figures().await.unwrap() {};
        join_all((0..4).map(|_| gather())).await;
        store
            .figures(APP, String::new().."9".into(), 10)
            .await
            .unwrap()
    };
    click(0).await;
    assert_eq!(figures().await, []);

    let mut totals = Totals::default();
    let tally = Tally {
        success: 3,
        cancelled: 1,
        failures: [(Reason::Gone, 2)].into(),
        ..Tally::default()
    };
    totals.add(Channel::Fcm, &tally);
    let end = || End {
        app: APP.into(),
        category: None,
        broadcast: id,
        ending: Ending {
            at: Time(86_400_000),
            totals: totals.clone(),
        },
        cancelled: false,
        as_accepted: false,
        drops_variables: false,
        notice: None,
    };
    assert!(store.end(end()).await.unwrap());
    assert!(!store.end(end()).await.unwrap());
    let expected = |clicked| {
        let counts = Counts {
            success: 3,
            failed: 2,
            cancelled: 1,
            clicked,
        };
        [("1970-01-02/fcm/".to_owned(), counts)]
    };
    assert_eq!(figures().await, expected(1));

    click(0).await;
    click(1).await;
    assert_eq!(figures().await, expected(2));
    while store.purge(store.now(), store.now()).await.unwrap() {}
    assert_eq!(store.broadcast(id).await.unwrap(), None);
    assert_eq!(figures().await, expected(2));
}

async fn a_backlog_has_only_the_broadcasts_that_start_in_its_span(store: &Arc<dyn Store>) {
    for (app, start) in [(APP, 10), (APP, 20), (APP, 30), ("other", 30)] {
        accept_with(store, |new| {
            new.broadcast.app = app.into();
            spec_of(new).schedule.starts_at = Time(start);
        })
        .await;
    }
    let started = store.backlogs(Time(0)..=Time(20)).await.unwrap();
    assert_eq!(started.len(), 1);
    assert_eq!(started[APP].count, 2);
    assert_eq!(started[APP].oldest_start, Time(10));
    let scheduled = store.backlogs(Time(21)..=Time(i64::MAX)).await.unwrap();
    assert_eq!([scheduled[APP].count, scheduled["other"].count], [1, 1]);
}
