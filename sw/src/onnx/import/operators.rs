//! The supported operators. A node with an attribute that is not listed here is refused.

use super::call::{Call, Value};
use super::proto::Node;
use super::stream::{Builder, Stream, Use};
use super::{
    Outcome, arithmetic, dense, indexing, join, pad, pointwise, quantisers, recurrent, reduce, refuse, resize, spatial,
    upsample,
};

/// What a stream must be for an operator to take it.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Requirement {
    Reals,
    /// Integer tensors too.
    Codes,
    /// Also the inputs of a softmax that is left out, which it may only move or quantise.
    Anything,
}

pub struct Operator {
    attributes: &'static [&'static str],
    takes: Requirement,
    run: Run,
}

enum Run {
    /// It gives only its first output.
    First(fn(&mut Builder, &Call) -> Outcome<Value>),
    All(fn(&mut Builder, &Call) -> Outcome<Vec<Value>>),
}

const QONNX_DOMAINS: [&str; 3] = ["qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas"];
const QUANTISER: &[&str] = &["axis", "saturate", "block_size", "output_dtype", "precision"];
/// The last two are for a transposed one.
const CONV: &[&str] =
    &["auto_pad", "dilations", "group", "kernel_shape", "pads", "strides", "output_padding", "output_shape"];
const MAX_POOL: &[&str] = &["auto_pad", "ceil_mode", "dilations", "kernel_shape", "pads", "storage_order", "strides"];
const AVERAGE_POOL: &[&str] =
    &["auto_pad", "ceil_mode", "count_include_pad", "dilations", "kernel_shape", "pads", "strides"];
const REDUCTION: &[&str] = &["axes", "keepdims", "noop_with_empty_axes"];

/// Operators whose output has the shape of their largest input, so that the import can look for faults beyond them.
const SHAPE_KEEPING: &str = "Acos Asin Atan BatchNormalization Cosh Div GroupNormalization InstanceNormalization LRN \
    LayerNormalization LpNormalization Mul PRelu Pow Shrink Sinh Tan";

fn find(domain: &str, name: &str) -> Option<Operator> {
    use Requirement::{Anything, Codes, Reals};
    let operator = |attributes, takes, run| Some(Operator { attributes, takes, run: Run::First(run) });
    let several = |attributes, takes, run| Some(Operator { attributes, takes, run: Run::All(run) });
    match (name, domain) {
        ("Quant" | "IntQuant", _) if QONNX_DOMAINS.contains(&domain) => {
            return operator(&["narrow", "rounding_mode", "signed"], Anything, quantisers::quant);
        }
        ("Trunc", _) if QONNX_DOMAINS.contains(&domain) => {
            return operator(&["narrow", "rounding_mode", "signed"], Reals, quantisers::trunc);
        }
        ("BipolarQuant", _) if QONNX_DOMAINS.contains(&domain) => return operator(&[], Reals, quantisers::bipolar),
        ("QuantizeLinear" | "DequantizeLinear", "com.microsoft") | (_, "" | "ai.onnx") => {}
        _ => return None,
    }
    match name {
        "Conv" => operator(&CONV[..6], Reals, spatial::conv),
        "ConvTranspose" => operator(CONV, Reals, upsample::conv_transpose),
        "MaxPool" => operator(MAX_POOL, Codes, spatial::pool),
        "AveragePool" => operator(AVERAGE_POOL, Reals, spatial::pool),
        "GlobalAveragePool" | "GlobalMaxPool" => operator(&[], Reals, reduce::global_pool),
        "ReduceMean" | "ReduceMax" | "ReduceMin" | "ReduceSum" => operator(REDUCTION, Reals, reduce::reduce),
        "ArgMax" => operator(&["axis", "keepdims", "select_last_index"], Codes, reduce::arg_max),
        "ArgMin" => operator(&["axis", "keepdims", "select_last_index"], Reals, reduce::arg_max),
        "Pad" => operator(&["mode", "pads", "value"], Codes, pad::pad),
        "Resize" | "Upsample" => operator(resize::ATTRIBUTES, Codes, resize::resize),
        "DepthToSpace" => operator(&["blocksize", "mode"], Codes, upsample::move_blocks),
        "SpaceToDepth" => operator(&["blocksize"], Codes, upsample::move_blocks),
        "Gemm" => operator(&["alpha", "beta", "transA", "transB"], Reals, dense::gemm),
        "MatMul" => operator(&[], Reals, dense::mat_mul),
        "GRU" => several(recurrent::GRU, Reals, recurrent::recurrent),
        "LSTM" => several(recurrent::LSTM, Reals, recurrent::recurrent),

        "Add" | "Sum" | "Sub" | "Mul" | "Div" | "Pow" | "Max" | "Min" | "Equal" => {
            operator(&[], Reals, arithmetic::binary)
        }
        "Neg" => operator(&[], Reals, pointwise::negate),
        "Relu" | "Sigmoid" | "Tanh" => operator(&[], Reals, pointwise::activation),
        "LeakyRelu" => operator(&["alpha"], Reals, pointwise::activation),
        "PRelu" => operator(&[], Reals, pointwise::prelu),
        "HardSigmoid" => operator(&["alpha", "beta"], Reals, pointwise::hard_sigmoid),
        "Clip" => operator(&["min", "max"], Codes, pointwise::clip),
        "Elu" | "ThresholdedRelu" => operator(&["alpha"], Reals, pointwise::curve),
        _ if pointwise::is_curve(name) => operator(&[], Reals, pointwise::curve),
        "HardSwish" | "Mish" => operator(&[], Reals, pointwise::composite),
        "Celu" | "Swish" => operator(&["alpha"], Reals, pointwise::composite),
        "Selu" => operator(&["alpha", "gamma"], Reals, pointwise::composite),
        "Gelu" => operator(&["approximate"], Reals, pointwise::composite),
        "BatchNormalization" => {
            operator(&["epsilon", "momentum", "spatial", "training_mode"], Reals, arithmetic::batch_norm)
        }
        "Softmax" | "LogSoftmax" => operator(&["axis"], Reals, reduce::softmax),
        "Where" => operator(&[], Reals, arithmetic::choose),
        "Range" => operator(&[], Reals, arithmetic::range),
        "ReduceProd" => operator(REDUCTION, Reals, arithmetic::product),

        "QuantizeLinear" => operator(QUANTISER, Anything, quantisers::quantize_linear),
        "DequantizeLinear" => operator(QUANTISER, Anything, quantisers::dequantize_linear),
        // `saturate` and `round_mode` concern only 8-bit floats, which are refused.
        "Cast" | "CastLike" => operator(&["to", "saturate", "round_mode"], Anything, quantisers::cast),

        "Constant" => {
            operator(&["value", "value_float", "value_floats", "value_int", "value_ints"], Reals, indexing::constant)
        }
        "ConstantOfShape" => operator(&["value"], Reals, indexing::constant_of_shape),
        "Shape" => operator(&["start", "end"], Anything, indexing::shape),
        "Identity" => operator(&[], Anything, indexing::identity),
        "Dropout" => operator(&["ratio", "seed"], Anything, indexing::identity),
        "Reshape" => operator(&["allowzero"], Anything, indexing::reshape),
        "Flatten" => operator(&["axis"], Anything, indexing::flatten),
        "Squeeze" => operator(&["axes"], Anything, indexing::squeeze),
        "Unsqueeze" => operator(&["axes"], Anything, indexing::unsqueeze),
        "Transpose" => operator(&["perm"], Anything, indexing::transpose),
        "Gather" => operator(&["axis"], Codes, indexing::gather),
        "Slice" => operator(&["starts", "ends", "axes"], Codes, indexing::slice),
        "Expand" => operator(&[], Codes, indexing::expand),
        "Tile" => operator(&[], Codes, indexing::tile),
        "Concat" => operator(&["axis"], Codes, join::concat),
        "Split" => several(&["axis", "num_outputs", "split"], Codes, indexing::split),
        _ => None,
    }
}

/// Whether the node only moves or quantises its input.
pub fn passes_softmax(node: &Node) -> bool {
    find(&node.domain, &node.operator).is_some_and(|operator| operator.takes == Requirement::Anything)
}

pub fn keeps_shape(operator: &str) -> bool {
    SHAPE_KEEPING.split(' ').any(|name| name == operator)
}

/// The node's operator, if nothing that can be seen without its inputs rules it out.
pub fn screen(call: &Call) -> Outcome<Operator> {
    let (node, name) = (call.node, call.operator());
    let Some(operator) = find(&node.domain, name) else {
        if name.starts_with("QLinear") || name.ends_with("Integer") || name == "QGemm" {
            refuse!("integer operators are not supported; quantise the model in the QDQ format");
        }
        refuse!("this operator is not supported");
    };
    if let Some(other) = node.attributes.iter().find(|given| !operator.attributes.contains(&given.name.as_str())) {
        refuse!("the attribute `{}` is not supported", other.name.escape_debug());
    }
    let mode = call.text("mode", "constant")?;
    let trains_by_default = call.opset < 7 && ["BatchNormalization", "Dropout"].contains(&name);
    // Before opset 14, only training makes a batch normalisation give its statistics too.
    let gives_statistics = name == "BatchNormalization" && node.outputs.iter().skip(1).any(|output| !output.is_empty());
    if name == "Pad" && !pad::MODES.contains(&mode.as_str()) {
        refuse!("the mode {mode:?} is not supported; use one of {}", pad::MODES.join(", "));
    } else if gives_statistics || call.flag("training_mode", trains_by_default)? {
        refuse!("it is in training mode; export the model for inference");
    } else if call.ints("kernel_shape")?.is_some_and(|kernel| kernel.len() > 2) {
        refuse!("windows have one or two dimensions");
    }
    Ok(operator)
}

impl Operator {
    /// The node's outputs, as far as they are read.
    pub fn run(&self, builder: &mut Builder, call: &Call) -> Outcome<Vec<Value>> {
        let is_codes = |input: &Value| matches!(input, Value::Stream(Stream { codes: Some(_), .. }));
        if self.takes < Requirement::Codes && call.inputs.iter().flatten().any(is_codes) {
            refuse!("arithmetic on integer tensors is not supported; dequantise or cast them first");
        }
        let outputs = match self.run {
            Run::First(run) => vec![run(builder, call)?],
            Run::All(run) => run(builder, call)?,
        };
        if builder.uses.iter().skip(outputs.len()).any(|&it| it != Use::Unread) {
            refuse!("its output {} is not supported", outputs.len());
        }
        Ok(outputs)
    }
}
