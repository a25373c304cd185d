//! The ONNX tensors that stand for a model's own, and one operator's view of them.

use super::schema::{Operator, Tensor};
use crate::onnx::import::{Constant, Outcome, Translation, refuse};
use crate::onnx::proto::{self, Attribute, Type};

/// The most bytes in a constant that lists axes or sizes.
const MAX_LIST: usize = 4096;

/// An ONNX tensor of real values.
#[derive(Clone)]
pub struct Value {
    pub name: String,
    /// Whether it is an image with its channels moved first, as ONNX's windows need them.
    pub channels_first: bool,
}

impl Value {
    /// One in the model's own order.
    pub fn last(name: String) -> Self {
        Self { name, channels_first: false }
    }

    pub fn first(name: String) -> Self {
        Self { name, channels_first: true }
    }
}

pub struct Tensors<'a> {
    pub to: Translation,
    all: &'a [Tensor],
    pub values: Vec<Option<Value>>,
    /// The constants that hold each tensor's scale and zero point, once they are needed.
    grids: Vec<Option<[String; 2]>>,
}

impl Tensor {
    fn usable(&self) -> Outcome<Type> {
        self.of.map_err(|reason| format!("the tensor {:?} {reason}", self.name))
    }

    fn stored(&self) -> Outcome<proto::Tensor> {
        let (dims, data_type) = (self.shape.clone(), self.usable()?.into());
        if self.data.is_empty() && !dims.contains(&0) {
            refuse!("nothing before it gives the tensor {:?}", self.name);
        }
        let bits = dims.iter().try_fold(i64::from(self.usable()?.bits()), |bits, &dim| bits.checked_mul(dim));
        if dims.len() > 8 || bits.map(|bits| (bits as u64).div_ceil(8)) != Some(self.data.len() as u64) {
            refuse!("the {} bytes of the tensor {:?} do not suit its shape", self.data.len(), self.name);
        }
        Ok(proto::Tensor { dims, data_type, raw: self.data.clone(), ..proto::Tensor::default() })
    }

    pub fn is_quantised(&self) -> bool {
        !self.scales.is_empty()
    }

    fn has_codes_of(&self, other: &Self) -> bool {
        (self.of, &self.scales, &self.zero_points) == (other.of, &other.scales, &other.zero_points)
    }
}

impl<'a> Tensors<'a> {
    pub fn new(all: &'a [Tensor], to: Translation) -> Self {
        Self { to, all, values: vec![None; all.len()], grids: vec![None; all.len()] }
    }

    /// The scale and the zero point of a quantised tensor.
    pub fn grid(&mut self, at: usize) -> Outcome<[String; 2]> {
        if let Some(grid) = &self.grids[at] {
            return Ok(grid.clone());
        }
        let tensor @ Tensor { scales, zero_points, .. } = &self.all[at];
        let of = tensor.usable()?;
        if ![1, scales.len()].contains(&zero_points.len()) || scales.len() > 1 && tensor.data.is_empty() {
            refuse!("the tensor {:?} must have one scale and one zero point, unless it holds weights", tensor.name);
        }
        // The zero point's type is that of the codes that an operator gives.
        let of = if tensor.data.is_empty() && of.bits() >= 8 { of } else { Type::Int64 };
        let zero_points = self.to.integers(of, &[zero_points.len() as i64], zero_points);
        Ok(self.grids[at].insert([self.to.reals(scales), zero_points]).clone())
    }

    /// Gives a tensor the numbers that `name` holds, which are codes if it is quantised.
    pub fn enter(&mut self, at: usize, name: String) -> Outcome<()> {
        let (tensor, mut value) = (&self.all[at], Value::last(name));
        if tensor.is_quantised() {
            let [scale, zero_point] = self.grid(at)?;
            let axis = if tensor.shape.len() == 1 { 0 } else { tensor.axis };
            value.name = self.to.dequantise([&value.name, &scale, &zero_point], axis);
        }
        self.values[at] = Some(value);
        Ok(())
    }

    fn value(&mut self, at: usize) -> Outcome<Value> {
        if self.values[at].is_none() {
            let name = self.to.constant(self.all[at].stored()?);
            self.enter(at, name)?;
        }
        Ok(self.values[at].clone().expect("it has just been entered"))
    }

    /// A tensor's real values, with the channels where they are wanted.
    fn arranged(&mut self, at: usize, channels_first: bool) -> Outcome<String> {
        let value = self.value(at)?;
        Ok(match (value.channels_first, channels_first) {
            (false, true) => self.to.transpose(&value.name, &[0, 3, 1, 2]),
            (true, false) => self.to.transpose(&value.name, &[0, 2, 3, 1]),
            _ => value.name,
        })
    }

    /// The numbers that the runtime holds for a tensor: codes if it is quantised.
    fn numbers(&mut self, at: usize) -> Outcome<String> {
        let real = self.arranged(at, false)?;
        if !self.all[at].is_quantised() {
            return Ok(real);
        }
        let [scale, zero_point] = self.grid(at)?;
        Ok(self.to.step("QuantizeLinear", &[&real, &scale, &zero_point], Vec::new()))
    }

    /// Makes a tensor the output `name`.
    pub fn leave(&mut self, at: usize, name: &str) -> Outcome<()> {
        let numbers = self.numbers(at)?;
        self.to.step("Identity", &[&numbers], Vec::new());
        self.to.gives(vec![name.into()]);
        Ok(())
    }
}

/// An operator that is being translated. Its inputs and outputs go by their position.
pub struct Layer<'a, 'b, 'c> {
    pub tensors: &'a mut Tensors<'b>,
    pub operator: &'b Operator<'b, 'c>,
}

impl<'b> Layer<'_, 'b, '_> {
    pub fn to(&mut self) -> &mut Translation {
        &mut self.tensors.to
    }

    pub fn has(&self, input: usize) -> bool {
        self.index(input).is_ok()
    }

    fn index(&self, input: usize) -> Outcome<usize> {
        self.operator.inputs.get(input).copied().flatten().ok_or(format!("input {input} is missing"))
    }

    pub fn tensor(&self, input: usize) -> Outcome<&'b Tensor> {
        Ok(&self.tensors.all[self.index(input)?])
    }

    pub fn output(&self) -> Outcome<&'b Tensor> {
        Ok(&self.tensors.all[*self.operator.outputs.first().ok_or("it has no output")?])
    }

    /// An input's real values, in whichever order they have.
    pub fn value(&mut self, input: usize) -> Outcome<Value> {
        self.tensors.value(self.index(input)?)
    }

    /// The same in the model's own order.
    pub fn input(&mut self, input: usize) -> Outcome<String> {
        self.tensors.arranged(self.index(input)?, false)
    }

    pub fn inputs(&mut self) -> Outcome<Vec<String>> {
        (0..self.operator.inputs.len()).map(|input| self.input(input)).collect()
    }

    /// The same for an image, with its channels first.
    pub fn image(&mut self, input: usize) -> Outcome<String> {
        self.tensors.arranged(self.index(input)?, true)
    }

    /// An input's codes if it has any, and otherwise its values.
    pub fn numbers(&mut self, input: usize) -> Outcome<String> {
        self.tensors.numbers(self.index(input)?)
    }

    /// An input that the file must store.
    pub fn list(&self, input: usize) -> Outcome<Vec<i64>> {
        let tensor = self.tensor(input)?;
        if tensor.data.len() > MAX_LIST || tensor.data.is_empty() && !tensor.shape.contains(&0) {
            refuse!("input {input} must be a short list that is stored in the file");
        }
        Ok(Constant::decode(&tensor.stored()?)?.values.iter().map(|&value| value as i32 as i64).collect())
    }

    pub fn number(&self, input: usize) -> Outcome<i64> {
        let [number] = self.list(input)?[..] else { refuse!("input {input} must be one number") };
        Ok(number)
    }

    /// The bias at `input`, or no name. The runtime adds an integer bias to the products of the `operands`' codes,
    /// whatever scale is stored with it.
    pub fn bias(&mut self, input: usize, operands: [usize; 2]) -> Outcome<String> {
        let Ok(bias) = self.tensor(input) else { return Ok(String::new()) };
        if bias.usable()?.is_real() || bias.data.is_empty() {
            return self.input(input);
        }
        let ([data, _], [weights, _]) =
            (self.tensors.grid(self.index(operands[0])?)?, self.tensors.grid(self.index(operands[1])?)?);
        let codes = self.to().constant(bias.stored()?);
        Ok(self.to().dequantise_bias(&codes, [&data, &weights]))
    }

    pub fn main(&mut self, operator: &str, inputs: &[&str], attributes: Vec<Attribute>) -> String {
        self.to().main(operator, inputs, attributes)
    }

    pub fn clip(&mut self, x: &str, bounds: [f32; 2]) -> String {
        let [low, high] = bounds.map(|bound| self.to().reals(&[bound]));
        self.main("Clip", &[x, &low, &high], Vec::new())
    }

    /// Gives `y` after the activation that the option at `slot` names.
    pub fn activate(&mut self, y: Value, slot: u16) -> Outcome<()> {
        let name = match self.operator.options.number::<u8>(slot)? {
            0 => y.name,
            1 => self.main("Relu", &[&y.name], Vec::new()),
            2 => self.clip(&y.name, [-1.0, 1.0]),
            3 => self.clip(&y.name, [0.0, 6.0]),
            _ => refuse!("only ReLU and its clipped forms may be fused into it"),
        };
        self.give(Value { name, ..y })
    }

    /// Gives the only output, rounded to its codes if it has any.
    pub fn give(&mut self, y: Value) -> Outcome<()> {
        self.give_each(vec![y], &[])
    }

    /// Gives outputs that are made of the elements of the inputs `sources`, and so need no rounding if they have the
    /// same codes.
    pub fn give_each(&mut self, outputs: Vec<Value>, sources: &[usize]) -> Outcome<()> {
        if outputs.len() != self.operator.outputs.len() {
            refuse!("it has {} outputs, and must have {}", self.operator.outputs.len(), outputs.len());
        }
        for (&at, mut y) in self.operator.outputs.iter().zip(outputs) {
            let tensor = &self.tensors.all[at];
            tensor.usable()?;
            let keeps = |&input: &usize| self.tensor(input).is_ok_and(|source| source.has_codes_of(tensor));
            if tensor.is_quantised() && (sources.is_empty() || !sources.iter().all(keeps)) {
                let [scale, zero_point] = self.tensors.grid(at)?;
                let codes = self.main("QuantizeLinear", &[&y.name, &scale, &zero_point], Vec::new());
                y.name = self.to().dequantise([&codes, &scale, &zero_point], 0);
            }
            self.tensors.values[at] = Some(y);
        }
        Ok(())
    }
}

pub fn borrowed(names: &[String]) -> Vec<&str> {
    names.iter().map(String::as_str).collect()
}
