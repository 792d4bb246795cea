//! The templates that were compiled last. Sends that use one stored template differ only in their
//! variables, and compiling it for each would be most of their cost.

use std::collections::{BTreeSet, VecDeque};
use std::convert::Infallible;
use std::sync::Arc;

use parking_lot::Mutex;

use super::compiled::{Templates, has_tags, translated_texts};
use crate::domain::{Declarations, Invalid, Message, TextKind, Texts};

const MOST_KEPT: usize = 32;
/// Templates with more text than this are not kept, since compiled they take far more memory.
const MOST_BYTES_EACH: usize = 16 << 10;

static RECENT: Mutex<VecDeque<(Source, Arc<Templates>)>> = Mutex::new(VecDeque::new());

/// All that compiled templates depend on. A text without tags is no part of it.
#[derive(PartialEq)]
struct Source {
    texts: BTreeSet<(TextKind, String)>,
    translated: BTreeSet<String>,
    declared: Declarations,
}

impl Source {
    fn of(message: &Message, declared: &Declarations) -> Self {
        let mut texts = BTreeSet::new();
        for locale in message.every_locale() {
            let Ok(()) = Texts::of(message, locale).visit(&mut |_, kind, text| {
                if has_tags(text) {
                    texts.insert((kind, std::mem::take(text)));
                }
                Ok::<_, Infallible>(())
            });
        }
        Self {
            texts,
            translated: translated_texts(message),
            declared: declared.clone(),
        }
    }

    fn find(&self) -> Option<Arc<Templates>> {
        let recent = RECENT.lock();
        let (_, templates) = recent.iter().find(|(source, _)| source == self)?;
        Some(templates.clone())
    }

    fn keep(self, templates: Arc<Templates>) {
        let bytes: usize = self.texts.iter().map(|(_, text)| text.len()).sum();
        if bytes <= MOST_BYTES_EACH {
            let mut recent = RECENT.lock();
            recent.push_front((self, templates));
            recent.truncate(MOST_KEPT);
        }
    }
}

impl Templates {
    /// Returns the message's templates if they have been compiled recently.
    pub fn recent(message: &Message, declared: &Declarations) -> Option<Arc<Self>> {
        Source::of(message, declared).find()
    }

    /// Returns the message's templates, and compiles them only if they are not among the recent.
    pub fn of(message: &Message, declared: &Declarations) -> Result<Arc<Self>, Invalid> {
        let source = Source::of(message, declared);
        if let Some(templates) = source.find() {
            return Ok(templates);
        }
        let templates = Arc::new(Self::compile(message, declared)?);
        source.keep(templates.clone());
        Ok(templates)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn source(data: Value, translation: &str) -> Source {
        let mut message = Message {
            notification: serde_json::from_value(json!({"title": "{{ n | number }}"})).unwrap(),
            data: serde_json::from_value(data).unwrap(),
            ..Message::default()
        };
        let locales = serde_json::from_value(json!({"de": {translation: "{{ n | number }}"}}));
        message = message.finish(locales.unwrap()).unwrap();
        Source::of(&message, &Declarations::default())
    }

    #[test]
    fn only_texts_with_tags_and_their_kinds_tell_templates_apart() {
        let first = source(json!({"order": "1"}), "body");
        assert!(first == source(json!({"order": "2"}), "body"));
        assert!(first != source(json!({"order": "{{ id }}"}), "body"));
        assert!(first != source(json!({"order": "1"}), "url"));
    }
}
