//! The ONNX nodes that several operators are made of: padding, affine maps, activations and rounding.

use super::writer::{Frames, Writer, float, ints};
use crate::fixed::{Format, MAX_BITS, Quantiser, Rounding};
use crate::graph::Shape;
use crate::onnx::proto::{Attribute, Type};
use crate::ops::Activation;
use crate::window::Window;

/// Before and after the rows, then the columns.
pub type Padding = [[usize; 2]; 2];

const WIDE_CODES_OPSET: i64 = 21;

pub fn sliding(window: Window, [rows, columns]: Padding) -> Vec<Attribute> {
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

/// Whether a pool may have this padding itself. Runtimes take only padding that is smaller than the kernel.
pub fn is_pool_padding(window: Window, padding: Padding) -> bool {
    [window.rows, window.columns].iter().zip(padding).all(|(axis, sides)| sides.iter().all(|&side| side < axis.size))
}

impl Writer {
    pub fn join(&mut self, operator: &str, inputs: &[Frames], shape: Shape, attributes: Vec<Attribute>) -> Frames {
        let flat = inputs[0].flat;
        let names: Vec<String> = inputs.iter().map(|x| self.shaped(x, flat).name).collect();
        Frames {
            name: self.node(operator, &names.iter().map(String::as_str).collect::<Vec<_>>(), attributes),
            shape,
            flat,
        }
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

    pub fn with_number(&mut self, operator: &str, x: &str, number: f32) -> String {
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
