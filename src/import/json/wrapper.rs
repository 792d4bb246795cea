//! Finds the array of subscriptions in an object that wraps it, as an API's page does.

use super::cutter::{Nesting, Until};

/// An array of objects that only objects enclose.
pub struct Wrapped<'a> {
    /// The array's path with dots, as `map` would name it.
    pub name: String,
    /// Where its `[` is.
    pub offset: usize,
    /// How many objects enclose it.
    pub depth: usize,
    /// Its first element, as far as the text goes.
    pub first: &'a [u8],
}

/// An array that is nested deeper than this is not taken for the list of rows.
const DEEPEST: usize = 3;

/// `text` begins with an object, and may break off anywhere.
pub fn arrays_in(text: &[u8]) -> Vec<Wrapped<'_>> {
    let mut nesting = Nesting::default();
    let mut found = Vec::new();
    let mut names = Vec::new();
    let mut name_offset = 0;
    let mut array_depth = None;
    for (offset, byte) in text.iter().enumerate() {
        let is_structure = nesting.follow(*byte);
        array_depth = array_depth.filter(|depth| nesting.depth >= *depth);
        match byte {
            _ if !is_structure || array_depth.is_some() => {}
            b'"' => name_offset = offset,
            b':' if (1..=DEEPEST).contains(&nesting.depth) => {
                names.truncate(nesting.depth - 1);
                let name = serde_json::from_slice::<String>(&text[name_offset..offset])
                    .unwrap_or_default();
                names.push(crate::domain::excerpt(&name));
            }
            b'[' => {
                array_depth = Some(nesting.depth);
                let rest = text[offset + 1..].trim_ascii_start();
                if nesting.depth <= DEEPEST + 1 && matches!(rest, [b'{', ..] | []) {
                    let first_length = Until::value_end().find_in(rest).unwrap_or(rest.len());
                    let first = &rest[..first_length];
                    found.push(Wrapped {
                        name: names.join("."),
                        offset,
                        depth: nesting.depth - 1,
                        first,
                    });
                }
            }
            _ => {}
        }
    }
    found
}
