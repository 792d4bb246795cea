//! Renders one recipient's own message from a broadcast's templates. If that fails, the error
//! becomes the cause of that recipient's failure.

use std::collections::HashMap;

use super::channels::descriptor;
use super::draft::{Content, Draft, Rendered};
use super::stencil::{Shape, Stencil};
use crate::domain::{Attributes, Channel, Spec, Surroundings, Templates, Texts};

/// What one recipient's message is rendered from.
#[derive(Default)]
pub struct Reader<'a> {
    pub locale: Option<String>,
    pub timezone: Option<&'a str>,
    /// Later layers override earlier ones.
    pub values: &'a [Attributes],
}

/// Renders messages for many recipients on one channel, and caches what they have in common.
pub struct Personaliser<'a> {
    content: Content<'a>,
    spec: &'a Spec,
    templates: &'a Templates,
    channel: Channel,
    /// The key in `locales` for each device's locale.
    translations: HashMap<String, Option<&'a str>>,
    stencils: HashMap<(Option<&'a str>, Shape), Option<Stencil>>,
}

fn draft(content: Content, channel: Channel, texts: &Texts) -> Result<Draft, String> {
    let draft =
        (descriptor(channel).draft)(&content.saying(texts)).map_err(|invalid| invalid.detail)?;
    if (draft.size)(&draft.payload) > draft.limit {
        return Err(format!(
            "the result is too large for {}, which takes at most {} bytes",
            channel.name(),
            draft.limit
        ));
    }
    Ok(draft)
}

impl<'a> Personaliser<'a> {
    pub fn new(
        content: Content<'a>,
        spec: &'a Spec,
        templates: &'a Templates,
        channel: Channel,
    ) -> Self {
        Self {
            spec,
            content,
            templates,
            channel,
            translations: HashMap::new(),
            stencils: HashMap::new(),
        }
    }

    fn texts(&mut self, reader: Reader) -> Result<(Option<&'a str>, Texts), String> {
        let message = self.content.message;
        let translation = reader
            .locale
            .filter(|_| !message.locales.is_empty())
            .and_then(|locale| {
                *self
                    .translations
                    .entry(locale)
                    .or_insert_with_key(|locale| message.locale_for(locale))
            });
        let default_zone = self.spec.schedule.default_timezone.as_deref();
        let surroundings = Surroundings {
            language: translation,
            zone: reader.timezone.or(default_zone),
            digest_count: self.spec.digest_count(),
        };
        let texts = Texts::of(message, translation);
        let rendered = self.templates.render(texts, reader.values, &surroundings)?;
        Ok((translation, rendered))
    }

    /// The texts that `render` would send.
    pub fn preview(&mut self, reader: Reader) -> Result<Texts, String> {
        let (_, texts) = self.texts(reader)?;
        draft(self.content, self.channel, &texts).map(|_| texts)
    }

    /// Renders one recipient's message.
    pub fn render(&mut self, reader: Reader) -> Result<Rendered, String> {
        let (translation, mut texts) = self.texts(reader)?;
        let content = self.content;
        let channel = self.channel;
        let new_stencil =
            || Stencil::new(texts.clone(), |marked| draft(content, channel, marked).ok());
        let stencil = self
            .stencils
            .entry((translation, Shape::of(&texts)))
            .or_insert_with(new_stencil);
        match stencil
            .as_ref()
            .and_then(|stencil| stencil.fill(&mut texts))
        {
            Some(rendered) => Ok(rendered),
            None => draft(content, channel, &texts).map(|draft| draft.render()),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use serde_json::json;
    use strum::VariantArray;

    use super::*;
    use crate::domain::{BroadcastInput, Time};

    proptest! {
        #![proptest_config(ProptestConfig { cases: 40, ..crate::flow::seeded() })]

        #[test]
        fn a_filled_stencil_is_the_draft_byte_for_byte(
            recipients in prop::collection::vec(("(HTTPS://|https://)?[a\"\\\\\né<{}]{0,6}", 0..2_u32, 0..1500_usize), 1..8),
        ) {
            let input = json!({
                "audience": {"all": true}, "template": true, "track": true, "fcm": {"data": {"fixed": "https://"}},
                "notification": {
                    "title": "Hi {{ v }}", "body": "{{ long }}", "url": "{{ v | safe }}", "image": "{{ v | safe }}",
                    "badge": "{{ n }}", "actions": [{"id": "a", "title": "b{{ v }}", "url": "https://a.example/{{ v }}"}],
                },
                "data": {"flat": "{{ v }}", "nested": {"list": ["{{ v }}", 1]}},
            });
            let input: BroadcastInput = serde_json::from_str(&input.to_string()).unwrap();
            let broadcast = input.check_alone(Time(0)).unwrap().broadcast;
            let templates = Templates::compile(&broadcast.spec.message, &Default::default()).unwrap();
            let content = Content::new(&broadcast, &broadcast.spec.message, None, Time(0), Duration::ZERO);
            for &channel in Channel::VARIANTS {
                let mut personaliser = Personaliser::new(content, &broadcast.spec, &templates, channel);
                for (text, badge, length) in &recipients {
                    let long = "\"".repeat(length * (length % 3));
                    let values = [Attributes(json!({"v": text, "n": badge, "long": long}).to_string())];
                    let reader = || Reader { values: &values, ..Reader::default() };
                    let drafted = draft(content, channel, &personaliser.texts(reader()).unwrap().1);
                    let on_the_wire = |Rendered { headers, payload }| (headers, payload);
                    prop_assert_eq!(
                        personaliser.render(reader()).map(on_the_wire),
                        drafted.map(|draft| on_the_wire(draft.render()))
                    );
                }
                prop_assert!(personaliser.stencils.values().all(Option::is_some), "{channel:?} made no stencil");
            }
        }
    }
}
