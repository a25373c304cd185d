//! Changes of layout, which compute nothing.

use super::{Draw, Fixed, FixedOperator, Float, Operator, Shapes};
use crate::graph::{Shape, Tensor};
use crate::onnx::Port;
use crate::onnx::export::{FixedLayer, Frames, Writer, int};
use crate::onnx::proto::Type;
use crate::quantise::lower::{Lowering, View};
use crate::quantise::target::Target;
use crate::validate::{Check, require};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Layout {
    /// Joins the inputs' channels, pixel by pixel.
    Concat,
    /// The same elements in the same order, under the node's shape.
    Reshape,
    /// Output element `i` is input element `sources[i]`.
    Reorder {
        sources: Vec<u32>,
    },
    Gather(Gather),
    /// Takes a share of each input's pixels in turn. One turn joins their rows, and a turn for each row their columns.
    Append {
        turns: usize,
    },
}

/// The output's element at a row, a column and a channel is the input's at the sum of their three offsets. That is
/// enough to crop, slice, shuffle, repeat and flip, and to move channels into space or back.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Gather {
    pub rows: Vec<u32>,
    pub columns: Vec<u32>,
    pub channels: Vec<u32>,
}

impl Gather {
    /// The one whose element `i` of `shape` is the input's element `sources[i]`, if there is one.
    pub fn of(sources: &[usize], shape: Shape) -> Option<Self> {
        let along = |count: usize, stride: usize| sources.iter().step_by(stride).take(count).map(|&it| it as u32);
        let from_least = |count, stride| {
            let least = along(count, stride).min().unwrap_or(0);
            Vec::from_iter(along(count, stride).map(|source| source - least))
        };
        let rows = from_least(shape.height, shape.width * shape.channels);
        let columns = from_least(shape.width, shape.channels);
        let channels =
            along(shape.channels, 1).map(|it| it.checked_sub(rows[0] + columns[0])).collect::<Option<_>>()?;
        Some(Self { rows, columns, channels }).filter(|gather| gather.sources().eq(sources.iter().copied()))
    }

    /// The offset of each pixel of the output.
    fn pixels(&self) -> impl Iterator<Item = usize> {
        self.rows.iter().flat_map(|&row| self.columns.iter().map(move |&column| row as usize + column as usize))
    }

    fn sources(&self) -> impl Iterator<Item = usize> {
        self.pixels().flat_map(|pixel| self.channels.iter().map(move |&channel| pixel + channel as usize))
    }

    /// Whether it only drops elements at the end.
    pub(crate) fn is_prefix(&self) -> bool {
        self.sources().enumerate().all(|(at, source)| at == source)
    }

    fn axes(&self) -> [&[u32]; 3] {
        [&self.rows, &self.columns, &self.channels]
    }
}

/// Takes `runs` runs from each part in turn.
pub(crate) fn interleave<T: Copy>(parts: &[&[T]], runs: usize) -> Vec<T> {
    let mut joined = Vec::with_capacity(parts.iter().map(|part| part.len()).sum());
    for run in 0..runs {
        parts.iter().for_each(|part| joined.extend_from_slice(&part[run * part.len() / runs..][..part.len() / runs]));
    }
    joined
}

impl Layout {
    /// The cheapest that gives the elements at `sources` of a tensor of `input` the shape `output`.
    pub fn taking(sources: &[usize], [input, output]: Shapes) -> Self {
        let flattens = output.pixels() == 1 && input.pixels() > 1 && output.elements() >= input.elements();
        if sources.iter().copied().eq(0..input.elements()) {
            Self::Reshape
        } else if let Some(gather) = Gather::of(sources, output).filter(|_| !flattens) {
            Self::Gather(gather)
        } else {
            Self::Reorder { sources: sources.iter().map(|&source| source as u32).collect() }
        }
    }

    /// The most elements that it must hold back at once.
    pub fn held(&self, input: Shape) -> usize {
        let Self::Gather(gather) = self else {
            return if matches!(self, Self::Reorder { .. }) { input.elements() } else { 0 };
        };
        let behind = |latest: &mut usize, source: usize| {
            *latest = source.max(*latest);
            Some(*latest - source)
        };
        gather.sources().scan(0, behind).max().unwrap_or(0)
    }

    /// `input` is the first input's shape.
    pub fn apply<T: Copy>(&self, inputs: &[&[T]], input: Shape) -> Vec<T> {
        match self {
            Self::Concat => interleave(inputs, inputs[0].len() / input.channels),
            Self::Append { turns } => interleave(inputs, *turns),
            Self::Reshape => inputs[0].to_vec(),
            Self::Reorder { sources } => sources.iter().map(|&source| inputs[0][source as usize]).collect(),
            Self::Gather(gather) => {
                let mut outputs = Vec::with_capacity(gather.axes().iter().map(|axis| axis.len()).product());
                for pixel in gather.pixels() {
                    outputs.extend(gather.channels.iter().map(|&channel| inputs[0][pixel + channel as usize]));
                }
                outputs
            }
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
            Self::Gather(gather) => {
                let last: usize =
                    gather.axes().iter().filter_map(|axis| axis.iter().max()).map(|&it| it as usize).sum();
                let lengths = gather.axes().map(<[u32]>::len);
                inputs.len() == 1 && lengths == [output.height, output.width, output.channels] && last < elements
            }
            Self::Append { turns } => {
                inputs.iter().all(|it| it.channels == output.channels && it.pixels().is_multiple_of(*turns))
                    && inputs.iter().map(|input| input.pixels()).sum::<usize>() == output.pixels()
            }
        };
        require(holds, "the output must be made of the inputs' elements")
    }

    /// One of the lists of `views`, for the channels of `output`, if each of those comes from channels that agree.
    fn moved(&self, views: &[View], list: fn(&View) -> &[f64], output: Shape) -> Option<Vec<f64>> {
        let first = list(&views[0]);
        let sources: Vec<usize> = match self {
            Self::Concat => return Some(views.iter().flat_map(list).copied().collect()),
            Self::Append { .. } => return views.iter().all(|view| list(view) == first).then(|| first.into()),
            _ if views[0].is_uniform() => return Some(vec![first[0]; output.channels]),
            Self::Reshape if output.channels.is_multiple_of(first.len()) => (0..output.channels).collect(),
            Self::Reshape => return None,
            Self::Reorder { sources } => sources.iter().map(|&source| source as usize).collect(),
            Self::Gather(gather) => {
                let starts = BTreeSet::from_iter(gather.pixels().map(|pixel| pixel % first.len()));
                starts.iter().flat_map(|start| gather.channels.iter().map(move |&it| start + it as usize)).collect()
            }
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
            // A part of an output may be far smaller than the rest, and then keeps a scale of its own.
            let finer =
                (own_units && !by_channel && !shared.exact).then(|| lowering.uniform_output_target(tensor, &[], None));
            let gain = finer.and_then(|finer| finer.gains.first().copied());
            for (&input, view) in node.inputs.iter().zip(&mut views) {
                if lowering.format(input) != shared.format
                    || !(by_channel || gain.is_none() && lowering.is_plain(input))
                {
                    let own = by_channel.then(|| lowering.own_units(input, shared.format, &[], &view.scale));
                    let gains = |gain| Target {
                        gains: vec![gain; view.scale.len()],
                        ..Target::plain(shared.format, shared.bits)
                    };
                    let own = own.or(gain.map(gains));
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
        let in_order = |dims: &[usize]| Port { dims: dims.into(), channels_first: false };
        let runs = if let Self::Append { turns } = self { *turns } else { 1 };
        let dims = |x: &Frames| if runs > 1 { vec![runs, x.shape.elements() / runs] } else { vec![x.shape.elements()] };
        let names = Vec::from_iter(inputs.iter().map(|x| writer.leave(x, &in_order(&dims(x)))));
        let (name, dims) = match self {
            Self::Concat | Self::Reshape => (names[0].clone(), dims(&inputs[0])),
            Self::Append { .. } => {
                let (dims, names) =
                    (dims(&Frames { shape, ..inputs[0].clone() }), Vec::from_iter(names.iter().map(String::as_str)));
                (writer.node("Concat", &names, vec![int("axis", dims.len())]), dims)
            }
            Self::Reorder { sources } => {
                let sources = writer.integers(Type::Int64, &[sources.len()], sources.iter().map(|&at| at.into()));
                (writer.node("Gather", &[&names[0], &sources], vec![int("axis", 1)]), vec![shape.elements()])
            }
            Self::Gather(gather) => {
                let [rows, columns, channels] = [0, 1, 2].map(|at| {
                    let offsets = gather.axes()[at];
                    writer.integers(Type::Int64, &[offsets.len(), 1, 1][..3 - at], offsets.iter().map(|&it| it.into()))
                });
                let pixels = writer.node("Add", &[&rows, &columns], Vec::new());
                let sources = writer.node("Add", &[&pixels, &channels], Vec::new());
                (
                    writer.node("Gather", &[&names[0], &sources], vec![int("axis", 1)]),
                    gather.axes().map(<[u32]>::len).into(),
                )
            }
        };
        writer.enter(&name, &in_order(&dims), shape)
    }

    fn keeps_format(&self) -> bool {
        true
    }

    fn commutes(&self, op: &Float) -> bool {
        let is_uniform = !matches!(op, Float::Affine(affine) if affine.uniform().is_none());
        !matches!(self, Self::Concat | Self::Append { .. }) && is_uniform
    }

    fn passes_scales(&self, [input, output]: Shapes) -> bool {
        let channels = input.channels as u32;
        match self {
            Self::Reshape => output.channels.is_multiple_of(input.channels),
            Self::Gather(Gather { rows, columns, channels: offsets }) => {
                rows.iter().chain(columns).all(|offset| offset.is_multiple_of(channels))
                    && offsets.iter().map(|offset| offset % channels).eq(0..channels)
            }
            _ => false,
        }
    }

    fn sample(&self, draw: Draw, [input, output]: Shapes) -> Option<Vec<f32>> {
        let source = |at: usize| match self {
            Self::Reorder { sources } => sources[at] as usize,
            Self::Gather(gather) => gather.channels[at] as usize,
            _ => at,
        };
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

#[test]
fn an_order_that_goes_by_axes_is_a_gather_and_holds_only_what_it_must() {
    let (wide, deep) = (Shape::new(2, 4, 1), Shape::new(1, 2, 4));
    let to_space = Layout::taking(&[0, 1, 4, 5, 2, 3, 6, 7], [deep, wide]);
    assert_eq!(to_space, Layout::Gather(Gather { rows: vec![0, 2], columns: vec![0, 1, 4, 5], channels: vec![0] }));
    let frame = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0];
    assert_eq!(to_space.held(deep), 3);
    assert_eq!(
        super::both_references(Float::Layout(to_space), 1, [deep, wide], &frame),
        [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]
    );
    assert!(matches!(Layout::taking(&[0, 1, 4, 5, 3, 2, 6, 7], [deep, wide]), Layout::Reorder { .. }));
    let beside = Float::Layout(Layout::Append { turns: 2 });
    assert_eq!(
        super::both_references(beside, 2, [Shape::new(2, 2, 1), wide], &frame),
        [0.0, 1.0, 4.0, 5.0, 2.0, 3.0, 6.0, 7.0]
    );
}
