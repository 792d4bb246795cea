//! A message's texts as Jinja templates. They are compiled once, and rendered for each recipient.

mod jinja;

use std::collections::BTreeSet;
use std::convert::Infallible;

use minijinja::Environment;
use serde_json::Value;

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
                Ok(())
            })?;
        }
        let declared = declared.of_names(&names);
        Ok(Self {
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
    pub fn render(&self, mut texts: Texts, layers: &[Attributes]) -> Result<Texts, String> {
        let context = jinja::context(self.names.all(), self.values_in(layers));
        let mut fuel = 0;
        let mut bytes = 0;
        texts.visit(&mut |field, kind, text| {
            if has_tags(text) {
                let environment = if kind == TextKind::Url {
                    &self.urls
                } else {
                    &self.plain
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

#[cfg(test)]
mod tests;
