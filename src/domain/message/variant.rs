//! Several versions of one message, of which each person gets one.

use std::collections::{BTreeMap, BTreeSet};

use aws_lc_rs::digest;
use serde::{Deserialize, Serialize};
use serde_json::json;
use utoipa::ToSchema;

use super::content::{Message, check_locale_count};
use super::locale::{best_match, fold};
use super::notification::Notification;
use crate::domain::{BroadcastId, Invalid, Name, Person, Warning, excerpt, json_length};

const MAX_VARIANTS: usize = 8;
const MAX_WEIGHT: f64 = 1e6;
const MAX_BYTES: usize = 2 << 20;

/// Where a provider's own members can set a `title` or a `body`.
const FIXED_TEXTS: [&str; 6] = [
    "fcm.notification",
    "fcm.android.notification",
    "fcm.webpush.notification",
    "fcm.apns.payload.aps.alert",
    "apns.payload.aps.alert",
    "webpush.notification",
];

type Locales = BTreeMap<String, Notification>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(as = Variant)]
pub struct VariantInput {
    pub name: Name,
    /// Its share of the audience, against the other variants' weights; 1 by default.
    weight: Option<f64>,
    /// Merged over the broadcast's.
    pub notification: Option<Notification>,
    /// Each is merged over the broadcast's for that language.
    locales: Option<Locales>,
}

/// A variant as it was given, and the message that it makes. Its serialised form is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Variant {
    pub given: VariantInput,
    pub message: Message,
}

/// Merges a variant's translations over the broadcast's. Each side gives what it would give a
/// reader of the tag, so that `de` on one side goes with `de-AT` on the other.
pub fn merge_locales(own: &Locales, base: &Locales) -> Result<Locales, Invalid> {
    let sides = [base, own]
        .map(|side| BTreeMap::from_iter(side.iter().map(|(tag, texts)| (fold(tag), texts))));
    let [_, own_folded] = &sides;
    let only_in_base = base
        .keys()
        .filter(|tag| !own_folded.contains_key(&fold(tag)));
    let tags: Vec<_> = own.keys().chain(only_in_base).collect();
    check_locale_count(tags.len())?;
    let merged = |tag: &str| {
        let serving = sides
            .iter()
            .filter_map(|side| side.get(best_match(tag, side.keys().map(String::as_str))?));
        serving.fold(Notification::default(), |under, texts| texts.over(&under))
    };
    Ok(tags
        .into_iter()
        .map(|tag| (tag.clone(), merged(tag)))
        .collect())
}

impl VariantInput {
    /// Merges this variant over `base`, which is not yet translated into `base_locales`.
    fn over(mut self, base: &Message, base_locales: &Locales) -> Result<Variant, Invalid> {
        let weight = *self.weight.get_or_insert(1.0);
        let is_in_range = weight > 0.0 && weight <= MAX_WEIGHT;
        if !is_in_range {
            let detail = "a `weight` is above 0 and at most 1000000, such as 1 and 3 for a quarter \
                          and three quarters";
            return Err(Invalid::new("invalid_variants", "weight", detail));
        }
        let own = self
            .notification
            .as_ref()
            .map(|own| own.over(&base.notification.clone().unwrap_or_default()));
        let message = Message {
            notification: own.or(base.notification.clone()),
            ..base.clone()
        };
        if message.is_for_browsers_only() {
            let detail = "a variant needs a `notification`, its own or the broadcast's";
            return Err(Invalid::new("empty_message", "notification", detail));
        }
        let locales = merge_locales(
            self.locales.as_ref().unwrap_or(&Locales::new()),
            base_locales,
        )?;
        Ok(Variant {
            message: Message {
                given_locales: Locales::new(),
                ..message.finish(locales)?
            },
            given: self,
        })
    }

    /// Adds the variant's index to an error's path, unless the faulty part came from the broadcast.
    pub fn blame(&self, index: usize, invalid: Invalid) -> Invalid {
        let path: Vec<&str> = match &invalid.field {
            Some(field) => field.split(['.', '[']).take(3).collect(),
            None => Vec::new(),
        };
        let own = json!(self);
        let is_own = match path[..] {
            [] | ["weight"] | ["notification"] => true,
            ["notification", member, ..] => !own["notification"][member].is_null(),
            ["locales"] => self.locales.is_some(),
            ["locales", tag, ref member @ ..] => {
                self.locales.iter().flatten().any(|(own, texts)| {
                    fold(own) == fold(tag)
                        && member.iter().all(|member| !json!(texts)[member].is_null())
                })
            }
            _ => false,
        };
        if !is_own {
            return invalid;
        }
        let detail = format!(
            "in the variant `{}`, {}",
            excerpt(&self.name.0),
            invalid.detail
        );
        Invalid { detail, ..invalid }.within(&format!("variants[{index}]"))
    }
}

impl Variant {
    pub fn check_all(
        given: Vec<VariantInput>,
        base: &Message,
        locales: &Locales,
    ) -> Result<Vec<Self>, Invalid> {
        let refuse =
            |field: &str, detail: String| Err(Invalid::new("invalid_variants", field, detail));
        if !(2..=MAX_VARIANTS).contains(&given.len()) {
            return refuse(
                "variants",
                format!(
                    "`variants` lists {}; give 2 to {MAX_VARIANTS}, or leave it out",
                    given.len()
                ),
            );
        }
        let distinct_tags: BTreeSet<_> = locales.keys().map(|tag| fold(tag)).collect();
        if distinct_tags.len() < locales.len() {
            let detail = "a tag is given twice; letter case and `_` make no difference";
            return Err(Invalid::new("invalid_locales", "locales", detail));
        }
        let mut variants = Vec::<Self>::new();
        let mut bytes = 0;
        for (index, input) in given.into_iter().enumerate() {
            if variants
                .iter()
                .any(|earlier| earlier.given.name == input.name)
            {
                let detail = format!(
                    "two variants are named `{}`; give each its own name",
                    excerpt(&input.name.0)
                );
                return refuse(&format!("variants[{index}].name"), detail);
            }
            let variant = input
                .clone()
                .over(base, locales)
                .map_err(|invalid| input.blame(index, invalid))?;
            bytes += json_length(&variant);
            if bytes > MAX_BYTES {
                return refuse(
                    "variants",
                    "with their locales, the variants are over 2 MiB; give fewer".into(),
                );
            }
            variants.push(variant);
        }
        Ok(variants)
    }

    /// Warns if some readers would see the same text in every variant. That is easy to overlook:
    /// the broadcast's translation overrides a variant's untranslated text.
    pub fn warn_if_alike(variants: &[Self]) -> Option<Warning> {
        let (first, others) = variants.split_first()?;
        let is_alike = |locale: &Option<&str>| {
            others.iter().all(|other| {
                other.message.notification_in(*locale) == first.message.notification_in(*locale)
            })
        };
        if first.message.webpush_payload.is_some() {
            let detail = "`webpush.payload` replaces all that a browser receives, so browsers see \
                          no variant";
            return Some(Warning::new("variants_alike", "webpush.payload", detail));
        }
        for member in ["title", "body"] {
            let text = |variant: &Self| json!(variant.message.notification)[member].take();
            let mut places = FIXED_TEXTS.iter().map(|place| format!("{place}.{member}"));
            if others.iter().any(|other| text(other) != text(first))
                && let Some(field) = places.find(|field| first.message.overrides(field))
            {
                let detail =
                    format!("`{field}` replaces each variant's {member} there; leave it out");
                return Some(Warning::new("variants_alike", field, detail));
            }
        }
        let detail = match first.message.every_locale().find(is_alike)? {
            Some(tag) => format!(
                "in `{}`, all variants say the same; give each its own `locales`",
                excerpt(tag)
            ),
            None => "all variants have the same `notification`; give each its own".into(),
        };
        Some(Warning::new("variants_alike", "variants", detail))
    }

    /// The index of the person's variant. Nothing but its arguments decides it, and no release may
    /// change how.
    pub fn choose(variants: &[Self], broadcast: BroadcastId, Person(person): &Person) -> u8 {
        let seed = [&broadcast.as_u128().to_be_bytes(), person.as_bytes()].concat();
        let hash = digest::digest(&digest::SHA256, &seed);
        let first_bytes: [u8; 4] = std::array::from_fn(|index| hash.as_ref()[index]);
        let share = f64::from(u32::from_be_bytes(first_bytes)) / 2_f64.powi(32);
        let weights = variants
            .iter()
            .map(|variant| variant.given.weight.unwrap_or(1.0));
        let mut left = share * weights.clone().sum::<f64>();
        let passed = weights.take(variants.len() - 1).take_while(|weight| {
            left -= weight;
            left >= 0.0
        });
        passed.count() as u8
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::domain::{
        Broadcast, BroadcastId, BroadcastInput, Invalid, Name, Person, Time, read_json,
    };

    fn check(mut input: Value) -> Result<Broadcast, Invalid> {
        input["audience"] = json!({"all": true});
        let input: BroadcastInput = read_json(input.to_string().as_bytes()).unwrap();
        input.check_alone(Time(0)).map(|checked| checked.broadcast)
    }

    fn titled(name: &str, weight: f64) -> Value {
        json!({"name": name, "weight": weight, "notification": {"title": name}})
    }

    #[test]
    fn people_split_by_weight_and_afresh_for_each_broadcast() {
        let mut broadcast =
            check(json!({"variants": [titled("a", 1.0), titled("b", 2.5), titled("c", 0.5)]}))
                .unwrap();
        let mut choices = |time| {
            broadcast.id = BroadcastId::least_at(Time(time));
            let choose = |user: u32| {
                broadcast
                    .variant_for(|| Person::user(&Name(user.to_string())))
                    .unwrap()
            };
            Vec::from_iter((0..20_000).map(choose))
        };
        let first = choices(1);
        let second = choices(2);
        for (variant, expected) in [(0, 5000), (1, 12_500), (2, 2500)] {
            assert!(
                first
                    .iter()
                    .filter(|chosen| **chosen == variant)
                    .count()
                    .abs_diff(expected)
                    < 250
            );
        }
        let twice_a = first
            .iter()
            .zip(&second)
            .filter(|pair| *pair == (&0, &0))
            .count();
        assert!(twice_a.abs_diff(1250) < 150, "{twice_a}");
        assert_eq!(
            first[..12],
            [1, 1, 1, 1, 1, 0, 1, 1, 1, 0, 2, 0],
            "a broadcast under way must keep its choices through an upgrade"
        );
    }

    #[test]
    fn a_variant_is_merged_over_the_message_language_by_language() {
        let spec = check(json!({
            "notification": {"body": "Body"},
            "locales": {"de_DE": {"body": "Text"}, "fr": {"title": "Titre"}},
            "variants": [{"name": "a", "notification": {"title": "A"}, "locales": {"de-de": {"title": "Ä"}}}, titled("b", 1.0)],
        }))
        .unwrap()
        .spec;
        let texts = |variant, locale| json!(spec.message_of(Some(variant)).notification_in(locale));
        assert_eq!(texts(0, None), json!({"title": "A", "body": "Body"}));
        assert_eq!(
            texts(0, Some("de-de")),
            json!({"title": "Ä", "body": "Text"})
        );
        assert_eq!(
            texts(1, Some("de-de")),
            json!({"title": "b", "body": "Text"})
        );
        assert!(
            spec.warnings[0]
                .detail
                .starts_with("in `fr`, all variants say the same"),
            "{:?}",
            spec.warnings
        );
    }

    #[test]
    fn a_language_on_one_side_goes_with_its_region_on_the_other() {
        for (of_broadcast, of_variant) in [("de-AT", "de"), ("de", "de-AT")] {
            let own = json!({"name": "a", "notification": {"title": "A"}, "locales": {of_variant: {"title": "Titel"}}});
            let input = json!({"locales": {of_broadcast: {"body": "Text"}}, "variants": [own, titled("b", 1.0)]});
            let spec = check(input).unwrap().spec;
            let texts = spec.message_of(Some(0)).notification_in(Some("de-at"));
            assert_eq!(json!(texts), json!({"title": "Titel", "body": "Text"}));
        }
    }

    #[test]
    fn a_providers_own_members_cannot_undo_variants_or_receipts_in_silence() {
        let with = |fcm: Value| {
            check(
                json!({"track": true, "fcm": fcm, "variants": [titled("a", 1.0), titled("b", 1.0)]}),
            )
        };
        let warnings = |fcm| with(fcm).unwrap().spec.warnings.clone();
        assert_eq!(
            json!(warnings(json!({"notification": {"title": "x"}})))[0]["field"],
            "fcm.notification.title"
        );
        assert_eq!(warnings(json!({"notification": {"body": "x"}})), []);
        let refused = with(json!({"android": {"data": {"receipt": "mine"}}})).unwrap_err();
        assert_eq!(refused.field.as_deref(), Some("fcm.android.data.receipt"));
    }

    #[test]
    fn a_bad_variant_is_named() {
        let with =
            |second: Value| json!({"template": true, "variants": [titled("a", 1.0), second]});
        for (input, field) in [
            (json!({"variants": [titled("a", 1.0)]}), "variants"),
            (json!({"variants": vec![titled("a", 1.0); 9]}), "variants"),
            (with(titled("a", 1.0)), "variants[1].name"),
            (with(titled("b", 0.0)), "variants[1].weight"),
            (with(json!({"name": "b"})), "variants[1].notification"),
            (
                with(titled("{{ open", 1.0)),
                "variants[1].notification.title",
            ),
            (
                json!({"template": true, "notification": {"body": "{{ x"}, "variants": [titled("a", 1.0), titled("b", 1.0)]}),
                "notification.body",
            ),
            (
                json!({"ttl": 9_999_999, "variants": [titled("a", 1.0), titled("b", 1.0)]}),
                "ttl",
            ),
        ] {
            assert_eq!(check(input).unwrap_err().field.as_deref(), Some(field));
        }
    }
}
