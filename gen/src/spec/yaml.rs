//! YAML text to a plain tree, and from a key back to its place in the text. The only user of `serde_yaml`.

use super::key::{Key, Segment};
use serde::de::{DeserializeSeed, Deserializer, Error, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use std::fmt;

pub const MAX_BYTES: usize = 256 << 10;
/// Counted with aliases expanded, as is the text that the values hold.
const MAX_VALUES: usize = 10_000;
const MAX_DEPTH: usize = 32;
/// The scanner's time grows with the length of the text times the depth of its brackets.
const MAX_BRACKETS: usize = 2048;

pub struct Malformed {
    pub message: String,
    pub offset: Option<usize>,
}

pub fn parse(text: &str) -> Result<Value, Malformed> {
    if text.matches(['[', '{']).count() > MAX_BRACKETS {
        return Err(Malformed { message: format!("a spec may open at most {MAX_BRACKETS} brackets"), offset: None });
    }
    let malformed = |error: serde_yaml::Error| {
        let offset = error.location().map(|location| location.index());
        let tab = offset.is_some_and(|offset| text.as_bytes().get(offset) == Some(&b'\t'));
        let message = if tab { "YAML is indented with spaces, and this is a tab".into() } else { error.to_string() };
        Malformed { message, offset }
    };
    let mut tree = Value::Null;
    let mut walk = Walk::default();
    for document in serde_yaml::Deserializer::from_str(text) {
        match (&mut walk).deserialize(document).map_err(malformed)? {
            Value::Null => {}
            value if tree.is_null() => tree = value,
            _ => return Err(Malformed { message: "a spec is one YAML document; this has two".into(), offset: None }),
        }
    }
    Ok(tree)
}

/// Where the value at `key` starts, or with `name` the key's own last name. `text` has been [parsed](parse).
pub fn locate(text: &str, key: &Key, name: bool) -> Option<usize> {
    let mut walk = Walk { stop: Some((key, name)), ..Walk::default() };
    let error =
        serde_yaml::Deserializer::from_str(text).find_map(|document| (&mut walk).deserialize(document).err())?;
    Some(error.location()?.index())
}

/// Builds the tree within the limits. `serde_yaml` gives positions only in its errors, so to locate a key,
/// the walk stops there with an error.
#[derive(Default)]
struct Walk<'a> {
    at: Key,
    in_name: bool,
    values: usize,
    bytes: usize,
    stop: Option<(&'a Key, bool)>,
}

impl Walk<'_> {
    fn count<E: Error>(&mut self, bytes: usize) -> Result<(), E> {
        self.values += 1;
        self.bytes += bytes;
        if self.values > MAX_VALUES || self.bytes > MAX_BYTES {
            Err(E::custom(format!(
                "with its aliases expanded, the spec is past {MAX_VALUES} values or {MAX_BYTES} bytes"
            )))
        } else if self.at.0.len() > MAX_DEPTH {
            Err(E::custom(format!("a spec nests at most {MAX_DEPTH} deep")))
        } else if !self.in_name && self.stop == Some((&self.at, false)) {
            Err(E::custom("found"))
        } else {
            Ok(())
        }
    }

    fn scalar<E: Error>(&mut self, value: impl Into<Value>) -> Result<Value, E> {
        self.count(0).map(|()| value.into())
    }

    fn below<T>(&mut self, step: Segment, read: impl FnOnce(&mut Self) -> T) -> T {
        self.at.0.push(step);
        let result = read(self);
        self.at.0.pop();
        result
    }
}

impl<'de> DeserializeSeed<'de> for &mut Walk<'_> {
    type Value = Value;
    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.in_name { deserializer.deserialize_str(self) } else { deserializer.deserialize_any(self) }
    }
}

impl<'de> Visitor<'de> for &mut Walk<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.in_name { "a key's name" } else { "a plain YAML value" })
    }

    fn visit_unit<E: Error>(self) -> Result<Value, E> {
        self.scalar(())
    }

    fn visit_none<E: Error>(self) -> Result<Value, E> {
        self.scalar(())
    }

    fn visit_bool<E: Error>(self, value: bool) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_i64<E: Error>(self, value: i64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_u64<E: Error>(self, value: u64) -> Result<Value, E> {
        self.scalar(value)
    }

    fn visit_f64<E: Error>(self, value: f64) -> Result<Value, E> {
        if (value as f32).is_finite() { self.scalar(value) } else { Err(E::custom("a number must be finite")) }
    }

    fn visit_str<E: Error>(self, text: &str) -> Result<Value, E> {
        self.count(text.len())?;
        match self.stop {
            Some((key, true)) if self.in_name && *key == self.at.field(text) => Err(E::custom("found")),
            _ => Ok(text.into()),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        self.count(0)?;
        let mut items = Vec::new();
        while let Some(item) = self.below(Segment::Index(items.len()), |walk| list.next_element_seed(walk))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut section: A) -> Result<Value, A::Error> {
        self.count(0)?;
        let mut fields = Map::new();
        loop {
            self.in_name = true;
            let name = section.next_key_seed(&mut *self);
            self.in_name = false;
            let Some(Value::String(name)) = name? else { break };
            if fields.contains_key(&name) {
                return Err(A::Error::custom(format!("`{name}` is given twice")));
            }
            let value = self.below(Segment::Field(name.clone()), |walk| section.next_value_seed(walk))?;
            fields.insert(name, value);
        }
        let merged = match fields.remove("<<") {
            Some(Value::Array(sections)) => sections,
            other => Vec::from_iter(other),
        };
        for merged in merged {
            let Value::Object(merged) = merged else { return Err(A::Error::custom("`<<` merges only sections")) };
            for (name, value) in merged {
                fields.entry(name).or_insert(value);
            }
        }
        Ok(fields.into())
    }
}
