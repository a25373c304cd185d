//! Writes plain data as a Rust expression.

use serde::ser::{self, Impossible, Serialize};
use std::fmt::Error;

const LINE_WIDTH: usize = 120;
/// A longer list of numbers goes in a file of its own, which compiles faster and keeps the source short.
const LONGEST_INLINE_LIST: usize = 16;

/// Takes a field's name and its numbers, and returns an expression for them.
pub(super) type LongLists<'a> = &'a mut dyn FnMut(&str, &[i64]) -> String;

/// `value` as it stands after `indent` spaces.
pub(super) fn literal(value: &impl Serialize, indent: usize, long_lists: LongLists<'_>) -> String {
    value.serialize(TreeSerializer).expect("a design is plain data").render("", indent, long_lists)
}

enum Tree {
    Number(i64),
    Text(String),
    Group(Group),
}

/// Items between brackets. Those of a struct have names.
struct Group {
    open: String,
    items: Vec<(&'static str, Tree)>,
    close: char,
}

impl Tree {
    fn render(&self, field: &str, indent: usize, long_lists: LongLists<'_>) -> String {
        let Group { open, items, close } = match self {
            Self::Number(number) => return number.to_string(),
            Self::Text(text) => return text.clone(),
            Self::Group(group) => group,
        };
        let number = |item: &(_, Tree)| if let Self::Number(number) = item.1 { Some(number) } else { None };
        let numbers: Vec<_> = items.iter().map_while(number).collect();
        if *close == ']' && numbers.len() > LONGEST_INLINE_LIST {
            return long_lists(field, &numbers);
        }
        if let ([(_, only)], ')' | ']') = (&items[..], close) {
            return format!("{open}{}{close}", only.render(field, indent, long_lists));
        }
        let item = |(name, tree): &(&str, Tree)| {
            let label = if name.is_empty() { String::new() } else { format!("{name}: ") };
            label + &tree.render(name, indent + 4, long_lists)
        };
        let items: Vec<_> = items.iter().map(item).collect();
        let gap = if *close == '}' { " " } else { "" };
        let line = format!("{open}{gap}{}{gap}{close}", items.join(", "));
        if !line.contains('\n') && indent + field.len() + line.len() + ": ,".len() <= LINE_WIDTH {
            return line;
        }
        let margin = " ".repeat(indent);
        format!(
            "{open}\n{}{margin}{close}",
            items.iter().map(|item| format!("{margin}    {item},\n")).collect::<String>()
        )
    }
}

impl Group {
    fn new(open: impl Into<String>, close: char) -> Self {
        Self { open: open.into(), items: Vec::new(), close }
    }

    fn push(&mut self, name: &'static str, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.items.push((name, value.serialize(TreeSerializer)?));
        Ok(())
    }

    fn around(open: impl Into<String>, value: &(impl Serialize + ?Sized)) -> Result<Tree, Error> {
        let mut group = Self::new(open, ')');
        group.push("", value)?;
        Ok(Tree::Group(group))
    }
}

macro_rules! groups {
    ($($kind:ident $method:ident($($name:ident)?) => $label:expr;)*) => {$(
        impl ser::$kind for Group {
            type Ok = Tree;
            type Error = Error;

            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &'static str,)? value: &T) -> Result<(), Error> {
                self.push($label, value)
            }

            fn end(self) -> Result<Tree, Error> {
                Ok(Tree::Group(self))
            }
        }
    )*};
}

groups! {
    SerializeSeq serialize_element() => "";
    SerializeStruct serialize_field(name) => name;
    SerializeStructVariant serialize_field(name) => name;
}

macro_rules! methods {
    ($($method:ident($($name:tt: $type:ty),*) -> $output:ty = $result:expr;)*) => {$(
        fn $method(self, $($name: $type),*) -> Result<$output, Error> {
            $result
        }
    )*};
}

type Name = &'static str;

/// Turns a value into a [`Tree`].
struct TreeSerializer;

impl ser::Serializer for TreeSerializer {
    type Ok = Tree;
    type Error = Error;
    type SerializeSeq = Group;
    type SerializeStruct = Group;
    type SerializeStructVariant = Group;
    type SerializeTuple = Impossible<Tree, Error>;
    type SerializeTupleStruct = Impossible<Tree, Error>;
    type SerializeTupleVariant = Impossible<Tree, Error>;
    type SerializeMap = Impossible<Tree, Error>;

    methods! {
        serialize_bool(value: bool) -> Tree = Ok(Tree::Text(value.to_string()));
        serialize_i8(value: i8) -> Tree = Ok(Tree::Number(value.into()));
        serialize_i16(value: i16) -> Tree = Ok(Tree::Number(value.into()));
        serialize_i32(value: i32) -> Tree = Ok(Tree::Number(value.into()));
        serialize_i64(value: i64) -> Tree = Ok(Tree::Number(value));
        serialize_u8(value: u8) -> Tree = Ok(Tree::Number(value.into()));
        serialize_u16(value: u16) -> Tree = Ok(Tree::Number(value.into()));
        serialize_u32(value: u32) -> Tree = Ok(Tree::Number(value.into()));
        serialize_u64(value: u64) -> Tree = Ok(Tree::Text(value.to_string()));
        serialize_f32(value: f32) -> Tree = Ok(Tree::Text(format!("{value:?}")));
        serialize_f64(value: f64) -> Tree = Ok(Tree::Text(format!("{value:?}")));
        serialize_char(value: char) -> Tree = Ok(Tree::Text(format!("{value:?}")));
        serialize_str(value: &str) -> Tree = Ok(Tree::Text(format!("{value:?}.into()")));
        serialize_none() -> Tree = Ok(Tree::Text("None".into()));
        serialize_unit() -> Tree = Ok(Tree::Text("()".into()));
        serialize_unit_struct(name: Name) -> Tree = Ok(Tree::Text(name.into()));
        serialize_unit_variant(name: Name, _: u32, variant: Name) -> Tree = Ok(Tree::Text(format!("{name}::{variant}")));
        serialize_seq(_: Option<usize>) -> Group = Ok(Group::new("vec![", ']'));
        serialize_struct(name: Name, _: usize) -> Group = Ok(Group::new(format!("{name} {{"), '}'));
        serialize_struct_variant(name: Name, _: u32, variant: Name, _: usize) -> Group =
            Ok(Group::new(format!("{name}::{variant} {{"), '}'));
        serialize_bytes(_: &[u8]) -> Tree = Err(Error);
        serialize_tuple(_: usize) -> Self::SerializeTuple = Err(Error);
        serialize_tuple_struct(_: Name, _: usize) -> Self::SerializeTupleStruct = Err(Error);
        serialize_tuple_variant(_: Name, _: u32, _: Name, _: usize) -> Self::SerializeTupleVariant = Err(Error);
        serialize_map(_: Option<usize>) -> Self::SerializeMap = Err(Error);
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<Tree, Error> {
        Group::around("Some(", value)
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, name: Name, value: &T) -> Result<Tree, Error> {
        Group::around(format!("{name}("), value)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        name: Name,
        _: u32,
        variant: Name,
        value: &T,
    ) -> Result<Tree, Error> {
        Group::around(format!("{name}::{variant}("), value)
    }
}
