//! One node's inputs and attributes, as an operator reads them.

use super::constant::Constant;
use super::proto::{self, Attribute, Kind};
use super::stream::Stream;
use super::{Outcome, refuse};
use std::rc::Rc;

#[derive(Clone)]
pub enum Value {
    Constant(Rc<Constant>),
    Stream(Stream),
}

impl From<Constant> for Value {
    fn from(constant: Constant) -> Self {
        Self::Constant(Rc::new(constant))
    }
}

impl From<Stream> for Value {
    fn from(stream: Stream) -> Self {
        Self::Stream(stream)
    }
}

impl Value {
    pub fn dims(&self) -> &[usize] {
        match self {
            Self::Constant(constant) => &constant.dims,
            Self::Stream(stream) => &stream.dims,
        }
    }
}

pub struct Call<'a> {
    pub node: &'a proto::Node,
    /// `None` where an optional input is left out.
    pub inputs: Vec<Option<Value>>,
    pub opset: i64,
}

/// An index that may count from the end.
pub fn index(at: i64, count: usize) -> Outcome<usize> {
    let from_start = usize::try_from(if at < 0 { at + count as i64 } else { at });
    from_start.ok().filter(|&at| at < count).ok_or(format!("the axis or index {at} is out of range"))
}

/// Different axes of a tensor of `rank`.
pub fn axes(axes: &[i64], rank: usize) -> Outcome<Vec<usize>> {
    let axes = axes.iter().map(|&axis| index(axis, rank)).collect::<Outcome<Vec<_>>>()?;
    if (0..axes.len()).any(|at| axes[..at].contains(&axes[at])) {
        refuse!("it names an axis twice");
    }
    Ok(axes)
}

impl<'a> Call<'a> {
    pub fn operator(&self) -> &'a str {
        &self.node.operator
    }

    pub fn input(&self, at: usize) -> Outcome<&Value> {
        self.inputs.get(at).and_then(Option::as_ref).ok_or(format!("input {at} is missing"))
    }

    pub fn stream(&self, at: usize) -> Outcome<&Stream> {
        match self.input(at)? {
            Value::Stream(stream) => Ok(stream),
            Value::Constant(_) => refuse!("input {at} is a constant, and must come from the model's input"),
        }
    }

    pub fn constant(&self, at: usize) -> Outcome<&Constant> {
        match self.input(at)? {
            Value::Constant(constant) => Ok(constant),
            Value::Stream(_) => refuse!("input {at} depends on the model's input, and must be a constant"),
        }
    }

    pub fn optional(&self, at: usize) -> Outcome<Option<&Constant>> {
        self.input(at).ok().map(|_| self.constant(at)).transpose()
    }

    pub fn attribute(&self, name: &str, kind: Kind) -> Outcome<Option<&'a Attribute>> {
        match self.node.attributes.iter().find(|attribute| attribute.name == name) {
            Some(attribute) if attribute.kind() != kind => refuse!("the attribute `{name}` has the wrong type"),
            found => Ok(found),
        }
    }

    pub fn int(&self, name: &str, default: i64) -> Outcome<i64> {
        Ok(self.attribute(name, Kind::Int)?.map_or(default, |attribute| attribute.int()))
    }

    pub fn flag(&self, name: &str, default: bool) -> Outcome<bool> {
        Ok(self.int(name, default.into())? != 0)
    }

    pub fn float(&self, name: &str, default: f32) -> Outcome<f32> {
        Ok(self.attribute(name, Kind::Float)?.map_or(default, |attribute| attribute.float()))
    }

    pub fn text(&self, name: &str, default: &str) -> Outcome<String> {
        let text = self.attribute(name, Kind::Text)?.map(|attribute| String::from_utf8_lossy(&attribute.text));
        Ok(text.unwrap_or(default.into()).into_owned())
    }

    pub fn ints(&self, name: &str) -> Outcome<Option<Vec<i64>>> {
        Ok(self.attribute(name, Kind::Ints)?.map(|attribute| attribute.ints.clone()))
    }

    pub fn floats(&self, name: &str) -> Outcome<Option<Vec<f64>>> {
        Ok(self.attribute(name, Kind::Floats)?.map(|attribute| attribute.floats.iter().map(|&x| x.into()).collect()))
    }

    /// A list that is an attribute in early opsets, and an input in later ones.
    pub fn list(&self, name: &str, at: usize) -> Outcome<Option<Vec<i64>>> {
        let input = self.optional(at)?.map(|list| list.values.iter().map(|&x| x as i64).collect());
        Ok(input.or(self.ints(name)?))
    }

    pub fn needed_list(&self, name: &str, at: usize) -> Outcome<Vec<i64>> {
        self.list(name, at)?.ok_or(format!("`{name}` is missing"))
    }

    /// A number that is an attribute in early opsets, and an input in later ones.
    pub fn number(&self, name: &str, at: usize, default: f32) -> Outcome<f64> {
        match self.optional(at)? {
            Some(constant) => constant.uniform().ok_or(format!("`{name}` must be one number")),
            None => self.float(name, default).map(f64::from),
        }
    }
}
