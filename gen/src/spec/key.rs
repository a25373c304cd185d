//! Places in a spec, such as `layers[2].conv.filters`.

use serde_json::Value;
use std::fmt;

/// The sections whose keys are the user's names.
const BY_NAME: [&str; 3] = ["precision.layers", "hardware.layers", "input.size"];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Segment {
    Field(String),
    Index(usize),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Key(pub Vec<Segment>);

impl Key {
    /// Reads `layers[2].conv` or `layers.2.conv`.
    pub fn parse(text: &str) -> Self {
        Self::default().join(text)
    }

    /// The same for a key that is set to `value`. The name of a layer or an input is one step, whatever is in it.
    pub fn of_setting(text: &str, value: &Value) -> Self {
        let split = |section: &'static str| Some((section, text.trim().strip_prefix(section)?.strip_prefix('.')?));
        let Some((section, rest)) = BY_NAME.into_iter().find_map(split) else { return Self::parse(text) };
        let is_field = |field: &str| match value {
            Value::Null => ["weights", "activations", "sparsity", "multipliers"].contains(&field),
            _ => !value.is_object(),
        };
        let last = rest.rsplit_once('.').filter(|(_, field)| section.ends_with("layers") && is_field(field));
        let (name, field) = last.unwrap_or((rest, ""));
        Self::parse(section).field(name).join(field)
    }

    pub fn join(&self, text: &str) -> Self {
        let steps = text.split(['.', '[', ']']).map(str::trim).filter(|step| !step.is_empty());
        steps.fold(self.clone(), |key, step| {
            key.then(step.parse().map_or_else(|_| Segment::Field(step.into()), Segment::Index))
        })
    }

    pub fn then(mut self, step: Segment) -> Self {
        self.0.push(step);
        self
    }

    pub fn field(&self, name: &str) -> Self {
        self.clone().then(Segment::Field(name.into()))
    }

    pub fn index(&self, index: usize) -> Self {
        self.clone().then(Segment::Index(index))
    }

    pub fn is_within(&self, outer: &Self) -> bool {
        self.0.starts_with(&outer.0)
    }

    pub fn find<'a>(&self, tree: &'a Value) -> Option<&'a Value> {
        self.0.iter().try_fold(tree, |value, step| match step {
            Segment::Field(name) => value.get(name),
            Segment::Index(index) => value.get(index),
        })
    }

    /// The value at this key, with any missing sections made. `None` for an index past the end of a list.
    pub fn make<'a>(&self, tree: &'a mut Value) -> Option<&'a mut Value> {
        self.0.iter().try_fold(tree, |value, step| match step {
            Segment::Field(name) if !value.is_array() => {
                if !value.is_object() {
                    *value = Value::Null;
                }
                Some(&mut value[name])
            }
            Segment::Field(_) => None,
            Segment::Index(index) => value.get_mut(index),
        })
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().enumerate().try_for_each(|(at, step)| match step {
            Segment::Field(name) if at == 0 => f.write_str(name),
            Segment::Field(name) => write!(f, ".{name}"),
            Segment::Index(index) => write!(f, "[{index}]"),
        })
    }
}

/// What is wrong at one key.
#[derive(Debug, thiserror::Error)]
#[error("{key}: {message}")]
pub struct Mistake {
    pub key: Key,
    pub message: String,
    pub help: Option<String>,
}

impl Key {
    pub fn mistake(&self, message: impl Into<String>) -> Mistake {
        Mistake { key: self.clone(), message: message.into(), help: None }
    }

    pub fn unknown_choice(&self, given: &str, known: &[&str]) -> Mistake {
        self.mistake(format!("unknown choice `{given}`")).help(suggestion(given, known))
    }

    /// Passes a value that lies in `range`.
    pub fn bounded<T: PartialOrd + fmt::Display>(
        &self,
        value: T,
        range: std::ops::RangeInclusive<T>,
    ) -> Result<T, Mistake> {
        match range.contains(&value) {
            true => Ok(value),
            false => Err(self.mistake(format!("must be from {} to {}, not {value}", range.start(), range.end()))),
        }
    }
}

impl Mistake {
    pub fn help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }
}

/// The nearest of the known names, or else all of them.
pub fn suggestion(given: &str, known: &[impl AsRef<str>]) -> String {
    let known: Vec<&str> = known.iter().map(AsRef::as_ref).collect();
    let likeness = |name: &str| strsim::jaro(&given.to_lowercase(), name);
    match known.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
        Some(nearest) if likeness(nearest) > 0.8 => format!("did you mean `{nearest}`?"),
        Some(_) => format!("the choices are {}", known.join(", ")),
        None => "nothing goes here".into(),
    }
}
