//! What a fixed-point model must satisfy.

use super::{Format, MAX_BITS, MAX_EXACT_BITS, MAX_MULTIPLIER_BITS, Model, Op, Requantise, Unit};
use crate::graph::{Node, Shape};
use crate::validate::{self, Check, Invalid, require};
use std::collections::BTreeSet;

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
        let whole = |rule| Invalid { layer: "the network".into(), rule };
        self.check_formats().map_err(whole)?;
        validate::graph(&self.graph, |tensor, node, inputs| self.check_node(node, inputs, self.formats[tensor]))?;
        self.check_ports().map_err(whole)
    }

    fn check_formats(&self) -> Check {
        let tensors = self.graph.tensors().len();
        require([self.formats.len(), self.float_tensors.len()] == [tensors; 2], "each tensor must have a format")?;
        self.formats.iter().try_for_each(Format::check)
    }

    fn check_ports(&self) -> Check {
        let (graph, readers) = (&self.graph, self.graph.readers());
        let is_whole = |format: Format| {
            format.bits() <= MAX_BITS
                && format == Format::new(format.bits(), format.signed(), format.scale, format.zero_point)
        };
        require(
            graph.input_tensors().all(|it| is_whole(self.formats[it])),
            "an input must take every code of up to 16 bits",
        )?;
        let own = BTreeSet::from_iter(
            graph.output_tensors().filter(|&it| graph.node(it).is_some() && readers[it].is_empty()),
        );
        require(own.len() == graph.outputs.len(), "each output must come from a layer of its own")?;
        let sound = |unit: &Unit| unit.scale.is_normal() && unit.scale > 0.0 && unit.zero_point.is_finite();
        let mut ports = self
            .input_units
            .iter()
            .zip(graph.input_tensors())
            .chain(self.output_units.iter().zip(graph.output_tensors()));
        let whole = ports
            .all(|(units, tensor)| [0, graph.shape(tensor).channels].contains(&units.len()) && units.iter().all(sound));
        require(whole, "a port must have a positive scale for each channel")
    }

    fn check_node(&self, node: &Node<Op>, inputs: &[Shape], format: Format) -> Check {
        let (operator, formats) = (node.op.operator(), Vec::from_iter(node.inputs.iter().map(|&it| self.formats[it])));
        operator.check(inputs, node.shape)?;
        require(
            operator.window().is_none_or(|(_, fill)| formats[0].holds(fill)),
            "padding must be a code of the input",
        )?;
        match operator.requantise() {
            Some(rule) => requantise(rule, operator.reach(&formats, node.shape), node.shape, format),
            None => require(formats.iter().all(|&input| input == format), "the inputs must have the output's format"),
        }
    }
}
