//! The supported operators, and those of them that work element by element or reduce.

use super::layer::{Layer, Value, borrowed};
use super::{layout, weighted};
use crate::onnx::import::{Outcome, refuse};
use crate::onnx::proto::Attribute;

pub fn translate(layer: &mut Layer) -> Outcome<()> {
    let operator = layer.operator;
    match operator.name.as_str() {
        "CONV_2D" | "DEPTHWISE_CONV_2D" => weighted::conv(layer),
        "TRANSPOSE_CONV" => weighted::transposed_conv(layer),
        "custom.Convolution2DTransposeBias" => weighted::mediapipe_transposed_conv(layer),
        "FULLY_CONNECTED" => weighted::fully_connected(layer),
        "BATCH_MATMUL" => weighted::mat_mul(layer),
        "UNIDIRECTIONAL_SEQUENCE_LSTM" => weighted::lstm(layer),
        "AVERAGE_POOL_2D" => weighted::pool(layer, "AveragePool"),
        "MAX_POOL_2D" => weighted::pool(layer, "MaxPool"),

        "ADD" => binary(layer, "Add", Some(0)),
        "SUB" => binary(layer, "Sub", Some(0)),
        "MUL" => binary(layer, "Mul", Some(0)),
        "DIV" => binary(layer, "Div", Some(0)),
        "MAXIMUM" => binary(layer, "Max", None),
        "MINIMUM" => binary(layer, "Min", None),
        "POW" => binary(layer, "Pow", None),
        "PRELU" => binary(layer, "PRelu", None),
        "ADD_N" => binary(layer, "Sum", None),
        "SQUARED_DIFFERENCE" => {
            let inputs = layer.inputs()?;
            let difference = layer.main("Sub", &borrowed(&inputs), Vec::new());
            let square = layer.main("Mul", &[&difference, &difference], Vec::new());
            layer.give(Value::last(square))
        }

        "MEAN" => reduce(layer, "ReduceMean"),
        "SUM" => reduce(layer, "ReduceSum"),
        "REDUCE_MAX" => reduce(layer, "ReduceMax"),
        "REDUCE_MIN" => reduce(layer, "ReduceMin"),
        "REDUCE_PROD" => reduce(layer, "ReduceProd"),
        "ARG_MAX" | "ARG_MIN" => {
            let (x, axis) = (layer.input(0)?, layer.number(1)?);
            let attributes = vec![Attribute::new("axis", axis), Attribute::new("keepdims", 0)];
            let y = layer.main(if operator.name == "ARG_MAX" { "ArgMax" } else { "ArgMin" }, &[&x], attributes);
            layer.give(Value::last(y))
        }
        "SOFTMAX" => {
            let (x, beta) = (layer.input(0)?, layer.tensors.to.reals(&[operator.options.number(0)?]));
            let x = layer.to().step("Mul", &[&x, &beta], Vec::new());
            let y = layer.main("Softmax", &[&x], Vec::new());
            layer.give(Value::last(y))
        }
        "LOG_SOFTMAX" => {
            let x = layer.input(0)?;
            let y = layer.main("LogSoftmax", &[&x], Vec::new());
            layer.give(Value::last(y))
        }

        "QUANTIZE" | "DEQUANTIZE" => layer.value(0).and_then(|x| layer.give_each(vec![x], &[0])),
        "CAST" => {
            let (x, output) = (layer.numbers(0)?, layer.output()?);
            let of = output.of.map_err(|reason| format!("its output {reason}"))?;
            if output.is_quantised() {
                refuse!("its output must not be quantised");
            }
            let y = layer.main("Cast", &[&x], vec![Attribute::new("to", of as i64)]);
            layer.give(Value::last(y))
        }

        "WHILE" => refuse!("loops are not supported; export a recurrent layer with a fixed batch and `unroll=True`"),
        "custom.TFLite_Detection_PostProcess" => refuse!("export the detector without its post-processing"),
        _ => layout::translate(layer).unwrap_or_else(|| pointwise(layer)),
    }
}

/// `activation` is the slot of the fused activation, if it has one.
fn binary(layer: &mut Layer, operator: &str, activation: Option<u16>) -> Outcome<()> {
    let values = (0..layer.operator.inputs.len()).map(|input| layer.value(input)).collect::<Outcome<Vec<_>>>()?;
    let channels_first = values.iter().all(|value| value.channels_first);
    let inputs = if channels_first { values.into_iter().map(|value| value.name).collect() } else { layer.inputs()? };
    let y = Value { name: layer.main(operator, &borrowed(&inputs), Vec::new()), channels_first };
    match activation {
        Some(slot) => layer.activate(y, slot),
        None => layer.give(y),
    }
}

fn reduce(layer: &mut Layer, operator: &str) -> Outcome<()> {
    let (x, axes, keeps) = (layer.input(0)?, layer.input(1)?, layer.operator.options.flag(0)?);
    // With no axes it does nothing. ONNX's own flag for that is set only where it is needed.
    let none = layer.tensor(1)?.shape.contains(&0);
    let attributes = [("keepdims", keeps), ("noop_with_empty_axes", none)];
    let y =
        layer.main(operator, &[&x, &axes], attributes.map(|(name, set)| Attribute::new(name, i64::from(set))).into());
    layer.give(Value::last(y))
}

/// The functions of one element that ONNX has too, with the same defaults.
const FUNCTIONS: [(&str, &str); 16] = [
    ("ABS", "Abs"),
    ("CEIL", "Ceil"),
    ("COS", "Cos"),
    ("ELU", "Elu"),
    ("EXP", "Exp"),
    ("FLOOR", "Floor"),
    ("HARD_SWISH", "HardSwish"),
    ("LOG", "Log"),
    ("LOGISTIC", "Sigmoid"),
    ("NEG", "Neg"),
    ("RELU", "Relu"),
    ("ROUND", "Round"),
    ("SIGN", "Sign"),
    ("SIN", "Sin"),
    ("SQRT", "Sqrt"),
    ("TANH", "Tanh"),
];

fn pointwise(layer: &mut Layer) -> Outcome<()> {
    let (name, options) = (layer.operator.name.as_str(), layer.operator.options);
    let value = layer.value(0);
    let x = value.as_ref().map_or("", |value| &value.name);
    let y = match name {
        "RELU6" => layer.clip(x, [0.0, 6.0]),
        "RELU_N1_TO_1" => layer.clip(x, [-1.0, 1.0]),
        "RELU_0_TO_1" => layer.clip(x, [0.0, 1.0]),
        "LEAKY_RELU" => layer.main("LeakyRelu", &[x], vec![Attribute::new("alpha", options.number::<f32>(0)?)]),
        "GELU" => {
            let form = if options.flag(0)? { "tanh" } else { "none" };
            layer.main("Gelu", &[x], vec![Attribute::new("approximate", form)])
        }
        "SQUARE" => layer.main("Mul", &[x, x], Vec::new()),
        "RSQRT" => {
            let root = layer.main("Sqrt", &[x], Vec::new());
            layer.main("Reciprocal", &[&root], Vec::new())
        }
        _ => {
            let known = FUNCTIONS.iter().find(|function| function.0 == name);
            layer.main(known.ok_or("this operator is not supported")?.1, &[x], Vec::new())
        }
    };
    layer.give(Value { name: y, ..value? })
}
