//! GRU and LSTM. Each direction becomes a dense layer over the steps, and the cells after it.

use super::call::{Call, Value};
use super::constant::{Constant, elements};
use super::dense::{filters, product};
use super::join::join;
use super::pointwise::limited;
use super::proto::{Kind, Type};
use super::stream::{Builder, Plane, Stream, Use};
use super::{Outcome, refuse};
use crate::float::Op;
use crate::graph::Shape;
use crate::ops::{Cell, Recurrent};

pub const GRU: &[&str] = &["activations", "direction", "hidden_size", "layout", "linear_before_reset"];
/// `cell_clip` is TensorFlow Lite's bound on the memory.
pub const LSTM: &[&str] = &["activations", "cell_clip", "direction", "hidden_size", "input_forget", "layout"];

/// A node, as far as it is the same in both directions.
struct Layer<'a> {
    call: &'a Call<'a>,
    cell: Cell,
    units: usize,
    directions: usize,
    /// By sample, step and feature.
    x: Stream,
}

impl Layer<'_> {
    /// For each of the cell's rows in one direction, its place among ONNX's, where a direction has `each`.
    fn rows(&self, direction: usize, each: usize) -> Vec<usize> {
        let order: &[usize] = if self.cell == Cell::Lstm { &[0, 2, 1, 3] } else { &[1, 0, 2] };
        let mut rows = vec![0; order.len() * self.units];
        for (gate, unit) in (0..order.len()).flat_map(|gate| (0..self.units).map(move |unit| (gate, unit))) {
            rows[self.cell.row(self.units, gate, unit)] = direction * each + order[gate] * self.units + unit;
        }
        rows
    }

    /// One direction's rows of the weights at input `at`, which have `length` each.
    fn weights(&self, at: usize, direction: usize, length: usize) -> Outcome<Constant> {
        let (weights, count) = (self.call.constant(at)?, self.cell.gates() * self.units);
        if weights.dims != [self.directions, count, length] {
            refuse!("input {at} must have the shape {:?}, not {:?}", [self.directions, count, length], weights.dims);
        }
        let sources =
            Vec::from_iter(self.rows(direction, count).into_iter().flat_map(|row| row * length..(row + 1) * length));
        Ok(weights.select(vec![count, length], &sources))
    }

    /// The biases of the input and of the state. The second are zero wherever the first can take them.
    fn biases(&self, direction: usize) -> Outcome<(Vec<f64>, Vec<f64>)> {
        let count = self.cell.gates() * self.units;
        let dims = [self.directions, 2 * count];
        let all = self.call.optional(3)?.unwrap_or(&Constant::scalar(0.0)).spread(&dims)?;
        let split = |row: usize| {
            let is_reset = self.cell == Cell::GruResetAfter && row % count >= 2 * self.units;
            if is_reset { (all[row], all[row + count]) } else { (all[row] + all[row + count], 0.0) }
        };
        Ok(self.rows(direction, 2 * count).into_iter().map(split).unzip())
    }

    /// One direction's first states as vectors, unless they are all zero.
    fn first_states(&self, builder: &mut Builder, direction: usize) -> Outcome<Vec<Stream>> {
        let (zero, dims) = (Value::from(Constant::scalar(0.0)), [builder.batch, self.directions, self.units]);
        let given = Vec::from_iter((0..self.cell.states()).map(|state| self.call.input(5 + state).unwrap_or(&zero)));
        if given.iter().all(|state| matches!(state, Value::Constant(state) if state.uniform() == Some(0.0))) {
            return Ok(Vec::new());
        }
        let state = |given: &Value| {
            let state = match given {
                Value::Stream(state) => builder.reshape(state, dims.into())?,
                // Only tensors that depend on the input have a stream, so a constant is the input times zero.
                Value::Constant(state) => {
                    let any = builder.take(&self.x, vec![(1, vec![0; self.directions]), (2, vec![0; self.units])])?;
                    let fits = state.values.len() == elements(&dims)?;
                    let state = Constant {
                        dims: if fits { dims.into() } else { state.dims.clone() },
                        ..Constant::clone(state)
                    };
                    builder.affine(&any, &Constant::scalar(0.0), &state)?
                }
            };
            let state = builder.take(&state, vec![(1, vec![direction])])?;
            Ok(builder.arrange(&state, Plane::in_order(Shape::flat(self.units))))
        };
        given.into_iter().map(state).collect()
    }

    /// Every step's hidden state, the last one, and any last memory: by sample, step and unit.
    fn run(&self, builder: &mut Builder, direction: usize, backwards: bool) -> Outcome<Vec<Stream>> {
        let (&Self { call, cell, units, .. }, steps) = (self, self.x.dims[1]);
        let in_turn =
            || vec![(1, Vec::from_iter((0..steps).map(|step| if backwards { steps - 1 - step } else { step })))];
        let (weights, (bias, own_bias)) = (self.weights(1, direction, self.x.dims[2])?, self.biases(direction)?);
        let (name, x) = (builder.name.clone(), builder.take(&self.x, in_turn())?);
        builder.name += "_input";
        let gates = product(builder, &x, &weights, 1.0, &Constant::new(vec![bias.len()], bias, Type::Double));
        builder.name = name;
        let (gates, first_states) = (gates?, self.first_states(builder, direction)?);

        let gives_memory = cell == Cell::Lstm && builder.uses.get(2).is_some_and(|&it| it != Use::Unread);
        let (given, limit) = (1 + usize::from(gives_memory), call.float("cell_clip", f32::MAX)?);
        let filters = filters(&self.weights(2, direction, units)?, 1.0, own_bias)?;
        let shape = Shape { channels: given * units, ..builder.shape(&gates) };
        builder.spend(builder.shape(&gates), units)?;
        let inputs = Vec::from_iter([&gates].into_iter().chain(&first_states).map(|input| input.tensor));
        let tensor = builder.push(&inputs, shape, Op::Recurrent(Recurrent { cell, filters, limit, gives_memory }));
        let dims = vec![builder.batch, steps, units, given];
        let states = Stream { dims, tensor, places: Plane::in_order(shape).places.into(), ..gates };

        let mut hidden = builder.take(&states, vec![(3, vec![0])])?;
        if gives_memory {
            // This changes no value, and gives the hidden state codes of its own, which are far fewer than the memory's.
            hidden = limited(builder, &hidden, -1.0, 1.0);
        }
        let mut outputs = vec![builder.take(&hidden, in_turn())?, builder.take(&hidden, vec![(1, vec![steps - 1])])?];
        if gives_memory {
            outputs.push(builder.take(&states, vec![(1, vec![steps - 1]), (3, vec![1])])?);
        }
        outputs.iter().map(|y| builder.reshape(y, vec![builder.batch, y.dims[1], 1, units])).collect()
    }
}

/// Refuses the attributes and inputs that change the cell's equations.
fn check_plain(call: &Call, cell: Cell, directions: usize, steps: usize) -> Outcome<()> {
    let usual = &["Sigmoid", "Tanh", "Tanh"][..1 + cell.states()];
    let given = call
        .attribute("activations", Kind::Texts)?
        .map(|it| Vec::from_iter(it.texts.iter().map(|it| it.to_ascii_lowercase())));
    if given.is_some_and(|given| {
        !given.into_iter().eq(usual.repeat(directions).iter().map(|it| it.to_lowercase().into_bytes()))
    }) {
        refuse!("its `activations` must be {}", usual.join(", "));
    } else if call.optional(4)?.is_some_and(|lengths| lengths.uniform() != Some(steps as f64)) {
        refuse!("each sequence must have all {steps} steps");
    } else if call.flag("input_forget", false)? || call.optional(7)?.is_some_and(|it| it.uniform() != Some(0.0)) {
        refuse!("peepholes and coupled gates are not supported");
    }
    Ok(())
}

pub fn recurrent(builder: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
    let cell = match (call.operator(), call.flag("linear_before_reset", false)?) {
        ("LSTM", _) => Cell::Lstm,
        (_, true) => Cell::GruResetAfter,
        _ => Cell::Gru,
    };
    let backwards: &[bool] = match call.text("direction", "forward")?.as_str() {
        "forward" => &[false],
        "reverse" => &[true],
        "bidirectional" => &[false, true],
        other => refuse!("`direction` cannot be {other:?}"),
    };
    let (x, batch_first, directions) = (call.stream(0)?, call.flag("layout", false)?, backwards.len());
    let (&[first, second, features], &[_, _, units @ 1..=usize::MAX]) = (&x.dims[..], &call.constant(2)?.dims[..])
    else {
        refuse!("its input and its weights must have three axes");
    };
    let (batch, steps) = if batch_first { (first, second) } else { (second, first) };
    if batch != builder.batch || batch > 1 && !batch_first {
        refuse!(
            "it must take one sequence for each sample; export the model with a batch of one, or a free one, first"
        );
    } else if call.int("hidden_size", units as i64)? != units as i64 {
        refuse!("`hidden_size` is not the size of its weights");
    }
    check_plain(call, cell, directions, steps)?;

    let layer = Layer { call, cell, units, directions, x: builder.reshape(x, vec![batch, steps, features])? };
    let run = |(direction, &backwards): (usize, &bool)| layer.run(builder, direction, backwards);
    let runs = backwards.iter().enumerate().map(run).collect::<Outcome<Vec<_>>>()?;
    let output = |at: usize| {
        let (parts, steps) = (Vec::from_iter(runs.iter().map(|run| &run[at])), runs[0][at].dims[1]);
        let y = if directions == 1 {
            parts[0].clone()
        } else {
            let parts = parts
                .iter()
                .map(|part| builder.reshape(part, vec![batch, steps, units]))
                .collect::<Outcome<Vec<_>>>()?;
            join(builder, &Vec::from_iter(&parts), vec![batch, steps, directions * units], 2)
        };
        let dims = if batch_first { [batch, steps, directions, units] } else { [steps, directions, batch, units] };
        let is_kept = |&axis: &usize| at == 0 || axis != usize::from(batch_first);
        Ok(builder.reshape(&y, (0..4).filter(is_kept).map(|axis| dims[axis]).collect())?.into())
    };
    (0..runs[0].len()).map(output).collect()
}
