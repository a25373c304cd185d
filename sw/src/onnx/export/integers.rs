//! Integer arithmetic that `f32` cannot hold exactly, as ONNX nodes on doubles.

use super::writer::{Writer, int};
use crate::onnx::proto::Type;

impl Writer {
    fn cast(&mut self, x: &str, to: Type) -> String {
        self.node("Cast", &[x], vec![int("to", to as usize)])
    }

    pub fn widen(&mut self, x: &str) -> String {
        self.cast(x, Type::Double)
    }

    /// `x` as `f32`.
    pub fn narrow(&mut self, x: &str) -> String {
        self.cast(x, Type::Float)
    }

    pub fn with_double(&mut self, operator: &str, x: &str, number: f64) -> String {
        let number = self.doubles(&[], [number]);
        self.node(operator, &[x, &number], Vec::new())
    }

    /// `x / 2^bits`, rounded down.
    pub fn shift_right(&mut self, x: &str, bits: i32) -> String {
        let scaled = self.with_double("Mul", x, f64::from(-bits).exp2());
        self.node("Floor", &[&scaled], Vec::new())
    }

    pub fn saturate(&mut self, x: &str, [low, high]: [i64; 2]) -> String {
        let raised = self.with_double("Max", x, low as f64);
        self.with_double("Min", &raised, high as f64)
    }

    /// The entry of `table` for `index`, or its nearest end. The first entry is that of the index `first`.
    pub fn look_up(&mut self, index: &str, first: i64, table: &[i32]) -> String {
        let place = self.with_double("Sub", index, first as f64);
        let place = self.saturate(&place, [0, table.len() as i64 - 1]);
        let (place, table) =
            (self.cast(&place, Type::Int64), self.doubles(&[table.len()], table.iter().map(|&it| it.into())));
        self.node("Gather", &[&table, &place], Vec::new())
    }

    /// The largest of each pixel's channels. ReduceMax has no form that all the opsets in use take.
    pub fn largest_channel(&mut self, x: &str) -> String {
        let index = self.node("ArgMax", &[x], vec![int("axis", 1)]);
        self.node("GatherElements", &[x, &index], vec![int("axis", 1)])
    }
}
