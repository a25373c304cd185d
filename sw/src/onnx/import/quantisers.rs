//! QDQ's and QONNX's quantisers, and casts.

use super::call::{Call, Value, index};
use super::constant::{Constant, broadcast_dims, data_type, offsets, strides};
use super::proto::Type;
use super::stream::{Builder, Stream};
use super::{Outcome, refuse};
use crate::fixed::{Format, MAX_BITS, MAX_EXACT_BITS, Quantiser, Rounding};
use crate::float::Op;
use crate::ops::Bipolar;

/// `real = (code - zero_point) * scale`, where both broadcast to the tensor.
struct Grid {
    scale: Constant,
    zero_point: Constant,
}

/// The codes of an integer type, each meaning itself.
pub fn integers(of: Type) -> Outcome<Format> {
    if of.is_real() || of == Type::Bool || of.bits() > MAX_BITS {
        refuse!("{of:?} codes are not supported; use integers of up to {MAX_BITS} bits");
    }
    Ok(Format::new(of.bits(), of.is_signed_integer(), 1.0, 0))
}

impl Grid {
    /// From inputs 1 and 2.
    fn new(call: &Call, lay_out: impl Fn(&Constant) -> Outcome<Constant>) -> Outcome<Self> {
        let scale = lay_out(call.constant(1)?)?;
        if !scale.values.iter().all(|&scale| scale > 0.0 && (scale as f32).is_finite()) {
            refuse!("its scale must be positive");
        }
        Ok(Self { scale, zero_point: call.optional(2)?.map_or(Ok(Constant::scalar(0.0)), lay_out)? })
    }

    /// For the whole tensor, along `axis`, or for blocks along it.
    fn linear(call: &Call) -> Outcome<Self> {
        let (dims, block) = (call.input(0)?.dims(), call.int("block_size", 0)?.max(0) as usize);
        Self::new(call, |list| {
            if list.values.len() == 1 {
                return Ok(list.select(Vec::new(), &[0]));
            }
            let axis = index(call.int("axis", 1)?, dims.len())?;
            let size = |at: usize| if at == axis { block } else { 1 };
            if block == 0 {
                return Ok(list.along(axis, dims.len()));
            } else if !(0..dims.len()).map(|at| dims[at].div_ceil(size(at))).eq(list.dims.iter().copied()) {
                refuse!("its scale has the wrong shape for blocks of {block}");
            }
            let strides = strides(&list.dims);
            let axes = (0..dims.len()).map(|at| (0..dims[at]).map(|x| x / size(at) * strides[at]).collect());
            Ok(list.select(dims.to_vec(), &offsets(axes)))
        })
    }

    /// `codes` on this grid, if it is one for the whole tensor.
    fn format(&self, codes: Format) -> Option<Format> {
        let zero_point = self.zero_point.uniform().filter(|zero| zero.fract() == 0.0 && codes.holds(*zero as i32))?;
        Some(Format { scale: self.scale.uniform()? as f32, zero_point: zero_point as i32, ..codes })
    }

    fn quantise(&self, builder: &mut Builder, x: &Stream, codes: Format) -> Outcome<Stream> {
        let x = builder.reshape(x, broadcast_dims(&x.dims, &self.scale.dims)?)?;
        let (x, format) = match self.format(codes) {
            Some(format) => (x, format),
            None => (builder.affine(&x, &self.scale.map(Type::Double, f64::recip), &self.zero_point)?, codes),
        };
        Ok(Stream { codes: Some(format), ..builder.pointwise(&x, Op::Quantise(format.into())) })
    }

    /// QONNX's codes of `x`, as real values. It adds the zero point before it rounds, where ONNX adds it after.
    fn round(&self, builder: &mut Builder, x: &Stream, codes: Format, rounding: Rounding) -> Outcome<Stream> {
        let x = builder.reshape(x, broadcast_dims(&x.dims, &self.scale.dims)?)?;
        let order_is_free = |format: &Format| match rounding {
            Rounding::Floor | Rounding::Ceiling => true,
            Rounding::HalfEven => format.zero_point % 2 == 0,
            _ => format.zero_point == 0,
        };
        let (x, format) = match self.format(codes).filter(order_is_free) {
            Some(format) => (x, format),
            None => (builder.affine(&x, &self.scale.map(Type::Double, f64::recip), &self.zero_point)?, codes),
        };
        Ok(Stream { codes: Some(format), ..builder.pointwise(&x, Op::Quantise(Quantiser { format, rounding })) })
    }

    /// The real values of the codes of `x`; free if they were made on this grid.
    fn dequantise(&self, builder: &mut Builder, x: &Stream) -> Outcome<Stream> {
        let held = x.codes.ok_or("its input must be integers")?;
        let scale = self.scale.map(Type::Double, |scale| scale / f64::from(held.scale));
        let offset = self
            .scale
            .zip(&self.zero_point, Type::Double, |scale, zero| (f64::from(held.zero_point) - zero) * scale)?;
        builder.affine(&Stream { codes: None, ..x.clone() }, &scale, &offset)
    }

    fn dequantise_constant(&self, codes: &Constant) -> Outcome<Constant> {
        let steps = codes.zip(&self.zero_point, Type::Double, |code, zero| code - zero)?;
        let real = steps.zip(&self.scale, Type::Float, |steps, scale| steps * scale)?;
        let whole = steps.values.iter().all(|steps| steps.fract() == 0.0);
        let scales = self.scale.spread(&real.dims)?.into_iter().map(|scale| scale as f32);
        Ok(Constant { steps: whole.then(|| scales.collect()), ..real })
    }

    fn scaled(&self, x: &Constant) -> Outcome<Constant> {
        x.zip(&self.scale, Type::Float, |x, scale| x / scale)
    }
}

fn saturated(x: f64, codes: Format) -> f64 {
    x.clamp(codes.low.into(), codes.high.into())
}

pub fn quantize_linear(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let grid = Grid::linear(call)?;
    let of = match (call.optional(2)?, call.int("output_dtype", 0)?) {
        (Some(zero_point), _) => zero_point.of,
        (None, 0) => Type::Uint8,
        (None, code) => data_type(code)?,
    };
    if ![Type::Undefined as i64, Type::Float as i64].contains(&call.int("precision", 0)?) {
        refuse!("its `precision` must be float");
    }
    let codes = integers(of)?;
    Ok(match call.input(0)? {
        Value::Stream(x) if x.softmax.is_some() => x.clone().into(),
        Value::Stream(Stream { codes: Some(_), .. }) => refuse!("its input must be real numbers"),
        Value::Stream(x) => grid.quantise(builder, x, codes)?.into(),
        Value::Constant(x) => {
            grid.scaled(x)?.zip(&grid.zero_point, of, |x, zero| saturated(x.round_ties_even() + zero, codes))?.into()
        }
    })
}

/// Real values are `f32` whatever `output_dtype` says.
pub fn dequantize_linear(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let grid = Grid::linear(call)?;
    Ok(match call.input(0)? {
        Value::Stream(x) if x.softmax.is_some() => x.clone().into(),
        Value::Stream(x) => grid.dequantise(builder, x)?.into(),
        Value::Constant(x) => grid.dequantise_constant(x)?.into(),
    })
}

fn signs(builder: &mut Builder, x: &Value, grid: &Grid) -> Outcome<Value> {
    Ok(match (x, grid.scale.uniform()) {
        (Value::Constant(x), _) => {
            grid.dequantise_constant(&x.map(Type::Float, |x| if x < 0.0 { -1.0 } else { 1.0 }))?.into()
        }
        (Value::Stream(x), Some(scale)) => builder.pointwise(x, Op::Bipolar(Bipolar { scale: scale as f32 })).into(),
        (Value::Stream(x), None) => {
            let signs = builder.pointwise(x, Op::Bipolar(Bipolar { scale: 1.0 }));
            builder.affine(&signs, &grid.scale, &Constant::scalar(0.0))?.into()
        }
    })
}

pub fn bipolar(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    signs(builder, call.input(0)?, &Grid::new(call, |list| Ok(list.clone()))?)
}

fn rounding_mode(call: &Call, default: &str) -> Outcome<Rounding> {
    Ok(match call.text("rounding_mode", default)?.to_uppercase().as_str() {
        "ROUND" | "HALF_EVEN" => Rounding::HalfEven,
        "HALF_UP" => Rounding::HalfAwayFromZero,
        "HALF_DOWN" => Rounding::HalfTowardZero,
        "FLOOR" => Rounding::Floor,
        "CEIL" => Rounding::Ceiling,
        "UP" => Rounding::AwayFromZero,
        "DOWN" | "ROUND_TO_ZERO" => Rounding::TowardZero,
        mode => refuse!("the rounding mode {mode:?} is not one of QONNX's"),
    })
}

/// The width that input `at` holds.
fn width(call: &Call, at: usize, widest: u32) -> Outcome<f64> {
    let bits = call.constant(at)?.uniform().filter(|bits| bits.fract() == 0.0 && (1.0..=widest.into()).contains(bits));
    bits.ok_or(format!("its width must be one whole number from 1 to {widest}"))
}

/// The lowest and the highest code of a width.
fn ends(bits: f64, signed: bool, narrow: bool) -> [f64; 2] {
    let (half, cut) = ((bits - 1.0).exp2(), f64::from(narrow));
    if signed { [cut - half, half - 1.0] } else { [0.0, 2.0 * half - 1.0 - cut] }
}

/// `x` on `grid`, rounded and held between two codes.
fn rounded(builder: &mut Builder, x: &Value, grid: &Grid, [low, high]: [f64; 2], rounding: Rounding) -> Outcome<Value> {
    Ok(match x {
        Value::Stream(x) => {
            let codes = Format { low: low as i32, high: high as i32, scale: 1.0, zero_point: 0 };
            let x = grid.round(builder, x, codes, rounding)?;
            grid.dequantise(builder, &x)?.into()
        }
        Value::Constant(x) => {
            let code = |x: f64, zero: f64| rounding.apply((x + zero).clamp(low, high));
            grid.dequantise_constant(&grid.scaled(x)?.zip(&grid.zero_point, Type::Double, code)?)?.into()
        }
    })
}

pub fn quant(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (x, grid) = (call.input(0)?, Grid::new(call, |list| Ok(list.clone()))?);
    let (signed, narrow) = (call.flag("signed", true)?, call.flag("narrow", true)?);
    let bits = width(call, 3, if matches!(x, Value::Constant(_)) { 32 } else { MAX_EXACT_BITS - 1 })?;
    let rounding = rounding_mode(call, "ROUND")?;
    match x {
        Value::Stream(x) if x.softmax.is_some() => Ok(x.clone().into()),
        Value::Stream(Stream { codes: Some(_), .. }) => refuse!("its input must be real numbers"),
        // QONNX's executor reads one signed bit as -1 or 1.
        _ if signed && bits == 1.0 && grid.zero_point.uniform() == Some(0.0) => signs(builder, x, &grid),
        _ if signed && bits == 1.0 => refuse!("one signed bit needs a zero point of 0"),
        _ => rounded(builder, x, &grid, ends(bits, signed, narrow), rounding),
    }
}

/// Rounds to codes, and then drops their low bits. With five inputs, it neither saturates nor restores the scale.
/// With six, the fifth is the output's scale.
pub fn trunc(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let (grid, rounding) = (Grid::new(call, |list| Ok(list.clone()))?, rounding_mode(call, "FLOOR")?);
    let (unbounded, number) = (ends(MAX_EXACT_BITS.into(), true, true), Constant::scalar);
    let (factor, bounds, output) = if call.inputs.len() > 5 {
        let scale = call.constant(4)?;
        let factor = scale.zip(&grid.scale, Type::Double, |after, before| (after / before).log2().round().exp2())?;
        let bounds = ends(width(call, 5, MAX_EXACT_BITS - 1)?, call.flag("signed", true)?, call.flag("narrow", false)?);
        let zero_point = grid.zero_point.zip(&factor, Type::Double, |zero, factor| zero / factor)?;
        (factor, bounds, Grid { scale: scale.clone(), zero_point })
    } else {
        let dropped = width(call, 3, 32)? - width(call, 4, 32)?;
        (number(dropped.exp2()), unbounded, Grid { scale: grid.scale.clone(), zero_point: grid.zero_point.clone() })
    };
    if !factor.values.iter().all(|factor| (*factor as f32).is_normal()) {
        refuse!("its output's scale must be positive");
    }
    let whole = Format { low: unbounded[0] as i32, high: unbounded[1] as i32, scale: 1.0, zero_point: 0 };
    let x = grid.round(builder, call.stream(0)?, whole, Rounding::HalfEven)?;
    let codes = Grid { scale: number(1.0), zero_point: number(0.0) }.dequantise(builder, &x)?;
    let x = builder.affine(&codes, &factor.map(Type::Double, f64::recip), &number(0.0))?;
    let format = Format { low: bounds[0] as i32, high: bounds[1] as i32, ..whole };
    let x = Stream { codes: Some(format), ..builder.pointwise(&x, Op::Quantise(Quantiser { format, rounding })) };
    Ok(output.dequantise(builder, &x)?.into())
}

/// A stream whose values are the integers that `x` holds, if it holds any.
pub fn as_numbers(builder: &mut Builder, x: &Stream) -> Outcome<Stream> {
    let Some(held) = x.codes.filter(|held| (held.scale, held.zero_point) != (1.0, 0)) else {
        return Ok(Stream { codes: None, ..x.clone() });
    };
    let numbers = Grid { scale: Constant::scalar(1.0), zero_point: Constant::scalar(0.0) }.dequantise(builder, x)?;
    Ok(builder.pointwise(&numbers, Op::Quantise(Format { scale: 1.0, zero_point: 0, ..held }.into())))
}

pub fn cast(builder: &mut Builder, call: &Call) -> Outcome<Value> {
    let to = match call.input(1) {
        Ok(Value::Constant(like)) => like.of,
        Ok(Value::Stream(Stream { codes: None, .. })) => Type::Float,
        _ => data_type(call.int("to", 0)?)?,
    };
    Ok(match call.input(0)? {
        Value::Constant(x) => Constant { steps: x.steps.clone().filter(|_| to.is_real()), ..x.map(to, |x| x) }.into(),
        Value::Stream(_) if !to.is_real() => refuse!("a cast to {to:?} is supported only on constants"),
        Value::Stream(x) => as_numbers(builder, x)?.into(),
    })
}
