//! The queues of notices that webhooks have yet to be told.

use super::*;

on_every_store!(
    a_queue_holds_each_notice_once_and_the_oldest_first,
    a_broadcasts_end_leaves_one_notice,
    one_of_the_nodes_that_race_for_a_queue_gets_it,
);

fn queue(event: EventType) -> String {
    queue_name(APP, "backend", event)
}

async fn a_queue_holds_each_notice_once_and_the_oldest_first(store: &Arc<dyn Store>) {
    let event = EventType::DestinationChanged;
    let notice = |at| Notice {
        at: Time(at),
        source: "source".into(),
        item: Some("{}".into()),
    };
    for at in [300, 20, 300, 1] {
        store.add_notice(APP, event, notice(at)).await.unwrap();
    }
    store
        .add_notice("an app without a webhook", event, notice(5))
        .await
        .unwrap();
    assert_eq!(store.waiting_queues().await.unwrap(), [queue(event)]);
    assert_eq!(store.count_notices(&queue(event)).await.unwrap(), 3);
    assert_eq!(
        store.notices(&queue(event), 2).await.unwrap(),
        [notice(1), notice(20)]
    );

    store
        .remove_notices(&queue(event), &[1, 20, 300].map(notice))
        .await
        .unwrap();
    assert!(store.waiting_queues().await.unwrap().is_empty());
}

async fn a_broadcasts_end_leaves_one_notice(store: &Arc<dyn Store>) {
    assert!(store.listeners().hear(APP, EventType::BroadcastEnded));
    let broadcast = accept(store).await.id;
    let end = |_| {
        let ending = Ending {
            at: store.now(),
            totals: Totals::default(),
        };
        let notice = Some((APP.into(), "{}".into()));
        store.end(End {
            app: APP.into(),
            category: None,
            broadcast,
            ending,
            cancelled: false,
            as_accepted: false,
            drops_variables: false,
            notice,
        })
    };
    assert_eq!(winners(join_all((0..4).map(end)).await), 1);
    while store.gather_notices().await.unwrap() {}
    assert_eq!(
        store
            .count_notices(&queue(EventType::BroadcastEnded))
            .await
            .unwrap(),
        1
    );
}

async fn one_of_the_nodes_that_race_for_a_queue_gets_it(store: &Arc<dyn Store>) {
    let queue = queue(EventType::BroadcastEnded);
    assert_eq!(
        store.queue_state(&queue).await.unwrap(),
        QueueState::default()
    );
    for revision in [1, 2] {
        let state = QueueState {
            revision,
            due: Time(revision),
            ..QueueState::default()
        };
        assert_eq!(
            winners(join_all((0..4).map(|_| store.change_queue(&queue, &state))).await),
            1
        );
        assert_eq!(store.queue_state(&queue).await.unwrap(), state);
    }
}
