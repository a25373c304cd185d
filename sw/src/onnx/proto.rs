//! The part of ONNX's protobuf schema that Systole reads and writes.

use prost::Message;
use prost::bytes::Bytes;
use prost::encoding::{self, DecodeContext, WireType};

#[derive(Clone, PartialEq, Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub ir_version: i64,
    #[prost(string, tag = "2")]
    pub producer_name: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub opsets: Vec<Opset>,
    #[prost(message, repeated, tag = "25")]
    pub functions: Vec<Function>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Function {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "4")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "5")]
    pub outputs: Vec<String>,
    #[prost(message, repeated, tag = "7")]
    pub nodes: Vec<Node>,
    #[prost(message, repeated, tag = "9")]
    pub opsets: Vec<Opset>,
    #[prost(string, tag = "10")]
    pub domain: String,
    /// The attributes that a call may leave out.
    #[prost(message, repeated, tag = "11")]
    pub defaults: Vec<Attribute>,
    #[prost(string, tag = "13")]
    pub overload: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Opset {
    #[prost(string, tag = "1")]
    pub domain: String,
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub initializers: Vec<Tensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
    #[prost(bytes = "bytes", repeated, tag = "15")]
    pub sparse_initializers: Vec<Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
    #[prost(string, tag = "7")]
    pub domain: String,
    /// Which of the functions of this name it calls.
    #[prost(string, tag = "8")]
    pub overload: String,
}

pub fn is_standard(domain: &str) -> bool {
    ["", "ai.onnx"].contains(&domain)
}

impl Node {
    pub fn is_standard(&self) -> bool {
        is_standard(&self.domain)
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(float, optional, tag = "2")]
    pub float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    pub int: Option<i64>,
    #[prost(bytes = "bytes", tag = "4")]
    pub text: Bytes,
    #[prost(message, optional, boxed, tag = "5")]
    pub tensor: Option<Box<Tensor>>,
    #[prost(float, repeated, packed = "false", tag = "7")]
    pub floats: Vec<f32>,
    #[prost(int64, repeated, packed = "false", tag = "8")]
    pub ints: Vec<i64>,
    #[prost(bytes = "bytes", repeated, tag = "9")]
    pub texts: Vec<Bytes>,
    #[prost(enumeration = "Kind", tag = "20")]
    pub kind: i32,
    /// In a function: the attribute of the call that gives its value.
    #[prost(string, tag = "21")]
    pub reference: String,
}

impl Attribute {
    pub fn new(name: &str, value: impl Into<Self>) -> Self {
        Self { name: name.into(), ..value.into() }
    }
}

impl From<i64> for Attribute {
    fn from(int: i64) -> Self {
        Self { kind: Kind::Int.into(), int: Some(int), ..Self::default() }
    }
}

impl From<Vec<i64>> for Attribute {
    fn from(ints: Vec<i64>) -> Self {
        Self { kind: Kind::Ints.into(), ints, ..Self::default() }
    }
}

impl From<f32> for Attribute {
    fn from(float: f32) -> Self {
        Self { kind: Kind::Float.into(), float: Some(float), ..Self::default() }
    }
}

impl From<&'static str> for Attribute {
    fn from(text: &'static str) -> Self {
        Self { kind: Kind::Text.into(), text: text.into(), ..Self::default() }
    }
}

/// Which field of an attribute holds its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Kind {
    Undefined = 0,
    Float = 1,
    Int = 2,
    Text = 3,
    Tensor = 4,
    Floats = 6,
    Ints = 7,
    Texts = 8,
}

#[derive(Clone, PartialEq, Message)]
pub struct Tensor {
    #[prost(int64, repeated, packed = "false", tag = "1")]
    pub dims: Vec<i64>,
    #[prost(enumeration = "Type", tag = "2")]
    pub data_type: i32,
    #[prost(float, repeated, tag = "4")]
    pub floats: Vec<f32>,
    #[prost(int32, repeated, tag = "5")]
    pub int32s: Vec<i32>,
    #[prost(int64, repeated, tag = "7")]
    pub int64s: Vec<i64>,
    #[prost(string, tag = "8")]
    pub name: String,
    #[prost(bytes = "bytes", tag = "9")]
    pub raw: Bytes,
    #[prost(double, repeated, tag = "10")]
    pub doubles: Vec<f64>,
    #[prost(uint64, repeated, tag = "11")]
    pub uint64s: Vec<u64>,
    #[prost(message, repeated, tag = "13")]
    pub external_data: Vec<Entry>,
    #[prost(bool, tag = "14")]
    pub external: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
pub enum Type {
    Undefined = 0,
    Float = 1,
    Uint8 = 2,
    Int8 = 3,
    Uint16 = 4,
    Int16 = 5,
    Int32 = 6,
    Int64 = 7,
    Bool = 9,
    Float16 = 10,
    Double = 11,
    Uint32 = 12,
    Uint64 = 13,
    Bfloat16 = 16,
    Uint4 = 21,
    Int4 = 22,
    Uint2 = 25,
    Int2 = 26,
}

impl Type {
    pub fn bits(self) -> u32 {
        match self {
            Self::Uint2 | Self::Int2 => 2,
            Self::Uint4 | Self::Int4 => 4,
            Self::Undefined | Self::Uint8 | Self::Int8 | Self::Bool => 8,
            Self::Uint16 | Self::Int16 | Self::Float16 | Self::Bfloat16 => 16,
            Self::Float | Self::Int32 | Self::Uint32 => 32,
            Self::Double | Self::Int64 | Self::Uint64 => 64,
        }
    }

    pub fn is_real(self) -> bool {
        matches!(self, Self::Float | Self::Double | Self::Float16 | Self::Bfloat16)
    }

    pub fn is_signed_integer(self) -> bool {
        matches!(self, Self::Int2 | Self::Int4 | Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub value_type: Option<ValueType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ValueType {
    #[prost(message, optional, tag = "1")]
    pub tensor: Option<TensorType>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TensorType {
    #[prost(enumeration = "Type", tag = "1")]
    pub element: i32,
    #[prost(message, optional, tag = "2")]
    pub shape: Option<Dims>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dims {
    #[prost(message, repeated, tag = "1")]
    pub dims: Vec<Dim>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Dim {
    #[prost(int64, optional, tag = "1")]
    pub value: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub symbol: Option<String>,
}

/// The tags of a message's fields that hold messages with lists in them.
struct Nesting(&'static [(u32, Nesting)]);

const LEAF: Nesting = Nesting(&[]);
const VALUE_INFO: Nesting = Nesting(&[(2, Nesting(&[(1, Nesting(&[(2, LEAF)]))]))]);
const ATTRIBUTE: Nesting = Nesting(&[(5, LEAF)]);
const NODE: Nesting = Nesting(&[(5, ATTRIBUTE)]);
const GRAPH: Nesting = Nesting(&[(1, NODE), (5, LEAF), (11, VALUE_INFO), (12, VALUE_INFO)]);
const MODEL: Nesting = Nesting(&[(7, GRAPH), (25, Nesting(&[(7, NODE), (11, ATTRIBUTE)]))]);

/// The number of strings and messages in an encoded model, up to any damage. Each takes two bytes or more in the
/// file and up to hundreds in memory, so they are counted before they are decoded.
pub fn records(model: &[u8]) -> usize {
    fn count(mut bytes: &[u8], nesting: &Nesting) -> usize {
        let mut records = 0;
        while let Ok((tag, wire)) = encoding::decode_key(&mut bytes) {
            let mut field = bytes;
            if encoding::skip_field(wire, tag, &mut bytes, DecodeContext::default()).is_err() {
                break;
            }
            if wire == WireType::LengthDelimited {
                let length = prost::decode_length_delimiter(&mut field).unwrap_or(0);
                let inner = nesting.0.iter().find(|inner| inner.0 == tag);
                records += 1 + inner.map_or(0, |(_, inner)| count(&field[..length], inner));
            }
        }
        records
    }
    count(model, &MODEL)
}
