//! Building a request's body from a file and from options.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use anyhow::Context;
use serde_json::{Map, Value, json};

use crate::domain::Query;

pub type Body = Map<String, Value>;

pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    serde_json::from_str(text)
}

/// Returns null for an option that was never given, so that `merge` leaves it out.
pub fn list_or_null<T: serde::Serialize>(values: &[T]) -> Value {
    if values.is_empty() {
        Value::Null
    } else {
        json!(values)
    }
}

/// Copies the members that are not null into the body, or into its object named `parent`.
pub fn merge(body: &mut Body, parent: Option<&str>, members: &Value) {
    for (name, value) in members.as_object().into_iter().flatten() {
        if value.is_null() {
            continue;
        }
        let holder = match parent {
            Some(parent) => body
                .entry(parent)
                .or_insert_with(|| json!({}))
                .as_object_mut(),
            None => Some(&mut *body),
        };
        // If the parent is not an object, the service refuses it and says so.
        if let Some(holder) = holder {
            holder.insert(name.clone(), value.clone());
        }
    }
}

/// Opens a file, or standard input for `-`. A byte-order mark sets the encoding.
pub fn open_text(path: &Path) -> std::io::Result<impl BufRead + use<>> {
    let bytes: Box<dyn Read> = if path == "-" {
        Box::new(std::io::stdin())
    } else {
        Box::new(std::fs::File::open(path)?)
    };
    let text = encoding_rs_io::DecodeReaderBytesBuilder::new()
        .strip_bom(true)
        .build(bytes);
    Ok(BufReader::new(text))
}

/// Reads the object in a file. Without a file, the body starts empty.
pub fn read_body(file: Option<&Path>) -> anyhow::Result<Body> {
    let Some(path) = file else {
        return Ok(Body::new());
    };
    read_object(path).with_context(|| format!("cannot read {} as JSON", path.display()))
}

fn read_object(path: &Path) -> anyhow::Result<Body> {
    // The file may hold a filter, so it is read as strictly as one.
    let Query(object) = serde_json::from_reader(open_text(path)?)?;
    Ok(serde_json::from_value(object)?)
}
