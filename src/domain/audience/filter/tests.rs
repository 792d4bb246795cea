//! Tests where filters differ from MongoDB's. `tests/it/segments.rs` compares everything else with
//! a real `mongod`.

use serde_json::json;

use super::*;
use crate::domain::{
    Address, AttributeType, Declarations, JsonError, Name, Profile, Status, SubscriptionKey,
    read_json,
};

fn filter(query: Value) -> Result<Filter, Invalid> {
    let start = "2026-03-31T12:00:00Z".parse::<jiff::Timestamp>().unwrap();
    Filter::new(Query(query), start.into(), &Declarations::default())
}

fn matches(query: Value, attributes: Value) -> bool {
    let profile = Profile {
        topics: vec![Name("news".into())],
        locale: Some("de-DE".into()),
        attributes: Attributes(r#"{"plan":"device","os":"ios"}"#.into()),
        ..Profile::default()
    };
    let subscription = Subscription {
        key: SubscriptionKey(1),
        app: "app".into(),
        address: Address::Token("token".into()),
        profile,
        status: Status::Active,
        inactive_since: None,
        installation: None,
        registered_at: "2026-03-30T12:00:00Z"
            .parse::<jiff::Timestamp>()
            .unwrap()
            .into(),
        user_since: Time(0),
        lost_user_at: None,
        vapid_key: None,
        revision: 0,
    };
    let stored = serde_json::to_string(&filter(query).unwrap()).unwrap();
    serde_json::from_str::<Filter>(&stored)
        .unwrap()
        .matches(&subscription, &Attributes(attributes.to_string()))
}

#[test]
fn a_users_attribute_overlays_the_subscriptions() {
    assert!(matches(
        json!({"plan": "pro", "os": "ios"}),
        json!({"plan": "pro"})
    ));
    assert!(!matches(json!({"plan": "device"}), json!({"plan": "pro"})));
}

#[test]
fn times_compare_as_moments() {
    let at = |query, time| matches(json!({"at": query}), json!({"at": time}));
    assert!(at(
        json!({"$lt": "2026-01-01T00:00:00Z"}),
        "2026-01-01T08:59:59+09:00"
    ));
    assert!(at(
        json!({"$in": ["a", "2026-01-01", 3]}),
        "2025-12-31T19:00:00-05:00"
    ));
    assert!(at(
        json!({"$gt": "2026-01-01T00:00:00Z"}),
        "2026-01-01 00:00:00.001z"
    ));
    for as_sql_writes_it in [
        "2026-01-01T00:00:00",
        "2026-01-01 00:00:00.000",
        "2026-01-01 01:00:00+01",
    ] {
        assert!(
            at(json!("2026-01-01"), as_sql_writes_it),
            "{as_sql_writes_it}"
        );
    }
    assert!(
        !at(json!({"$lt": "2026-01-01"}), "1999"),
        "a time never compares with other text"
    );
    for not_a_time in ["20260101", "2026-01-01T00Z"] {
        assert!(!at(json!("2026-01-01"), not_a_time), "{not_a_time}");
    }
}

#[test]
fn ago_counts_back_from_the_start_and_matches_only_times() {
    let lapsed = |time| matches(json!({"at": {"$lt": {"$ago": "30d"}}}), json!({"at": time}));
    assert!(lapsed(json!("2026-03-01T11:59:59Z")) && lapsed(json!("2026-03-01")));
    assert!(
        ![
            json!("2026-03-01T12:00:00Z"),
            json!(""),
            json!("1999"),
            json!(0)
        ]
        .into_iter()
        .any(lapsed)
    );
}

#[test]
fn ahead_counts_forward_from_the_start() {
    let is_soon = |time| {
        matches(
            json!({"at": {"$lt": {"$ahead": "3d"}}}),
            json!({"at": time}),
        )
    };
    assert!(is_soon("2026-04-03T11:59:59Z"));
    assert!(!is_soon("2026-04-03T12:00:00Z"));
}

#[test]
fn versions_compare_part_by_part() {
    let is_at_least =
        |least, version| matches(json!({"v": {"$gte": least}}), json!({"v": version}));
    assert!(is_at_least("2.9.0", "2.10.0"));
    assert!(is_at_least("2.9.0", "2.9"));
    assert!(!is_at_least("2.10.0", "2.9.9"));
}

#[test]
fn the_subscriptions_own_members_can_be_named() {
    let own = |query| matches(query, json!({}));
    assert!(own(
        json!({"$topics": "news", "$locale": {"$in": ["de-DE"]}, "$timezone": {"$exists": false}})
    ));
    assert!(own(
        json!({"$registered_at": {"$gt": {"$ago": "2d"}, "$lt": {"$ago": "23h"}}})
    ));
    assert!(!own(json!({"$topics": {"$all": ["news", "sport"]}})));
}

#[test]
fn large_whole_numbers_stay_apart() {
    let id = 9_007_199_254_740_993_u64;
    assert!(matches(json!({"id": id}), json!({"id": id})));
    assert!(!matches(
        json!({"id": {"$in": [id - 1, id as f64]}}),
        json!({"id": id})
    ));
}

#[test]
fn whatever_is_not_understood_is_refused_at_its_place() {
    let deep = (0..10).fold(json!({"a": 1}), |inner, _| json!({"$and": [inner]}));
    assert!(filter(deep["$and"][0].clone()).is_ok());
    let conditions = |count| {
        (0..count)
            .map(|number: u32| (number.to_string(), 1))
            .collect::<Value>()
    };
    assert!(filter(conditions(200)).is_ok());
    for (query, field) in [
        (json!({}), "where"),
        (json!(null), "where"),
        (json!([{"a": 1}]), "where"),
        (deep, "where"),
        (conditions(201), "where"),
        (json!({"$or": []}), "where.$or"),
        (json!({"$nor": [{}]}), "where.$nor[0]"),
        (json!({"$and": {"a": 1}}), "where.$and"),
        (json!({"$where": "true"}), "where.$where"),
        (json!({"a.b": 1}), "where.a.b"),
        (json!({"a": null}), "where.a"),
        (json!({"a": {}}), "where.a"),
        (json!({"a": {"ne": 1}}), "where.a.ne"),
        (json!({"a": {"$gt": 1, "$regex": "x"}}), "where.a.$regex"),
        (json!({"a": {"$nin": "x"}}), "where.a.$nin"),
        (json!({"a": {"$nin": [null]}}), "where.a.$nin"),
        (json!({"a": {"$ne": {"$ago": "1d"}}}), "where.a.$ne"),
        (json!({"a": {"$exists": "false"}}), "where.a.$exists"),
        (json!({"a": {"$ago": "1d"}}), "where.a.$ago"),
        (json!({"a": {"$lt": {"$ago": 30}}}), "where.a.$lt.$ago"),
        (
            json!({"a": {"$lt": {"$ago": "99999years"}}}),
            "where.a.$lt.$ago",
        ),
    ] {
        assert_eq!(
            filter(query.clone()).unwrap_err().field.unwrap(),
            field,
            "{query}"
        );
    }
}

#[test]
fn a_name_given_twice_is_refused() {
    let read = read_json::<Query>(br#"{"$or": [{"age": {"$gt": 1}, "age": {"$lt": 9}}]}"#);
    assert!(
        matches!(read, Err(JsonError::Refused(invalid)) if invalid.detail.contains("has `age` twice"))
    );
}

#[test]
fn a_condition_that_would_match_because_nobody_has_the_name_or_the_type_is_refused() {
    let in_use = [("zip".into(), [AttributeType::Text].into())].into();
    let refusal = |query| filter(query).unwrap().check_against(&in_use).unwrap_err();
    for misspelt in [
        json!({"zpi": {"$ne": "10115"}}),
        json!({"zpi": {"$nin": ["10115"]}}),
        json!({"zpi": {"$exists": false}}),
        json!({"$nor": [{"zpi": "10115"}]}),
    ] {
        let refusal = refusal(misspelt);
        assert_eq!(refusal.code, "unknown_attribute");
        assert!(refusal.detail.contains("`zip`"), "{}", refusal.detail);
    }
    assert_eq!(
        refusal(json!({"zip": {"$ne": 10115}})).code,
        "attribute_type"
    );
}

#[test]
fn a_name_or_a_type_that_nobody_has_is_a_warning() {
    let in_use = [("age".into(), [AttributeType::Number].into())].into();
    let codes = |query| {
        let warnings = filter(query).unwrap().check_against(&in_use).unwrap();
        Vec::from_iter(warnings.into_iter().map(|warning| warning.code))
    };
    assert_eq!(
        codes(json!({"Age": 3, "age": {"$in": [1, "2"]}})),
        ["unknown_attribute", "attribute_type"]
    );
    assert_eq!(
        codes(json!({"age": {"$lt": {"$ago": "1d"}}})),
        ["attribute_type"]
    );
    assert!(codes(json!({"age": {"$gte": 18}, "$topics": "news"})).is_empty());
}
