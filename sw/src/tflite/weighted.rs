//! Convolutions, pools, products and the LSTM.

use super::layer::{Layer, Value, borrowed};
use crate::onnx::import::{Outcome, refuse};
use crate::onnx::proto::{Attribute, Type};

/// A pair of options that the file has as width, then height.
fn pair(layer: &Layer, slot: u16, default: i32) -> Outcome<Vec<i64>> {
    Ok(vec![layer.operator.int(slot + 1, default)?, layer.operator.int(slot, default)?])
}

/// The padding and the strides, which are the first three options of each window.
fn window(layer: &Layer) -> Outcome<Vec<Attribute>> {
    let padding = if layer.operator.options.flag(0)? { "VALID" } else { "SAME_UPPER" };
    Ok(vec![Attribute::new("auto_pad", padding), Attribute::new("strides", pair(layer, 1, 0)?)])
}

/// The weights at input 1, which multiply the input `data`.
fn weights(layer: &mut Layer, data: usize) -> Outcome<String> {
    if layer.tensor(data)?.of == Ok(Type::Float) && layer.tensor(1)?.of == Ok(Type::Uint8) {
        refuse!("it has float data and uint8 weights, which runtimes read in different ways; convert the model again");
    }
    layer.input(1)
}

pub fn pool(layer: &mut Layer, operator: &str) -> Outcome<()> {
    let attributes = [window(layer)?, vec![Attribute::new("kernel_shape", pair(layer, 3, 0)?)]].concat();
    let x = layer.image(0)?;
    let y = Value::first(layer.main(operator, &[&x], attributes));
    match operator == "MaxPool" && !layer.operator.options.flag(5)? {
        true => layer.give_each(vec![y], &[0]),
        false => layer.activate(y, 5),
    }
}

pub fn conv(layer: &mut Layer) -> Outcome<()> {
    let (channels, depth) = (layer.tensor(0)?.shape.get(3), layer.tensor(1)?.shape.get(3).copied().unwrap_or(1));
    let (order, activation, groups) = if layer.operator.name == "CONV_2D" {
        ([0, 3, 1, 2], 3, channels.map_or(1, |channels| channels / depth.max(1)))
    } else {
        ([3, 0, 1, 2], 4, channels.copied().unwrap_or(depth / layer.operator.int(3, 0)?.max(1)))
    };
    let own = [Attribute::new("dilations", pair(layer, activation + 1, 1)?), Attribute::new("group", groups)];
    let attributes = [&window(layer)?[..], &own].concat();
    let (x, weights, bias) = (layer.image(0)?, weights(layer, 0)?, layer.bias(2, [0, 1])?);
    let weights = layer.to().transpose(&weights, &order);
    let y = layer.main("Conv", &[&x, &weights, &bias], attributes);
    layer.activate(Value::first(y), activation)
}

/// A transposed convolution of the input `data`, whose output has the shape `output` if that is known.
fn grow(layer: &mut Layer, [data, bias]: [usize; 2], same: bool, strides: Vec<i64>, output: &[i64]) -> Outcome<String> {
    let (input, kernel) = (&layer.tensor(data)?.shape, &layer.tensor(1)?.shape);
    if kernel.len() != 4 || strides.iter().any(|&stride| stride < 1) {
        refuse!("it needs weights with four axes, and strides of at least 1");
    }
    let (mut pads, mut extra) = (vec![0; 4], vec![0; 2]);
    for (axis, &stride) in strides.iter().enumerate() {
        let size = kernel[axis + 1];
        // How much shorter the output is than the products reach. Keras asks for whole strides.
        let cut = match (input.get(axis + 1), output.get(axis + 1)) {
            (Some(input), Some(output)) => (input - 1) * stride + size - output,
            _ if same => size - stride,
            _ => (size - stride).min(0),
        };
        if !(if same { size - stride..size } else { 1 - stride..1 }).contains(&cut) {
            refuse!("its output's shape does not suit its input's");
        }
        let before = cut.max(0) / 2;
        (pads[axis], pads[axis + 2], extra[axis]) = (before, cut.max(0) - before, (-cut).max(0));
    }
    let (x, weights, bias) = (layer.image(data)?, weights(layer, data)?, layer.bias(bias, [data, 1])?);
    let weights = layer.to().transpose(&weights, &[3, 0, 1, 2]);
    let attributes = [("strides", strides), ("pads", pads), ("output_padding", extra)];
    let attributes = attributes.map(|(name, list)| Attribute::new(name, list)).into();
    Ok(layer.main("ConvTranspose", &[&x, &weights, &bias], attributes))
}

pub fn transposed_conv(layer: &mut Layer) -> Outcome<()> {
    let (same, stored) = (!layer.operator.options.flag(0)?, layer.list(0).unwrap_or_default());
    let y = grow(layer, [2, 3], same, pair(layer, 1, 0)?, &stored)?;
    // This changes nothing, but is refused unless the output has the shape that the model asks for.
    let (shape, order) = (layer.input(0)?, layer.to().list(&[0, 3, 1, 2]));
    let shape = layer.to().step("Gather", &[&shape, &order], Vec::new());
    let y = layer.to().step("Expand", &[&y, &shape], Vec::new());
    layer.activate(Value::first(y), 3)
}

/// Its options are three `int32`: the padding, where 1 is same and 2 is valid, and the strides across and down.
pub fn mediapipe_transposed_conv(layer: &mut Layer) -> Outcome<()> {
    let options = layer.operator.custom_options.as_chunks().0.iter().take(4).map(|&bytes| i32::from_le_bytes(bytes));
    let [padding @ (1 | 2), across, down] = Vec::from_iter(options)[..] else { refuse!("its options are unknown") };
    let y = grow(layer, [0, 2], padding == 1, vec![down.into(), across.into()], &layer.output()?.shape)?;
    layer.give(Value::first(y))
}

pub fn fully_connected(layer: &mut Layer) -> Outcome<()> {
    let options = layer.operator.options;
    if options.flag(1)? {
        refuse!("shuffled weights are not supported");
    }
    let (x, weights, bias) = (layer.input(0)?, weights(layer, 0)?, layer.bias(2, [0, 1])?);
    let &[_, length] = &layer.tensor(1)?.shape[..] else { refuse!("its weights must be a matrix") };
    let to = layer.to();
    let rows = to.list(&[-1, length]);
    let y = if options.flag(2)? {
        let weights = to.transpose(&weights, &[1, 0]);
        let y = to.main("MatMul", &[&x, &weights], Vec::new());
        if bias.is_empty() { y } else { to.step("Add", &[&y, &bias], Vec::new()) }
    } else {
        let rows = to.step("Reshape", &[&x, &rows], Vec::new());
        to.main("Gemm", &[&rows, &weights, &bias], vec![Attribute::new("transB", 1)])
    };
    layer.activate(Value::last(y), 0)
}

pub fn mat_mul(layer: &mut Layer) -> Outcome<()> {
    let mut operands = Vec::new();
    for input in 0..2 {
        let (x, rank) = (layer.input(input)?, layer.tensor(input)?.shape.len().clamp(2, 8) as i64);
        let swapped = Vec::from_iter((0..rank - 2).chain([rank - 1, rank - 2]));
        operands.push(if layer.operator.options.flag(input as u16)? { layer.to().transpose(&x, &swapped) } else { x });
    }
    let y = layer.main("MatMul", &borrowed(&operands), Vec::new());
    layer.give(Value::last(y))
}

/// The runtime keeps the state in two variables. Here each frame starts from zero, as after resetting them.
pub fn lstm(layer: &mut Layer) -> Outcome<()> {
    let options = layer.operator.options;
    let extras = [(9..12, "peepholes"), (16..18, "a projection"), (20..24, "layer normalisation")];
    if let Some((_, extra)) = extras.into_iter().find(|(inputs, _)| inputs.clone().any(|input| layer.has(input))) {
        refuse!("an LSTM with {extra} is not supported");
    } else if !layer.has(1) || options.number::<u8>(0)? != 4 || options.flag(5)? {
        refuse!("it must have all four gates, full recurrent weights, and tanh as its activation");
    } else if !(layer.tensor(18)?.is_variable && layer.tensor(19)?.is_variable) {
        refuse!("its state must be in variables");
    }
    let units = *layer.tensor(1)?.shape.first().ok_or("its weights must be matrices")?;
    // The file has the gates as input, forget, cell, output.
    let mut gates = |first: usize, dims: &[i64]| {
        let parts = [0, 3, 1, 2].map(|gate| layer.input(first + gate)).into_iter().collect::<Outcome<Vec<_>>>()?;
        let to = layer.to();
        let (all, dims) = (to.step("Concat", &borrowed(&parts), vec![Attribute::new("axis", 0)]), to.list(dims));
        Outcome::Ok(to.step("Reshape", &[&all, &dims], Vec::new()))
    };
    let (weights, recurrent, bias) = (gates(1, &[1, 4 * units, -1])?, gates(5, &[1, -1, units])?, gates(12, &[1, -1])?);
    let (x, time_major, clip) = (layer.input(0)?, options.flag(3)?, options.number::<f32>(1)?);
    let to = layer.to();
    let zero = to.reals(&[0.0]);
    let zeros = to.step("Mul", &[&bias, &zero], Vec::new());
    let bias = to.step("Concat", &[&bias, &zeros], vec![Attribute::new("axis", 1)]);
    let mut attributes = vec![Attribute::new("hidden_size", units), Attribute::new("layout", i64::from(!time_major))];
    attributes.extend((clip > 0.0).then(|| Attribute::new("cell_clip", clip)));
    let y = to.main("LSTM", &[&x, &weights, &recurrent, &bias], attributes);
    let direction = to.list(&[if time_major { 1 } else { 2 }]);
    let y = to.step("Squeeze", &[&y, &direction], Vec::new());
    layer.give(Value::last(y))
}
