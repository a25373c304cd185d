//! Lowers the stages that move codes and leave their meaning alone: max-pools, padding and changes of layout.

use super::lower::{Lowering, View};
use super::output::Meaning;
use super::target::Target;
use crate::fixed::Op;
use crate::graph::{Layout, Shape, Tensor};
use crate::window::Window;

/// One of the lists of `views`, for the channels of `output`, if each of those comes from channels that agree.
fn moved(views: &[View], list: fn(&View) -> &[f64], layout: &Layout, output: Shape) -> Option<Vec<f64>> {
    let first = list(&views[0]);
    let sources: Vec<usize> = match layout {
        Layout::Concat => return Some(views.iter().flat_map(list).copied().collect()),
        _ if views[0].is_uniform() => return Some(vec![first[0]; output.channels]),
        Layout::Reshape if output.channels.is_multiple_of(first.len()) => (0..output.channels).collect(),
        Layout::Reshape => return None,
        Layout::Reorder { sources } => sources.iter().map(|&source| source as usize).collect(),
    };
    let values: Vec<f64> = sources.into_iter().map(|source| first[source % first.len()]).collect();
    values
        .chunks(output.channels)
        .all(|pixel| *pixel == values[..output.channels])
        .then(|| values[..output.channels].into())
}

impl Lowering<'_> {
    pub fn lower_max(&mut self, tensor: Tensor, window: Window, fill: Option<f32>) -> View {
        let input = self.stages().node(tensor).inputs[0];
        if self.views[input].scale.iter().any(|&scale| scale < 0.0) {
            self.make_plain(input);
        }
        let fill = self.fill(input, fill);
        let view = self.views[input].clone();
        self.pass(tensor, &[view.tensor], view, Op::MaxPool { window, fill })
    }

    pub fn lower_layout(&mut self, tensor: Tensor, layout: &Layout) -> View {
        let node = self.stages().node(tensor);
        let own_units = self.stages().is_final(tensor) && self.calibration.meaning == Meaning::Values;
        let joined = |lowering: &Self, views: &[View]| {
            let format = |view: &View| lowering.model.formats[view.tensor];
            let scale = moved(views, |view| &view.scale, layout, node.shape)?;
            let offset = moved(views, |view| &view.offset, layout, node.shape)?;
            let view = View { tensor: views[0].tensor, scale, offset, exact: views.iter().all(|view| view.exact) };
            let allowed = own_units || *layout == Layout::Reshape || view.is_uniform();
            (allowed && views.iter().all(|view| format(view) == format(&views[0]))).then_some(view)
        };
        let mut views: Vec<View> = node.inputs.iter().map(|&input| self.views[input].clone()).collect();
        if joined(self, &views).is_none() {
            let shared = self.target_for(tensor, &node.inputs);
            let by_channel = own_units && *layout == Layout::Concat && !shared.exact;
            for (&input, view) in node.inputs.iter().zip(&mut views) {
                if self.format(input) != shared.format || !(by_channel || self.is_plain(input)) {
                    let own = by_channel.then(|| self.output_units(input, shared.format, &[], &view.scale));
                    *view = self.convert(input, view, own.as_ref().unwrap_or(&shared));
                }
            }
        }
        let view = joined(self, &views).expect("codes of one format can be joined");
        self.pass(tensor, &views.iter().map(|view| view.tensor).collect::<Vec<_>>(), view, Op::Layout(layout.clone()))
    }

    /// Appends a node whose codes mean what `view` says.
    fn pass(&mut self, tensor: Tensor, inputs: &[Tensor], view: View, op: Op) -> View {
        let (name, format) = (&self.stages().node(tensor).name, self.model.formats[inputs[0]]);
        let mut gains: Vec<f32> = view.scale.iter().map(|scale| (scale / f64::from(format.scale)) as f32).collect();
        gains.truncate(if gains.iter().all(|&gain| gain == 1.0) { 0 } else { gains.len() });
        let output = self.emit(name, inputs, tensor, op, &Target { gains, ..Target::plain(format, 0) }).tensor;
        if view.scale.iter().zip(&view.offset).any(|(scale, offset)| scale * f64::from(format.zero_point) != -offset) {
            self.model.float_tensors[output] = None;
        }
        View { tensor: output, ..view }
    }
}
