//! Changes of layout, which compute nothing.

use super::{Draw, Fixed, FixedOperator, Float, Operator, Shapes};
use crate::graph::{Shape, Tensor};
use crate::onnx::Port;
use crate::onnx::export::{FixedLayer, Frames, Writer, int};
use crate::onnx::proto::Type;
use crate::quantise::fuse::uniform;
use crate::quantise::lower::{Lowering, View};
use crate::validate::{Check, require};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    /// Joins the inputs' channels, pixel by pixel.
    Concat,
    /// The same elements in the same order, under the node's shape.
    Reshape,
    /// Output element `i` is input element `sources[i]`.
    Reorder { sources: Vec<u32> },
}

impl Layout {
    /// `input` is the first input's shape.
    pub fn apply<T: Copy>(&self, inputs: &[&[T]], input: Shape) -> Vec<T> {
        let pixels = inputs[0].len() / input.channels;
        let pixel = |at: usize| inputs.iter().flat_map(move |x| &x[at * (x.len() / pixels)..][..x.len() / pixels]);
        match self {
            Self::Concat => (0..pixels).flat_map(pixel).copied().collect(),
            Self::Reshape => inputs[0].to_vec(),
            Self::Reorder { sources } => sources.iter().map(|&source| inputs[0][source as usize]).collect(),
        }
    }

    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        let elements = inputs[0].elements();
        let holds = match self {
            Self::Concat => {
                inputs.iter().all(|input| (input.height, input.width) == (output.height, output.width))
                    && inputs.iter().map(|input| input.channels).sum::<usize>() == output.channels
            }
            Self::Reshape => inputs.len() == 1 && elements == output.elements(),
            Self::Reorder { sources } => {
                inputs.len() == 1
                    && sources.len() == output.elements()
                    && sources.iter().all(|&source| (source as usize) < elements)
            }
        };
        require(holds, "the output must be made of the inputs' elements")
    }

    /// One of the lists of `views`, for the channels of `output`, if each of those comes from channels that agree.
    fn moved(&self, views: &[View], list: fn(&View) -> &[f64], output: Shape) -> Option<Vec<f64>> {
        let first = list(&views[0]);
        let sources: Vec<usize> = match self {
            Self::Concat => return Some(views.iter().flat_map(list).copied().collect()),
            _ if views[0].is_uniform() => return Some(vec![first[0]; output.channels]),
            Self::Reshape if output.channels.is_multiple_of(first.len()) => (0..output.channels).collect(),
            Self::Reshape => return None,
            Self::Reorder { sources } => sources.iter().map(|&source| source as usize).collect(),
        };
        let values: Vec<f64> = sources.into_iter().map(|source| first[source % first.len()]).collect();
        let pixel = &values[..output.channels];
        values.chunks(output.channels).all(|other| other == pixel).then(|| pixel.into())
    }
}

impl Operator for Layout {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        self.check(inputs, output)
    }

    fn evaluate(&self, inputs: &[&[f32]], [input, _]: Shapes) -> Vec<f32> {
        self.apply(inputs, input)
    }

    fn lower(&self, lowering: &mut Lowering, tensor: Tensor) -> View {
        let (node, own_units) = (&lowering.stages().graph[tensor], lowering.may_have_own_units(tensor));
        let joined = |lowering: &Lowering, views: &[View]| {
            let format = |view: &View| lowering.model.formats[view.tensor];
            let scale = self.moved(views, |view| &view.scale, node.shape)?;
            let offset = self.moved(views, |view| &view.offset, node.shape)?;
            let view = View { tensor: views[0].tensor, scale, offset, exact: views.iter().all(|view| view.exact) };
            let allowed = own_units || *self == Self::Reshape || view.is_uniform();
            (allowed && views.iter().all(|view| format(view) == format(&views[0]))).then_some(view)
        };
        let mut views: Vec<View> = node.inputs.iter().map(|&input| lowering.views[input].clone()).collect();
        if joined(lowering, &views).is_none() {
            let shared = lowering.target_for(tensor, &node.inputs);
            let by_channel = own_units && *self == Self::Concat && !shared.exact;
            for (&input, view) in node.inputs.iter().zip(&mut views) {
                if lowering.format(input) != shared.format || !(by_channel || lowering.is_plain(input)) {
                    let own = by_channel.then(|| lowering.own_units(input, shared.format, &[], &view.scale));
                    *view = lowering.convert(input, view, own.as_ref().unwrap_or(&shared));
                }
            }
        }
        let view = joined(lowering, &views).expect("codes of one format can be joined");
        lowering.pass(tensor, &Vec::from_iter(views.iter().map(|view| view.tensor)), view, Fixed::Layout(self.clone()))
    }

    fn export(&self, writer: &mut Writer, inputs: &[Frames], shape: Shape) -> Frames {
        if *self == Self::Concat {
            return writer.join("Concat", inputs, shape, vec![int("axis", 1)]);
        }
        let flat = |shape: Shape| Port::channels_last(Shape::flat(shape.elements()));
        let mut name = writer.leave(&inputs[0], &flat(inputs[0].shape));
        if let Self::Reorder { sources } = self {
            let sources = writer.integers(Type::Int64, &[sources.len()], sources.iter().map(|&at| at.into()));
            name = writer.node("Gather", &[&name, &sources], vec![int("axis", 1)]);
        }
        writer.enter(&name, &flat(shape), shape)
    }

    fn keeps_format(&self) -> bool {
        true
    }

    fn commutes(&self, op: &Float) -> bool {
        let is_uniform = !matches!(op, Float::Affine(affine) if !uniform(&affine.scale) || !uniform(&affine.offset));
        *self != Self::Concat && is_uniform
    }

    fn passes_scales(&self, [input, output]: Shapes) -> bool {
        *self == Self::Reshape && output.channels.is_multiple_of(input.channels)
    }

    fn sample(&self, draw: Draw, [input, output]: Shapes) -> Option<Vec<f32>> {
        let source = |at: usize| if let Self::Reorder { sources } = self { sources[at] as usize } else { at };
        (*self != Self::Concat).then(|| (0..output.channels).map(|at| draw()[source(at) % input.channels]).collect())
    }
}

impl FixedOperator for Layout {
    fn check(&self, inputs: &[Shape], output: Shape) -> Check {
        self.check(inputs, output)
    }

    fn evaluate(&self, inputs: &[&[i32]], [input, _]: Shapes) -> Vec<i64> {
        self.apply(inputs, input).into_iter().map(i64::from).collect()
    }

    fn export(&self, layer: &mut FixedLayer) -> Frames {
        layer.apply(self)
    }
}

#[test]
fn elements_go_where_the_layout_says() {
    let (column, frame) = (Shape::new(2, 1, 1), [1.0, 2.0, 3.0, 4.0]);
    let concat = super::both_references(Float::Layout(Layout::Concat), 2, [column, Shape::new(2, 1, 2)], &frame);
    assert_eq!(concat, [1.0, 3.0, 2.0, 4.0]);
    let reorder = Float::Layout(Layout::Reorder { sources: vec![3, 0, 2, 1] });
    assert_eq!(super::both_references(reorder, 1, [Shape::new(2, 1, 2), Shape::flat(4)], &frame), [4.0, 1.0, 3.0, 2.0]);
}
