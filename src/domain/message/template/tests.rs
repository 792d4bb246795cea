use serde_json::{Value, json};

use super::*;
use crate::domain::{Attributes, Declarations, Message, Texts};

fn message(notification: Value) -> Message {
    Message {
        notification: serde_json::from_value(notification).unwrap(),
        ..Message::default()
    }
}

fn render(message: &Message, values: Value) -> Result<Value, String> {
    let rendered = Templates::compile(message, &Declarations::default())
        .unwrap()
        .render(
            Texts::of(message, None),
            &[Attributes(values.to_string())],
            &Surroundings::default(),
        );
    rendered.map(|texts| json!(texts))
}

fn title(template: &str, values: Value) -> Result<String, String> {
    let rendered = render(&message(json!({"title": template, "body": "b"})), values)?;
    Ok(rendered["notification"]["title"]
        .as_str()
        .unwrap()
        .to_owned())
}

fn refusal(template: &str) -> String {
    Templates::compile(
        &message(json!({"title": template})),
        &Declarations::default(),
    )
    .err()
    .expect(template)
    .detail
}

#[test]
fn a_call_of_a_filter_that_cannot_work_is_refused() {
    for call in [
        "truncate",
        "truncate(length=3)",
        "date",
        "plural(one='a')",
        "plural('a')",
    ] {
        let detail = refusal(&format!("{{{{ n | {call} }}}}"));
        assert!(detail.contains("write it as"), "{call}: {detail}");
    }
}

#[test]
fn a_value_is_printed_and_never_rendered() {
    let values = json!({"a": "{{ b }} <&>\"", "b": true, "order": {"items": [1.5, 2]}});
    let template = "{{ a }} {{ b }} {{ order.items | join('+') }}{{ ' more' if c }}\n";
    assert_eq!(
        title(template, values).unwrap(),
        "{{ b }} <&>\" true 1.5+2\n"
    );
}

#[test]
fn what_is_undefined_may_be_tested_but_not_printed() {
    assert_eq!(
        title(
            "{% if vip %}!{% endif %}{{ name | default('there') }}",
            json!({})
        )
        .unwrap(),
        "there"
    );
    assert_eq!(
        title("Hi {{ name }},", json!({})).unwrap_err(),
        "notification.title: `name` is undefined"
    );
    for template in [
        "{{ name | upper }}",
        "{{ 'Hi ' ~ name }}",
        "{{ o.x }}",
        "{{ o.gap }}",
        "{{ debug }}",
        "{{ range }}",
    ] {
        assert!(
            title(template, json!({"o": {"gap": null}})).is_err(),
            "{template}"
        );
    }
}

#[test]
fn a_value_is_found_wherever_it_is_named() {
    for template in [
        "{{ name[:3] }}",
        "{% set name = name | default('x') %}{{ name[0] }}na",
        "{% with name = name | default('x') %}{{ name[0] }}na{% endwith %}",
        "{% filter replace('x', name[0]) %}xna{% endfilter %}",
        "{{ 'Ana' if 2*n*1.5 == 9 and 'é' * 2 == 'éé' }}",
    ] {
        assert_eq!(
            title(template, json!({"name": "Anastasia", "n": 3})).unwrap(),
            "Ana",
            "{template}"
        );
    }
}

#[test]
fn nothing_that_is_missing_leaves_a_gap() {
    for template in [
        "{{ x[:3] }}",
        "{{ x | e }}",
        "{{ [x] }}",
        "{{ [x, 1] | join }}",
        "{{ l | map(attribute='x') | join }}",
    ] {
        assert!(
            title(template, json!({"l": [{"a": 1}]}))
                .unwrap_err()
                .contains("undefined"),
            "{template}"
        );
    }
}

#[test]
fn a_value_in_a_url_is_percent_encoded_unless_it_is_safe() {
    let url = |template: &str, value: &str| {
        let rendered = render(
            &message(json!({"title": "t", "url": template})),
            json!({"v": value}),
        );
        rendered.map(|rendered| rendered["notification"]["url"].as_str().unwrap().to_owned())
    };
    for template in [
        "/?q={{ v }}",
        "/?q={{ v | urlencode }}",
        "/?q={% set x %}{{ v }}{% endset %}{{ x }}",
    ] {
        assert_eq!(
            url(template, "a&b=/é #").unwrap(),
            "/?q=a%26b%3D%2F%C3%A9%20%23",
            "{template}"
        );
    }
    assert_eq!(
        url("{{ v | safe }}", "https://a.example/?b=c").unwrap(),
        "https://a.example/?b=c"
    );
    assert!(
        url("{{ v | safe }}", "javascript:alert(1)")
            .unwrap_err()
            .contains("script")
    );
}

#[test]
fn every_text_is_a_template_and_the_badge_becomes_a_number() {
    let notification = |text: &str, badge| {
        json!({
            "title": text, "body": text, "image": text, "icon": text, "url": text, "sound": text, "badge": badge,
            "thread": text, "ios_category": text, "android_channel": text,
            "actions": [{"id": text, "title": text, "url": text}],
        })
    };
    let data = |text: &str| json!({"{{ n }}": text, "deep": [{"text": text, "number": 1}]});
    let mut message = message(notification("{{ n }}", json!("{{ n }}")));
    message.data = data("{{ n }}").as_object().cloned();
    let expected = json!({"notification": notification("3", json!(3)), "data": data("3")});
    assert_eq!(render(&message, json!({"n": 3})).unwrap(), expected);
    for bad in [
        json!(-1),
        json!(1.5),
        json!("many"),
        json!(3_000_000_000_u32),
    ] {
        assert!(
            render(&message, json!({"n": bad}))
                .unwrap_err()
                .contains("badge")
        );
    }
}

#[test]
fn a_notification_that_comes_out_empty_fails() {
    assert!(
        render(&message(json!({"title": "{{ t }}"})), json!({"t": ""}))
            .unwrap_err()
            .contains("`title`")
    );
}

#[test]
fn time_and_memory_are_bounded() {
    let doubling = format!(
        "{{% set x = v %}}{}{{{{ x }}}}",
        "{% set x = x ~ x %}".repeat(60)
    );
    let nested_loops = "{% for a in range(999) %}{% for b in range(999) %}{% endfor %}{% endfor %}";
    for template in [
        &doubling,
        nested_loops,
        "{{ v * 99999999 }}",
        "{{ '%999999999s' | format(v) }}",
    ] {
        assert!(
            title(template, json!({"v": "text"}))
                .unwrap_err()
                .contains("fuel"),
            "{template}"
        );
    }
    for template in [
        "{{ 1 in [0] * 99999999 }}",
        "{{ [0] * 99999999 == [0] * 99999999 }}",
        "{{ 'x' * 99999999 }}",
    ] {
        assert!(
            title(template, json!({})).unwrap_err().contains("fuel"),
            "{template}"
        );
    }
    let mut many = message(json!({"title": "t"}));
    many.data = json!({"each": vec!["{% for a in range(999) %}{% endfor %}"; 99]})
        .as_object()
        .cloned();
    assert!(render(&many, json!({})).unwrap_err().contains("fuel"));
}

#[test]
fn no_depth_overflows_the_stack() {
    for (opening, closing) in [
        ("-", ""),
        ("not ", ""),
        ("(", ")"),
        ("[", "]"),
        ("", "+v"),
        ("", "|d"),
        ("", ".v"),
    ] {
        for depth in [70, 149, 249, 499, 20_000] {
            let template = format!(
                "{{{{ {}v{} }}}}",
                opening.repeat(depth),
                closing.repeat(depth)
            );
            let message = message(json!({"title": template}));
            let compiled = Templates::compile(&message, &Declarations::default());
            assert!(compiled.is_err() || depth < 500);
            compiled
                .map(|one| {
                    one.render(
                        Texts::of(&message, None),
                        &[Attributes(r#"{"v":1}"#.into())],
                        &Surroundings::default(),
                    )
                })
                .ok();
        }
    }
}

#[test]
fn an_error_quotes_no_value() {
    for template in [
        "{{ v | int }}",
        "{{ v + 1 }}",
        "{{ o[v] }}",
        "{{ o | attr(v) }}",
        "{{ [1] | map(v) | list }}",
    ] {
        let error = title(template, json!({"v": "secret", "o": {"a": 1}})).unwrap_err();
        assert!(!error.contains("secret"), "{error}");
    }
}

#[test]
fn what_could_never_be_rendered_is_refused_with_its_place() {
    assert!(
        refusal("Hi {{ name }").contains("`notification.title` cannot be read at character 12")
    );
    assert!(refusal("{{ name | uper }}").contains("filter `uper`"));
    assert!(refusal("{{ name.upper() }}").contains("method `upper`"));
    for reaching_out in [
        "{% include 'x' %}",
        "{% extends 'x' %}",
        "{% import 'x' as y %}",
        "{{ debug() }}",
    ] {
        refusal(reaching_out);
    }
}

#[test]
fn truncating_never_splits_a_character_as_readers_see_it() {
    let cut = |text: &str| title("{{ text | truncate(3) }}", json!({"text": text})).unwrap();
    assert_eq!(cut("abc"), "abc");
    assert_eq!(cut("abcd"), "ab…");
    assert_eq!(cut("a bcd"), "a…");
    assert_eq!(cut("👨‍👩‍👧🇩🇪e\u{301}x"), "👨‍👩‍👧🇩🇪…");
    assert!(title("{{ missing | truncate(3) }}", json!({})).is_err());
}

#[test]
fn numbers_are_rounded_as_people_do_and_spelled_in_the_language() {
    let cases = [
        ("number(2)", json!(1234.5), "1,234.50"),
        ("number(2)", json!(1.005), "1.01"),
        ("number(0)", json!(-0.2), "0"),
        ("number", json!("0012.50"), "12.5"),
        ("number(2, locale='de')", json!(1234.5), "1.234,50"),
        ("plural(one='# like', other='# likes')", json!(1), "1 like"),
        (
            "plural(one='# like', other='# likes')",
            json!(1000),
            "1,000 likes",
        ),
        (
            "plural(zero='none', one='#', other='#s', locale='fr')",
            json!(0),
            "none",
        ),
        (
            "plural(one='a', few='b', many='c', other='d', locale='pl')",
            json!(22),
            "b",
        ),
    ];
    for (filter, value, expected) in cases {
        let template = format!("{{{{ n | {filter} }}}}");
        assert_eq!(
            title(&template, json!({"n": value})).unwrap(),
            expected,
            "{filter}"
        );
    }
    assert!(title("{{ n | number }}", json!({"n": "1e30000"})).is_err());
    assert!(title("{{ n | number }}", json!({"n": "many"})).is_err());
    assert!(title("{{ 1 | plural(on='a', other='b') }}", json!({})).is_err());
}

#[test]
fn only_a_translated_text_follows_the_translations_language() {
    let base = message(json!({"title": "{{ n | number }} km", "body": "{{ n | number }} m"}));
    let german = json!({"de": {"title": "{{ n | number }} Kilometer"}});
    let message = base
        .finish(serde_json::from_value(german).unwrap())
        .unwrap();
    let surroundings = Surroundings {
        language: Some("de"),
        ..Surroundings::default()
    };
    let templates = Templates::compile(&message, &Declarations::default()).unwrap();
    let values = [Attributes(r#"{"n":1.5}"#.into())];
    let rendered = templates.render(Texts::of(&message, Some("de")), &values, &surroundings);
    let expected = json!({"title": "1,5 Kilometer", "body": "1.5 m"});
    assert_eq!(json!(rendered.unwrap().notification), expected);
}

#[test]
fn a_moment_is_shown_in_the_recipients_zone_and_a_day_stays_that_day() {
    let message = message(json!({"title": "{{ at | date('%d.%m. %H:%M') }}"}));
    let templates = Templates::compile(&message, &Declarations::default()).unwrap();
    let surroundings = Surroundings {
        zone: Some("America/New_York"),
        ..Surroundings::default()
    };
    let shown = |at: Value| {
        let values = [Attributes(json!({"at": at}).to_string())];
        let rendered = templates.render(Texts::of(&message, None), &values, &surroundings);
        rendered.unwrap().notification.unwrap().title.unwrap()
    };
    assert_eq!(shown(json!("2027-01-01T02:00:00Z")), "31.12. 21:00");
    assert_eq!(shown(json!(1_798_768_800)), "31.12. 21:00");
    assert_eq!(shown(json!(1_798_768_800_000_i64)), "31.12. 21:00");
    assert!(shown(json!("2027-01-01")).starts_with("01.01."));
}

#[test]
fn a_misspelt_filter_is_refused_with_the_nearest_name() {
    assert!(refusal("{{ n | plurall(other='a') }}").contains("the nearest name is `plural`"));
}
