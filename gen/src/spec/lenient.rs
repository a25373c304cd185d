//! From the plain tree to the spec's types. It takes values as people type them: `"8"`, `8.0`, `yes`, `ReLU`, or a
//! name with no options after it.

use super::key::{Key, Mistake, Segment, suggestion};
use serde::de::value::StrDeserializer;
use serde::de::{self, Deserialize, DeserializeOwned, DeserializeSeed, Deserializer, Unexpected, Visitor};
use serde_json::{Value, json};
use std::fmt::Display;

type Result<T> = std::result::Result<T, Mistake>;

pub fn read<T: DeserializeOwned>(tree: &Value) -> Result<T> {
    T::deserialize(Lenient(tree))
}

/// A mistake starts with an empty key, and each section or list puts its own step in front.
impl de::Error for Mistake {
    fn custom<T: Display>(message: T) -> Self {
        Key::default().mistake(message.to_string())
    }

    fn unknown_field(given: &str, known: &'static [&'static str]) -> Self {
        Key::default().field(given).mistake(format!("unknown key `{given}`")).help(suggestion(given, known))
    }

    fn unknown_variant(given: &str, known: &'static [&'static str]) -> Self {
        Key::default().unknown_choice(given, known)
    }

    fn missing_field(name: &'static str) -> Self {
        Self::custom(format!("needs `{name}`"))
    }
}

impl Mistake {
    fn below(mut self, step: Segment) -> Self {
        self.key.0.insert(0, step);
        self
    }
}

#[derive(Clone, Copy)]
struct Lenient<'a>(&'a Value);

impl Lenient<'_> {
    /// Text, as it is compared with the spec's own words.
    fn word(self) -> Option<String> {
        self.0.as_str().map(|text| text.trim().to_lowercase())
    }

    fn number(self) -> Option<f64> {
        let number = self.0.as_f64().or_else(|| self.word()?.replace('_', "").parse().ok());
        number.filter(|&number| (number as f32).is_finite())
    }

    fn whole(self) -> Option<i128> {
        let exact = || self.number().filter(|number| number.fract() == 0.0 && number.abs() < 9e15);
        self.0.as_number().and_then(|number| number.as_i128()).or_else(|| exact().map(|number| number as i128))
    }

    /// The plain spelling of a number or a word.
    fn respelled(self) -> Option<Value> {
        let whole = self.whole().and_then(|whole| i64::try_from(whole).ok());
        whole.map(Value::from).or(self.number().map(Value::from)).or(self.word().map(Value::from))
    }

    fn expected(self, wanted: &str) -> Mistake {
        let found = match self.0 {
            Value::Null => Unexpected::Other("null"),
            Value::Bool(truth) => Unexpected::Bool(*truth),
            Value::Number(number) => (number.as_u64().map(Unexpected::Unsigned))
                .or(number.as_i64().map(Unexpected::Signed))
                .unwrap_or(Unexpected::Float(number.as_f64().unwrap_or_default())),
            Value::String(text) => Unexpected::Str(text),
            Value::Array(_) => Unexpected::Seq,
            Value::Object(_) => Unexpected::Map,
        };
        de::Error::custom(format!("expected {wanted}; found {found}"))
    }
}

const SECTION: &str = "a section of `key: value` pairs";

macro_rules! whole_numbers {
    ($wanted:literal: $($method:ident $visit:ident),*) => {
        $(fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
            let whole = self.whole().and_then(|whole| whole.try_into().ok());
            visitor.$visit(whole.ok_or_else(|| self.expected($wanted))?)
        })*
    };
}

impl<'de> Deserializer<'de> for Lenient<'_> {
    type Error = Mistake;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::Null => visitor.visit_unit(),
            Value::Bool(truth) => visitor.visit_bool(*truth),
            Value::Number(number) => number.deserialize_any(visitor).map_err(de::Error::custom),
            Value::String(text) => visitor.visit_str(text),
            Value::Array(items) => visitor.visit_seq(List(items.iter().enumerate())),
            Value::Object(fields) => visitor.visit_map(Section { fields: fields.iter(), current: None }),
        }
    }

    whole_numbers!("a whole number, not negative":
        deserialize_u8 visit_u8, deserialize_u16 visit_u16, deserialize_u32 visit_u32, deserialize_u64 visit_u64);
    whole_numbers!("a whole number":
        deserialize_i8 visit_i8, deserialize_i16 visit_i16, deserialize_i32 visit_i32, deserialize_i64 visit_i64);

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        self.deserialize_f64(visitor)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_f64(self.number().ok_or_else(|| self.expected("a number"))?)
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match (self.0.as_bool(), self.word().as_deref()) {
            (Some(true), _) | (_, Some("true" | "yes" | "on")) => visitor.visit_bool(true),
            (Some(false), _) | (_, Some("false" | "no" | "off")) => visitor.visit_bool(false),
            _ => Err(self.expected("true or false")),
        }
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        match self.0 {
            Value::String(text) => visitor.visit_str(text),
            Value::Number(number) if !number.is_f64() => visitor.visit_str(&number.to_string()),
            _ => Err(self.expected("a name or a path")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        if self.0.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(self, _: &str, visitor: V) -> Result<V::Value> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        visitor.visit_seq(List(self.0.as_array().ok_or_else(|| self.expected("a list"))?.iter().enumerate()))
    }

    fn deserialize_tuple<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        match self.0.as_array().map(Vec::len) {
            Some(found) if found == length => self.deserialize_seq(visitor),
            Some(found) => Err(de::Error::custom(format!("expected a list of {length}; found a list of {found}"))),
            None => Err(self.expected(&format!("a list of {length}"))),
        }
    }

    /// Nothing is an empty section.
    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value> {
        let empty = serde_json::Map::new();
        let fields = self.0.as_object().or(self.0.is_null().then_some(&empty)).ok_or_else(|| self.expected(SECTION))?;
        visitor.visit_map(Section { fields: fields.iter(), current: None })
    }

    /// A bare name, as in `data: motion`, is that key with no options.
    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], visitor: V) -> Result<V::Value> {
        let bare = self.word().map(|name| json!({ name: {} }));
        let read = bare.as_ref().map_or(self, Lenient).deserialize_map(visitor);
        read.map_err(|mistake| if bare.is_some() { self.expected(SECTION) } else { mistake })
    }

    fn deserialize_enum<V: Visitor<'de>>(self, _: &str, known: &[&str], visitor: V) -> Result<V::Value> {
        let word = self.word().filter(|word| known.contains(&word.as_str()));
        let only = self.0.as_object().filter(|fields| fields.len() == 1).and_then(|fields| fields.iter().next());
        let choice = match (self.0, only) {
            (Value::String(text), _) => Choice { name: word.as_ref().unwrap_or(text), options: &Value::Null },
            (_, Some((name, options))) => Choice { name, options },
            (Value::Object(_), _) => return Err(self.expected("one name, with its options indented further below it")),
            _ => return Err(self.expected(&format!("one of {}", known.join(", ")))),
        };
        visitor.visit_enum(choice)
    }

    serde::forward_to_deserialize_any! { char str bytes byte_buf unit unit_struct tuple_struct identifier ignored_any }
}

struct List<'a>(std::iter::Enumerate<std::slice::Iter<'a, Value>>);

impl<'de> de::SeqAccess<'de> for List<'_> {
    type Error = Mistake;

    fn next_element_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        let Some((index, item)) = self.0.next() else { return Ok(None) };
        seed.deserialize(Lenient(item)).map(Some).map_err(|mistake| mistake.below(Segment::Index(index)))
    }
}

struct Section<'a> {
    fields: serde_json::map::Iter<'a>,
    current: Option<(&'a String, &'a Value)>,
}

impl<'de> de::MapAccess<'de> for Section<'_> {
    type Error = Mistake;

    fn next_key_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<Option<T::Value>> {
        self.current = self.fields.next();
        self.current.map(|(name, _)| seed.deserialize(StrDeserializer::new(name))).transpose()
    }

    fn next_value_seed<T: DeserializeSeed<'de>>(&mut self, seed: T) -> Result<T::Value> {
        let (name, value) = self.current.expect("a key comes before its value");
        seed.deserialize(Lenient(value)).map_err(|mistake| mistake.below(Segment::Field(name.clone())))
    }

    /// A type with several forms, such as `padding`, does not say which it wants. If it refuses a number or a word as
    /// typed, it gets the plain spelling.
    fn next_value<T: Deserialize<'de>>(&mut self) -> Result<T> {
        self.next_value_seed(std::marker::PhantomData).or_else(|mistake| {
            let plain = self.current.and_then(|(_, value)| Lenient(value).respelled());
            plain.and_then(|plain| T::deserialize(Lenient(&plain)).ok()).ok_or(mistake)
        })
    }
}

/// A variant of an enum, such as a kind of layer.
struct Choice<'a> {
    name: &'a str,
    options: &'a Value,
}

impl Choice<'_> {
    fn read<T>(self, read: impl FnOnce(Lenient<'_>) -> Result<T>) -> Result<T> {
        read(Lenient(self.options)).map_err(|mistake| mistake.below(Segment::Field(self.name.into())))
    }
}

impl<'de> de::EnumAccess<'de> for Choice<'_> {
    type Error = Mistake;
    type Variant = Self;

    fn variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<(T::Value, Self)> {
        seed.deserialize(StrDeserializer::new(self.name)).map(|variant| (variant, self))
    }
}

impl<'de> de::VariantAccess<'de> for Choice<'_> {
    type Error = Mistake;

    fn unit_variant(self) -> Result<()> {
        self.read(|options| if options.0.is_null() { Ok(()) } else { Err(options.expected("no options")) })
    }

    fn newtype_variant_seed<T: DeserializeSeed<'de>>(self, seed: T) -> Result<T::Value> {
        self.read(|options| seed.deserialize(options))
    }

    fn tuple_variant<V: Visitor<'de>>(self, length: usize, visitor: V) -> Result<V::Value> {
        self.read(|options| options.deserialize_tuple(length, visitor))
    }

    fn struct_variant<V: Visitor<'de>>(self, _: &[&str], visitor: V) -> Result<V::Value> {
        self.read(|options| options.deserialize_map(visitor))
    }
}
