//! A message's templates are compiled once, and rendered for each recipient.

use std::collections::BTreeSet;
use std::convert::Infallible;

use minijinja::Environment;
use serde_json::Value;

use super::{filters, jinja};
use crate::domain::{
    AttributeNames, Attributes, Badge, Declarations, Invalid, Message, TextKind, Texts,
};

/// This limits rendered text. No provider accepts even a third of it.
const MAX_RENDERED_BYTES: usize = 16 << 10;

pub struct Templates {
    /// In both environments, a template's name is its text.
    plain: Environment<'static>,
    urls: Environment<'static>,
    names: AttributeNames,
    /// Those of `names` that a template does not set itself.
    inputs: BTreeSet<String>,
    declared: Declarations,
    /// Those of `LOCAL_FILTERS` that a template applies.
    local_filters: BTreeSet<&'static str>,
    /// The templates that are given in `locales`. A translation may leave others as they are.
    translated: BTreeSet<String>,
}

/// What a template may depend on, beside its recipient's values.
#[derive(Default)]
pub struct Surroundings<'a> {
    /// The key in `locales` of the recipient's translation.
    pub language: Option<&'a str>,
    pub zone: Option<&'a str>,
    pub digest_count: Option<u32>,
}

pub(super) fn translated_texts(message: &Message) -> BTreeSet<String> {
    let mut translated = BTreeSet::new();
    for notification in message.given_locales.values() {
        let mut texts = Texts {
            notification: Some(notification.clone()),
            data: None,
        };
        let Ok(()) = texts.visit(&mut |_, _, text| {
            if has_tags(text) {
                translated.insert(std::mem::take(text));
            }
            Ok::<_, Infallible>(())
        });
    }
    translated
}

/// Where a text's first tag opens.
fn first_tag(text: &str) -> Option<usize> {
    text.as_bytes()
        .windows(2)
        .position(|pair| matches!(pair, b"{{" | b"{%" | b"{#"))
}

pub fn has_tags(text: &str) -> bool {
    first_tag(text).is_some()
}

impl Templates {
    pub fn compile(message: &Message, declared: &Declarations) -> Result<Self, Invalid> {
        Self::compile_for(message, declared, message.every_locale())
    }

    /// Compiles only the texts of these keys in `locales`. `None` stands for the untranslated
    /// texts.
    pub fn compile_for<'a>(
        message: &Message,
        declared: &Declarations,
        locales: impl IntoIterator<Item = Option<&'a str>>,
    ) -> Result<Self, Invalid> {
        let mut plain = jinja::environment(TextKind::Plain);
        let mut urls = jinja::environment(TextKind::Url);
        let mut names = Vec::new();
        let mut inputs = BTreeSet::new();
        let mut local_filters = BTreeSet::new();
        for locale in locales {
            Texts::of(message, locale).visit(&mut |field, kind, text| {
                let environment = if kind == TextKind::Url {
                    &mut urls
                } else {
                    &mut plain
                };
                if !has_tags(text) || environment.get_template(text).is_ok() {
                    return Ok(());
                }
                let read = jinja::add(environment, text).map_err(|fault| {
                    let field = match locale {
                        Some(tag) => field.to_string().replacen(
                            "notification",
                            &format!("locales.{tag:.100}"),
                            1,
                        ),
                        None => field.to_string(),
                    };
                    Invalid::new(
                        "invalid_template",
                        &field,
                        format!("the template in `{field}` {fault}"),
                    )
                });
                names.extend(read?);
                inputs.extend(jinja::inputs(environment, text));
                let is_applied = |filter: &&str| jinja::applies(environment, text, filter);
                local_filters.extend(filters::LOCAL_FILTERS.into_iter().filter(is_applied));
                Ok(())
            })?;
        }
        let declared = declared.of_names(&names);
        let translated = if local_filters.is_empty() {
            BTreeSet::new()
        } else {
            translated_texts(message)
        };
        Ok(Self {
            local_filters,
            translated,
            plain,
            urls,
            names: AttributeNames::new(names),
            inputs,
            declared,
        })
    }

    pub fn names(&self) -> &[String] {
        self.names.all()
    }

    pub fn prints_dates(&self) -> bool {
        self.local_filters.contains("date")
    }

    pub fn inputs(&self) -> &BTreeSet<String> {
        &self.inputs
    }

    /// Returns the values that the templates read. An attribute that is blank, or not of its
    /// declared type, counts as missing. A variable is used as it was given.
    fn values_in(&self, layers: &[Attributes]) -> Vec<Option<Value>> {
        let Some((variables, attributes)) = layers.split_last() else {
            return self.names.pick([]);
        };
        let mut values = self.names.pick([variables]);
        let is_blank = |value: &Value| value.as_str().is_some_and(|text| text.trim().is_empty());
        for layer in attributes.iter().rev().filter(|layer| !layer.is_empty()) {
            let stored_values = self.names.pick([layer]);
            let pairs = values.iter_mut().zip(stored_values);
            for ((value, stored), name) in pairs.zip(self.names.all()) {
                if value.is_none() {
                    let stored = stored.filter(|stored| !is_blank(stored));
                    *value = stored.and_then(|stored| self.declared.read_value(name, stored));
                }
            }
        }
        values
    }

    /// Renders the texts for one recipient. `layers` hold its attributes and then its variables,
    /// and a later layer overrides an earlier one. An error quotes no value, since errors are
    /// stored where erasure does not look.
    pub fn render(
        &self,
        mut texts: Texts,
        layers: &[Attributes],
        surroundings: &Surroundings,
    ) -> Result<Texts, String> {
        let values = self.values_in(layers);
        let context_in = |language: Option<&str>| {
            let zone = surroundings.zone.filter(|_| self.prints_dates());
            let digest_count = surroundings.digest_count.unwrap_or(1);
            let own = [
                (filters::LANGUAGE, language.map(Into::into)),
                (filters::ZONE, zone.map(Into::into)),
                (jinja::DIGEST_COUNT, Some(digest_count.into())),
            ];
            jinja::context(self.names.all(), &values, own)
        };
        let usual_context = context_in(None);
        let mut fuel = 0;
        let mut bytes = 0;
        texts.visit(&mut |field, kind, text| {
            if has_tags(text) {
                let environment = if kind == TextKind::Url {
                    &self.urls
                } else {
                    &self.plain
                };
                let context = if self.translated.contains(text) {
                    context_in(surroundings.language)
                } else {
                    usual_context.clone()
                };
                *text = jinja::render(environment, text, &context, &mut fuel)
                    .map_err(|why| format!("{field}: {why}"))?;
                if kind == TextKind::Url {
                    *text = jinja::finish_url(text);
                }
                bytes += text.len();
            }
            if bytes > MAX_RENDERED_BYTES {
                Err(format!("{field}: the result is far too long"))
            } else {
                Ok(())
            }
        })?;
        if let Some(shown) = &mut texts.notification {
            if let Some(Badge::Template(text)) = &shown.badge {
                let number = text.trim().trim_end_matches(".0").parse();
                let number = number.map_err(
                    |_| "notification.badge: the result is not a whole number, 0 or more",
                )?;
                shown.badge = Some(Badge::Number(number));
            }
            shown.check().map_err(|invalid| invalid.detail)?;
        }
        Ok(texts)
    }

    /// What every recipient gets for certain: each text up to its first tag.
    pub fn fixed_part(mut texts: Texts) -> Texts {
        let Ok(()) = texts.visit(&mut |_, _, text| {
            text.truncate(first_tag(text).unwrap_or(text.len()));
            Ok::<_, Infallible>(())
        });
        if let Some(shown) = &mut texts.notification {
            shown.url.take_if(|url| url.is_empty());
        }
        texts
    }
}
