//! Gives sums of two tensors one form, whatever the scales of their operands.

use super::{Format, MAX_BITS, Model, Op, Requantise, Rescale};
use crate::graph::{Graph, Tensor};
use crate::ops::Sum;

impl Model {
    /// The same function, in which each operand of a sum comes from a rescale of its own, just before the sum and at
    /// least 16 bits wide. Calibration makes such a rescale only where the two scales differ.
    pub fn with_rescaled_operands(&self) -> Self {
        let (old, readers) = (&self.graph, self.graph.readers());
        let is_sum = |tensor: Tensor, terms: usize| {
            old.node(tensor).is_some_and(|node| matches!(node.op, Op::Sum(_)) && node.inputs.len() == terms)
        };
        let aligns = |tensor: Tensor| {
            let is_own = matches!(readers[tensor][..], [reader] if is_sum(reader, 2));
            is_own && is_sum(tensor, 1) && old.name(tensor).ends_with("_rescale")
        };
        let inputs = old.inputs.len();
        let mut model = Self {
            graph: Graph { continuous: old.continuous, ..Graph::with_inputs(old.inputs.clone()) },
            formats: self.formats[..inputs].to_vec(),
            float_tensors: self.float_tensors[..inputs].to_vec(),
            ..self.clone()
        };
        let mut places = Vec::from_iter(old.tensors());
        for (tensor, node) in old.layers().filter(|(tensor, _)| !aligns(*tensor)) {
            let input = |(side, &input): (usize, &Tensor)| {
                if !is_sum(tensor, 2) {
                    return places[input];
                }
                let own = self.formats[input];
                let bits = (own.bits() + u32::from(!own.signed())).max(MAX_BITS);
                let format @ Format { low, high, .. } = Format::new(bits, true, own.scale, own.zero_point);
                let rescales = vec![Rescale::new(1, 0, 0)];
                let copy = Requantise { rescales, by_pixel: false, correction: None, low, high, table: None };
                let (source, op) = match aligns(input) {
                    true => (old[input].inputs[0], old[input].op.clone()),
                    false => (input, Op::Sum(Sum { requantise: copy })),
                };
                model.push(format!("{}_operand{side}", node.name), &[places[source]], node.shape, op, format)
            };
            let inputs = Vec::from_iter(node.inputs.iter().enumerate().map(input));
            let place = model.push(&node.name, &inputs, node.shape, node.op.clone(), self.formats[tensor]);
            (places[tensor.index()], model.float_tensors[place.index()]) = (place, self.float_tensors[tensor].clone());
        }
        model.graph.outputs.clone_from(&old.outputs);
        model.graph.outputs.iter_mut().for_each(|output| output.tensor = places[output.tensor]);
        model
    }
}
