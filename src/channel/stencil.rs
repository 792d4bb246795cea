//! A stencil is a provider's message with gaps for its texts. Drafting the message anew for each
//! recipient would take a third of the call's work.

use std::convert::Infallible;
use std::ops::Range;
use std::sync::Arc;

use super::draft::{Draft, HTTPS, Rendered, is_https};
use crate::domain::{TextKind, Texts};

const USUAL_TEXT_BYTES: usize = 512;

/// The things that a template can change and that affect a draft's structure. Texts of the same
/// shape share a stencil.
#[derive(PartialEq, Eq, Hash)]
pub struct Shape {
    badge: Option<u32>,
    has_https_url: bool,
}

impl Shape {
    pub fn of(Texts { notification, .. }: &Texts) -> Self {
        let badge = notification.as_ref().and_then(|shown| shown.badge_number());
        Self {
            badge,
            has_https_url: notification
                .as_ref()
                .and_then(|shown| shown.url.as_deref())
                .is_some_and(is_https),
        }
    }
}

struct Gap {
    /// The fixed text between the previous gap and this one.
    after: String,
    /// Which of the texts goes here.
    text: usize,
    /// The gap is inside JSON that is itself sent as a string, as FCM's nested data is.
    is_escaped_twice: bool,
}

pub struct Stencil {
    headers: Arc<http::HeaderMap>,
    gaps: Vec<Gap>,
    end: String,
    /// The message is sure to fit the provider's limit if the gaps take no more bytes than this.
    room: usize,
}

/// Appends `text` as a JSON string, and returns its range in `json` without the quotes.
fn escape_into(json: &mut Vec<u8>, text: &str) -> Range<usize> {
    let start = json.len();
    serde_json::to_writer(&mut *json, text).ok();
    start + 1..json.len() - 1
}

impl Stencil {
    /// Drafts `texts` with a mark in the place of each, and finds the marks again.
    pub fn new(mut texts: Texts, draft: impl FnOnce(&Texts) -> Option<Draft>) -> Option<Self> {
        let mark = format!("<{:016x}", fastrand::u64(..));
        let mut count = 0;
        let Ok(()) = texts.visit(&mut |_, kind, text| {
            let scheme = if kind == TextKind::Url && is_https(text) {
                HTTPS
            } else {
                ""
            };
            // The backslashes that the quote gets will show how often the text is escaped.
            *text = format!("{scheme}{mark}{count}\"");
            count += 1;
            Ok::<_, Infallible>(())
        });
        let draft = draft(&texts)?;
        // A large Web Push message changes its structure in order to fit, so only a small draft
        // becomes a stencil.
        let size = Some((draft.size)(&draft.payload)).filter(|size| *size < draft.limit / 3)?;
        let Rendered { headers, payload } = draft.render();

        let mut pieces = payload.split(&mark);
        let mut gaps = Vec::new();
        let mut fixed = pieces.next()?;
        for piece in pieces {
            let (number, rest) = piece.split_once('"')?;
            let digits = number.trim_end_matches('\\');
            let after = fixed.strip_suffix(HTTPS).unwrap_or(fixed).to_owned();
            gaps.push(Gap {
                after,
                text: digits.parse().ok()?,
                is_escaped_twice: number.len() > digits.len() + 1,
            });
            fixed = rest;
        }
        Some(Self {
            headers,
            gaps,
            end: fixed.to_owned(),
            room: draft.limit - size,
        })
    }

    /// Fills the gaps with `texts`. Returns `None` if the message may be too large.
    pub fn fill(&self, texts: &mut Texts) -> Option<Rendered> {
        let mut json = Vec::with_capacity(USUAL_TEXT_BYTES);
        let mut places = Vec::new();
        let Ok(()) = texts.visit(&mut |_, _, text| {
            places.push(escape_into(&mut json, text));
            Ok::<_, Infallible>(())
        });
        let json = str::from_utf8(&json).ok()?;
        let fixed_bytes =
            self.gaps.iter().map(|gap| gap.after.len()).sum::<usize>() + self.end.len();
        let filled_bytes = self
            .gaps
            .iter()
            .map(|gap| places[gap.text].len())
            .sum::<usize>();
        let mut payload = String::with_capacity(fixed_bytes + filled_bytes);
        for Gap {
            after,
            text,
            is_escaped_twice,
        } in &self.gaps
        {
            let filling = &json[places[*text].clone()];
            payload += after;
            match is_escaped_twice {
                // Text that was escaped once has only backslashes and quotes left to escape.
                true => payload += &filling.replace('\\', r"\\").replace('"', r#"\""#),
                false => payload += filling,
            }
        }
        payload += &self.end;
        (payload.len() - fixed_bytes <= self.room).then(|| Rendered {
            headers: self.headers.clone(),
            payload,
        })
    }
}
