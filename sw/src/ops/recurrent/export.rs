//! A recurrent layer as plain ONNX nodes, step by step. ONNX's own cells have no rounding and no limit, and take their
//! input before it is weighed.

use super::cell::{Arithmetic, Map, Pair};
use super::{FixedRecurrent, Recurrent, Sizes, Tanh};
use crate::graph::Shape;
use crate::onnx::Port;
use crate::onnx::export::{FixedLayer, Frames, Writer, int};

#[derive(Clone, Copy)]
enum Layer<'a> {
    Float(&'a Recurrent),
    /// It computes in doubles, which hold its products exactly.
    Fixed(&'a FixedRecurrent),
}

/// Each vector is the name of a tensor with a row for each frame.
struct Nodes<'a> {
    writer: &'a mut Writer,
    layer: Layer<'a>,
    sizes: Sizes,
    inputs: Vec<String>,
    /// By gate: its weights, and its bias.
    gates: Vec<[String; 2]>,
}

fn flat(shape: Shape) -> Port {
    Port::channels_last(Shape::flat(shape.elements()))
}

/// One gate's rows of `weights` as the columns of a matrix, and its entries of `biases`.
fn gate<W: Copy, B: Copy>(sizes: Sizes, gate: usize, weights: &[W], biases: &[B]) -> (Vec<W>, Vec<B>) {
    let units = 0..sizes.units;
    let weights = units.flat_map(|unit| sizes.rows(gate).map(move |row| weights[row * sizes.units + unit])).collect();
    (weights, sizes.rows(gate).map(|row| biases[row]).collect())
}

pub fn float(layer: &Recurrent, writer: &mut Writer, inputs: &[Frames], output: Shape) -> Frames {
    let sizes = layer.sizes();
    let constants = |at| {
        let (weights, bias) = gate(sizes, at, &layer.filters.weights, &layer.filters.bias);
        [writer.reals(&[sizes.units; 2], &weights), writer.reals(&[sizes.units], &bias)]
    };
    let gates = (0..layer.cell.gates()).map(constants).collect();
    let inputs = inputs.iter().map(|x| writer.leave(x, &flat(x.shape))).collect();
    let states = Nodes { writer, layer: Layer::Float(layer), sizes, inputs, gates }.run(output);
    writer.enter(&states, &flat(output), output)
}

/// The layer's sums.
pub fn fixed(op: &FixedRecurrent, layer: &mut FixedLayer) -> Frames {
    let (sizes, output, count) = (op.sizes(), layer.shape, layer.inputs.len());
    let input = |at: usize| {
        let x = layer.whole_input(at, if at == 0 { op.zero } else { 0 });
        let x = layer.writer.leave(&x, &flat(x.shape));
        let x = layer.writer.widen(&x);
        if at == 0 { layer.writer.shift_right(&x, -op.input_shift) } else { x }
    };
    let inputs = (0..count).map(input).collect();
    let writer = &mut *layer.writer;
    let constants = |at| {
        let (weights, biases) = gate(sizes, at, &op.weights, &op.biases);
        let weights = writer.doubles(&[sizes.units; 2], weights.into_iter().map(f64::from));
        [weights, writer.doubles(&[sizes.units], biases.into_iter().map(|bias| bias as f64))]
    };
    let gates = (0..op.cell.gates()).map(constants).collect();
    let states = Nodes { writer, layer: Layer::Fixed(op), sizes, inputs, gates }.run(output);
    let states = writer.narrow(&states);
    writer.enter(&states, &flat(output), output)
}

impl Nodes<'_> {
    /// The output's elements, in the stream's order.
    fn run(mut self, output: Shape) -> String {
        let (Sizes { cell, units, .. }, given) = (self.sizes, self.sizes.given());
        let steps = cell.run(&mut self, output.pixels());
        let states = Vec::from_iter(steps.iter().flat_map(|states| &states[..given]).map(String::as_str));
        let joined = self.writer.node("Concat", &states, vec![int("axis", 1)]);
        let place = |at: usize| at - at % output.channels + at % given * units + at % output.channels / given;
        self.take(&joined, (0..output.elements()).map(place))
    }

    fn take(&mut self, x: &str, places: impl Iterator<Item = usize>) -> String {
        let places = self.writer.list(&Vec::from_iter(places));
        self.writer.node("Gather", &[x, &places], vec![int("axis", 1)])
    }

    fn tanh(&mut self, tanh: &Tanh, x: &str, halved: bool) -> String {
        let index = self.writer.shift_right(x, tanh.shift as i32 + i32::from(halved));
        self.writer.look_up(&index, tanh.first(), &tanh.table)
    }
}

impl Arithmetic for Nodes<'_> {
    type Vector = String;

    fn input(&mut self, step: usize, gate: usize) -> String {
        let (sizes, x) = (self.sizes, self.inputs[0].clone());
        self.take(&x, sizes.rows(gate).map(|row| step * sizes.cell.gates() * sizes.units + row))
    }

    fn first(&mut self, state: usize) -> String {
        self.inputs.get(1 + state).cloned().unwrap_or_else(|| {
            let any = self.input(0, 0);
            self.pair(Pair::Subtract, &any, &any)
        })
    }

    fn weigh(&mut self, gate: usize, state: &String) -> String {
        let [weights, bias] = &self.gates[gate];
        let products = self.writer.node("MatMul", &[state, weights], Vec::new());
        let sums = self.writer.node("Add", &[&products, bias], Vec::new());
        if let Layer::Fixed(op) = self.layer { self.writer.shift_right(&sums, op.sum_shift as i32) } else { sums }
    }

    fn map(&mut self, map: Map, x: &String) -> String {
        match (self.layer, map) {
            (Layer::Float(op), _) => self.writer.activation(x, op.activation(map)),
            (Layer::Fixed(op), Map::Sigmoid) => {
                let tanh = self.tanh(&op.gates, x, true);
                self.writer.with_double("Add", &tanh, f64::from(1 << op.fraction))
            }
            (Layer::Fixed(op), Map::Tanh) => self.tanh(&op.gates, x, false),
            (Layer::Fixed(op), Map::Squash) => self.tanh(&op.memories, x, false),
            (Layer::Fixed(op), Map::Limit) => self.writer.saturate(x, [-op.limit, op.limit].map(i64::from)),
        }
    }

    fn pair(&mut self, pair: Pair, a: &String, b: &String) -> String {
        let operator = match pair {
            Pair::Add => "Add",
            Pair::Subtract => "Sub",
            Pair::Gate => "Mul",
        };
        let result = self.writer.node(operator, &[a, b], Vec::new());
        let (Layer::Fixed(op), Pair::Gate) = (self.layer, pair) else { return result };
        let biased = self.writer.with_double("Add", &result, f64::from(1 << op.fraction));
        self.writer.shift_right(&biased, op.fraction as i32 + 1)
    }
}
