//! Each float operation as ONNX nodes.

use super::writer::{Frames, Writer, float, int, ints};
use crate::fixed::{Format, MAX_BITS, Quantiser, Rounding};
use crate::float::{Activation, AveragePool, Filters, Op};
use crate::graph::{Layout, Shape};
use crate::onnx::Port;
use crate::onnx::proto::{Attribute, Type};
use crate::window::Window;

/// Before and after the rows, then the columns.
pub type Padding = [[usize; 2]; 2];

const DILATED_AVERAGE_OPSET: i64 = 19;
const WIDE_CODES_OPSET: i64 = 21;

fn sliding(window: Window, [rows, columns]: Padding) -> Vec<Attribute> {
    let axes = [window.rows, window.columns];
    let dilations = axes.map(|axis| axis.dilation);
    let mut attributes = vec![
        ints("kernel_shape", &axes.map(|axis| axis.size)),
        ints("strides", &axes.map(|axis| axis.stride)),
        ints("pads", &[rows[0], columns[0], rows[1], columns[1]]),
    ];
    attributes.extend((dilations != [1, 1]).then(|| ints("dilations", &dilations)));
    attributes
}

/// `weights`, which go by filter, position and channel, by filter, channel and position.
fn channels_first(weights: &[f32], filters: usize, depth: usize) -> Vec<f32> {
    Port { dims: vec![depth, weights.len() / filters / depth], channels_first: true }.from_stream(weights)
}

impl Writer {
    pub fn op(&mut self, op: &Op, inputs: &[Frames], shape: Shape) -> Frames {
        let x = &inputs[0];
        match op {
            Op::Conv { window, groups, filters } => {
                let (x, depth) = (self.shaped(x, false), x.shape.channels / groups);
                let [weights, bias] =
                    self.filters(filters, &[shape.channels, depth, window.rows.size, window.columns.size], depth);
                let attributes = [sliding(*window, window.padding()), vec![int("group", *groups)]].concat();
                Frames { name: self.node("Conv", &[&x.name, &weights, &bias], attributes), shape, flat: false }
            }
            Op::Dense { filters } => {
                let [weights, bias] = self.filters(filters, &[shape.channels, x.shape.elements()], x.shape.channels);
                let x = self.shaped(x, true);
                Frames {
                    name: self.node("Gemm", &[&x.name, &weights, &bias], vec![int("transB", 1)]),
                    shape,
                    flat: true,
                }
            }
            Op::MaxPool { window } => {
                // Runtimes take only padding that is smaller than the kernel.
                let wide =
                    [window.rows, window.columns].iter().any(|axis| axis.padding.iter().any(|&pad| pad >= axis.size));
                let (outside, inside) =
                    if wide { (window.padding(), [[0; 2]; 2]) } else { ([[0; 2]; 2], window.padding()) };
                let x = self.pad(x, outside, f32::MIN);
                Frames { name: self.node("MaxPool", &[&x.name], sliding(*window, inside)), shape, flat: false }
            }
            Op::AveragePool(AveragePool { window, counted_padding }) => {
                let uncounted =
                    [0, 1].map(|axis| [0, 1].map(|side| window.padding()[axis][side] - counted_padding[axis][side]));
                self.needs_opset(if window.rows.dilation * window.columns.dilation > 1 {
                    DILATED_AVERAGE_OPSET
                } else {
                    0
                });
                let x = self.pad(x, *counted_padding, 0.0);
                Frames { name: self.node("AveragePool", &[&x.name], sliding(*window, uncounted)), shape, flat: false }
            }
            Op::Affine { scale, offset } => self.affine(x, scale, offset, false),
            Op::Activation(activation) => x.named(self.activation(&x.name, *activation)),
            Op::Quantise(format) => self.quantise(x, *format),
            Op::Round(quantiser) => self.round(x, *quantiser),
            Op::Bipolar { scale } => {
                let [zero, low, high] = [0.0, -scale, *scale].map(|value| self.reals(&[], &[value]));
                let negative = self.node("Less", &[&x.name, &zero], Vec::new());
                x.named(self.node("Where", &[&negative, &low, &high], Vec::new()))
            }
            Op::Add => self.join("Add", inputs, shape, Vec::new()),
            Op::Pad { window, value } => self.pad(x, window.padding(), *value),
            Op::Layout(Layout::Concat) => self.join("Concat", inputs, shape, vec![int("axis", 1)]),
            Op::Layout(layout) => {
                let flat = |shape: Shape| Port::channels_last(Shape::flat(shape.elements()));
                let mut name = self.leave(x, &flat(x.shape));
                if let Layout::Reorder { sources } = layout {
                    let sources = self.integers(Type::Int64, &[sources.len()], sources.iter().map(|&at| at.into()));
                    name = self.node("Gather", &[&name, &sources], vec![int("axis", 1)]);
                }
                self.enter(&name, &flat(shape), shape)
            }
        }
    }

    fn join(&mut self, operator: &str, inputs: &[Frames], shape: Shape, attributes: Vec<Attribute>) -> Frames {
        let flat = inputs[0].flat;
        let names: Vec<String> = inputs.iter().map(|x| self.shaped(x, flat).name).collect();
        Frames {
            name: self.node(operator, &names.iter().map(String::as_str).collect::<Vec<_>>(), attributes),
            shape,
            flat,
        }
    }

    /// The weights, of `dims` over `depth` channels, and the bias.
    fn filters(&mut self, filters: &Filters, dims: &[usize], depth: usize) -> [String; 2] {
        let (weights, bias) = (channels_first(&filters.weights, dims[0], depth), self.reals(&dims[..1], &filters.bias));
        let Some(steps) = &filters.steps else { return [self.reals(dims, &weights), bias] };
        let rows = weights.chunks(weights.len() / steps.len()).zip(steps);
        let codes: Vec<i64> = rows.flat_map(|(row, step)| row.iter().map(move |w| (w / step).round() as i64)).collect();
        let of = if codes.iter().all(|&code| i8::try_from(code).is_ok()) { Type::Int8 } else { Type::Int32 };
        let zeros = self.integers(of, &dims[..1], vec![0; dims[0]]);
        let (codes, steps) = (self.integers(of, dims, codes), self.reals(&dims[..1], steps));
        [self.node("DequantizeLinear", &[&codes, &steps, &zeros], vec![int("axis", 0)]), bias]
    }

    /// `x` with rows and columns, surrounded by `value`.
    pub fn pad(&mut self, x: &Frames, padding @ [rows, columns]: Padding, value: f32) -> Frames {
        let x = self.shaped(x, false);
        if padding == [[0; 2]; 2] {
            return x;
        }
        let (pads, value) =
            (self.list(&[0, 0, rows[0], columns[0], 0, 0, rows[1], columns[1]]), self.reals(&[], &[value]));
        let shape =
            Shape::new(rows[0] + x.shape.height + rows[1], columns[0] + x.shape.width + columns[1], x.shape.channels);
        Frames { name: self.node("Pad", &[&x.name, &pads, &value], Vec::new()), shape, flat: false }
    }

    /// `x * scale + offset`, with one of each for every channel, or for every pixel.
    pub fn affine(&mut self, x: &Frames, scale: &[f32], offset: &[f32], by_pixel: bool) -> Frames {
        let dims = match (by_pixel, x.flat) {
            (_, true) => vec![scale.len()],
            (true, _) => vec![x.shape.height, x.shape.width],
            (false, _) => vec![scale.len(), 1, 1],
        };
        let steps = [("Mul", scale, 1.0), ("Add", offset, 0.0)];
        let needed = steps.into_iter().filter(|(_, values, identity)| values.iter().any(|value| value != identity));
        x.named(needed.fold(x.name.clone(), |name, (operator, values, _)| {
            let values = self.reals(&dims, values);
            self.node(operator, &[&name, &values], Vec::new())
        }))
    }

    pub fn activation(&mut self, x: &str, activation: Activation) -> String {
        match activation {
            Activation::Relu => self.node("Relu", &[x], Vec::new()),
            Activation::LeakyRelu { slope } => self.node("LeakyRelu", &[x], vec![float("alpha", slope)]),
            Activation::Clip { low, high } => {
                let [low, high] = [low, high].map(|bound| self.reals(&[], &[bound]));
                self.node("Clip", &[x, &low, &high], Vec::new())
            }
            Activation::Sigmoid => self.node("Sigmoid", &[x], Vec::new()),
            Activation::Tanh => self.node("Tanh", &[x], Vec::new()),
        }
    }

    fn unary(&mut self, operator: &str, x: &str) -> String {
        self.node(operator, &[x], Vec::new())
    }

    fn with_number(&mut self, operator: &str, x: &str, number: f32) -> String {
        let number = self.reals(&[], &[number]);
        self.node(operator, &[x, &number], Vec::new())
    }

    /// `x` as whole numbers.
    pub fn whole(&mut self, x: &str, rounding: Rounding) -> String {
        let (operator, nudge) = match rounding {
            Rounding::HalfEven => return self.unary("Round", x),
            Rounding::Floor => return self.unary("Floor", x),
            Rounding::Ceiling => return self.unary("Ceil", x),
            Rounding::ToOdd => {
                let half = self.with_number("Mul", x, 0.5);
                let (below, above) = (self.unary("Floor", &half), self.unary("Ceil", &half));
                return self.node("Add", &[&below, &above], Vec::new());
            }
            Rounding::HalfAwayFromZero => ("Floor", 0.5),
            Rounding::HalfTowardZero => ("Ceil", -0.5),
            Rounding::AwayFromZero => ("Ceil", 0.0),
            Rounding::TowardZero => ("Floor", 0.0),
        };
        let (sign, size) = (self.unary("Sign", x), self.unary("Abs", x));
        let size = self.with_number("Add", &size, nudge);
        let size = self.unary(operator, &size);
        self.node("Mul", &[&sign, &size], Vec::new())
    }

    /// A quantiser that the QDQ form cannot say, in plain arithmetic.
    pub fn round(&mut self, x: &Frames, Quantiser { format, rounding }: Quantiser) -> Frames {
        let steps = self.with_number("Div", &x.name, format.scale);
        let steps = self.whole(&steps, rounding);
        let [low, high] = [format.low, format.high].map(|code| (code - format.zero_point) as f32);
        let steps = self.activation(&steps, Activation::Clip { low, high });
        x.named(self.with_number("Mul", &steps, format.scale))
    }

    /// A format narrower than its integer type is clipped: as codes at 8 bits, where runtimes can, and else before.
    pub fn quantise(&mut self, x: &Frames, format: Format) -> Frames {
        if format.bits() > MAX_BITS {
            return self.round(x, format.into());
        } else if !format.holds(format.zero_point) {
            // ONNX keeps a zero point in the codes' own type.
            let origin = format.real(format.low);
            let moved = self.affine(x, &[1.0], &[-origin], false);
            let rounded = self.quantise(&moved, Format { zero_point: format.low, ..format });
            return self.affine(&rounded, &[1.0], &[origin], false);
        }
        let whole = |of: Type| Format::new(of.bits(), of.is_signed_integer(), format.scale, format.zero_point);
        let holds = |of: &Type| whole(*of).holds(format.low) && whole(*of).holds(format.high);
        let of = [Type::Uint8, Type::Int8, Type::Uint16].into_iter().find(holds).unwrap_or(Type::Int16);
        let (narrow, wide) = (format != whole(of), of.bits() > 8);
        self.needs_opset(if wide { WIDE_CODES_OPSET } else { 0 });
        let (scale, zero) = (self.reals(&[], &[format.scale]), self.integers(of, &[], [format.zero_point.into()]));
        let clip = Activation::Clip { low: format.real(format.low), high: format.real(format.high) };
        let real = if narrow && wide { self.activation(&x.name, clip) } else { x.name.clone() };
        let mut codes = self.node("QuantizeLinear", &[&real, &scale, &zero], Vec::new());
        if narrow && !wide {
            let [low, high] = [format.low, format.high].map(|code| self.integers(of, &[], [code.into()]));
            codes = self.node("Clip", &[&codes, &low, &high], Vec::new());
        }
        x.named(self.node("DequantizeLinear", &[&codes, &scale, &zero], Vec::new()))
    }
}
