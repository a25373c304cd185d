//! What a fixed-point model must satisfy.

use super::{Format, MAX_BITS, MAX_EXACT_BITS, MAX_MULTIPLIER_BITS, Model, Op, Requantise, Unit};
use crate::graph::{Node, Shape};
use crate::validate::{self, Check, Invalid, require};

impl Format {
    pub(crate) fn check(&self) -> Check {
        require(self.low <= self.high && self.bits() <= MAX_EXACT_BITS, "codes must fit 25 bits")?;
        require(self.zero_point.unsigned_abs() < 1 << 24, "a zero point must fit 24 bits")?;
        require(self.scale.is_normal() && self.scale > 0.0, "a scale must be positive")
    }

    pub fn holds(&self, code: i32) -> bool {
        (self.low..=self.high).contains(&code)
    }

    /// The largest magnitude of a code.
    pub fn reach(&self) -> u64 {
        self.low.unsigned_abs().max(self.high.unsigned_abs()).into()
    }
}

/// `reach` is the largest magnitude of a sum.
fn requantise(requantise: &Requantise, reach: u64, output: Shape, format: Format) -> Check {
    let Requantise { rescales, by_pixel, correction, low, high, table } = requantise;
    let each = if *by_pixel { output.pixels() } else { output.channels };
    require([1, each].contains(&rescales.len()), "there must be one rescale, or one for each channel or pixel")?;
    let bounded = rescales.iter().all(|rescale| {
        let multiplier = rescale.multiplier.unsigned_abs();
        let largest = u128::from(reach) * u128::from(multiplier) + u128::from(rescale.offset.unsigned_abs());
        multiplier < 1 << MAX_MULTIPLIER_BITS && rescale.shift < 62 && largest < 1 << 61
    });
    require(bounded, "a rescaled sum must fit 62 bits; use fewer bits in this layer")?;
    let edges = rescales.iter().all(|rescale| (0..=1 << rescale.shift).contains(&rescale.edge));
    require(edges, "an edge must be narrower than a code")?;
    Format { low: *low, high: *high, zero_point: correction.map_or(0, |it| it.zero_point), ..format }.check()?;
    let within = match table {
        Some(table) => table.len() == (high - low + 1) as usize && table.iter().all(|&code| format.holds(code)),
        None => format.holds(*low) && format.holds(*high),
    };
    require(within, "every output must be a code of its format")
}

impl Model {
    /// Checks all that evaluating the model and building its circuit rely on.
    pub fn validate(&self) -> Result<(), Invalid> {
        self.check_formats().map_err(|rule| Invalid { layer: "the network".into(), rule })?;
        validate::graph(&self.graph, |index, node, inputs| self.check_node(node, inputs, self.formats[index + 1]))
    }

    fn check_formats(&self) -> Check {
        let tensors = self.graph.nodes.len() + 1;
        require(tensors > 1, "it must have a layer")?;
        require([self.formats.len(), self.float_tensors.len()] == [tensors; 2], "each tensor must have a format")?;
        self.formats.iter().try_for_each(Format::check)?;
        let input = self.formats[0];
        let whole = Format::new(input.bits(), input.signed(), input.scale, input.zero_point);
        require(input == whole && input.bits() <= MAX_BITS, "the input must take every code of up to 16 bits")?;
        let sound = |unit: &Unit| unit.scale.is_normal() && unit.scale > 0.0 && unit.zero_point.is_finite();
        let ports = [(&self.input_units, 0), (&self.output_units, tensors - 1)];
        let whole = ports.iter().all(|(units, tensor)| {
            [0, self.graph.shape(*tensor).channels].contains(&units.len()) && units.iter().all(sound)
        });
        require(whole, "a port must have a positive scale for each channel")
    }

    fn check_node(&self, node: &Node<Op>, inputs: &[Shape], format: Format) -> Check {
        let (output, source) = (node.shape, self.formats[node.inputs[0]]);
        let mut formats = node.inputs.iter().map(|&input| self.formats[input]);
        match &node.op {
            Op::Conv { window, groups, weights, .. } => validate::conv(*window, *groups, weights.len(), inputs, output),
            Op::Dense { weights, .. } => validate::dense(weights.len(), inputs, output),
            Op::MaxPool { window, .. } | Op::SumPool { window, .. } => validate::pool(*window, inputs, output),
            Op::Sum { .. } => validate::elementwise(inputs, inputs.len().min(2), output),
            Op::Layout(layout) => validate::layout(layout, inputs, output),
        }?;
        if let Op::Conv { fill, .. } | Op::MaxPool { fill, .. } | Op::SumPool { fill, .. } = node.op {
            require(source.holds(fill), "padding must be a code of the input")?;
        }
        let Some(rule) = node.op.requantise() else {
            return require(formats.all(|input| input == format), "the inputs must have the output's format");
        };
        let reach = match &node.op {
            Op::SumPool { window, .. } => window.taps() as u64 * source.reach(),
            Op::Sum { .. } => formats.map(|input| input.reach()).sum(),
            op => {
                let filters = op.weights().chunks(op.weights().len() / output.channels);
                let magnitudes = filters.map(|filter| filter.iter().map(|w| u64::from(w.unsigned_abs())).sum::<u64>());
                magnitudes.max().unwrap_or(0) * source.reach()
            }
        };
        requantise(rule, reach, output, format)
    }
}
