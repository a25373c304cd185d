//! A draft, ready to run: each layer's forward and backward pass over one group of frames.

use super::draft::{Draft, Op, Weighted};
use super::linear::{Linear, Scratch, Share, Stash, stash_words};
use super::norm::Norm;
use crate::float;
use crate::graph::{Shape, Tensor};
use crate::kernels::{Buffer, Finish, Line, Links, Loading, Mix, Moves, Packing, Pointwise, QUAD, Reals};
use crate::ops::{Activation, Affine, MaxPool, Resize};
use crate::window::{Axis, Window};

pub enum Kind {
    /// A ReLU that the layer before applies. Whatever reads it takes its slope into the gradient.
    Fused,
    Linear(Box<Linear>),
    Norm(Norm),
    MaxPool {
        links: Links,
        disjoint: bool,
    },
    /// An average pool, or upsampling.
    Mix {
        forward: Mix,
        backward: Mix,
    },
    Moves {
        forward: Moves,
        /// By input.
        backward: Vec<Moves>,
    },
    Map(Pointwise),
    Affine {
        forward: Vec<Line>,
        backward: Vec<Line>,
    },
    Add,
}

pub struct CompiledLayer {
    /// Where the inputs are kept.
    pub inputs: Vec<Tensor>,
    pub kind: Kind,
}

pub struct Network {
    pub reals: Reals,
    pub loading: Loading,
    frame_elements: usize,
    /// By node.
    pub stages: Vec<CompiledLayer>,
    /// By tensor.
    pub packings: Vec<Packing>,
    /// By tensor: where it is kept. A fused ReLU shares its input's place.
    pub homes: Vec<Tensor>,
    rectified: Vec<bool>,
    /// By tensor: whether any weight comes before it. No other gradient is computed.
    pub learns: Vec<bool>,
    /// For one group.
    pub stash_words: usize,
}

/// The tensors of one group, and their gradients.
pub struct Workspace {
    pub tensors: Vec<Buffer>,
    gradients: Vec<Option<Buffer>>,
    /// The last one returned is the first taken, while it is still in the cache.
    spare: Vec<Buffer>,
    largest: usize,
    /// Room for any one frame, for a group's input frames or its targets, and for its input by lane.
    pub frame: Vec<f32>,
    pub frames: Vec<f32>,
    pub by_lane: Buffer,
}

impl Workspace {
    pub fn take_spare(&mut self) -> Buffer {
        self.spare.pop().unwrap_or_else(|| Buffer::new(self.largest))
    }

    pub fn put_spare(&mut self, buffer: Buffer) {
        self.spare.push(buffer);
    }
}

/// What differs from one group's pass to another's.
#[derive(Clone, Copy)]
pub struct Pass {
    pub frames: usize,
    pub training: bool,
    /// Picks the dropout masks and the noise.
    pub key: u32,
}

impl Pass {
    fn keyed(self, function: Pointwise, node: usize) -> Pointwise {
        let key = self.key.wrapping_add((node as u32).wrapping_mul(0x632b_e5ab));
        match function {
            Pointwise::Dropout { .. } if !self.training => Pointwise::Identity,
            Pointwise::Dropout { rate, .. } => Pointwise::Dropout { rate, key },
            Pointwise::Noise { deviation, .. } => Pointwise::Noise { deviation, key },
            other => other,
        }
    }
}

fn frozen(op: &float::Op, inputs: &[Packing], packing: Packing) -> Kind {
    let (input, output) = (inputs[0].shape, packing.shape);
    let mix = |forward: Mix| Kind::Mix { backward: forward.transposed(input.pixels()), forward };
    match op {
        float::Op::MaxPool(MaxPool { window }) => {
            let links = Links::window(*window, input, output, false);
            Kind::MaxPool { disjoint: links.transposed().by_output.iter().all(|windows| windows.len() == 1), links }
        }
        float::Op::AveragePool(pool) => mix(Mix::average(pool, input, output)),
        &float::Op::Resize(Resize { rows, columns }) => {
            let source = |at: usize| (at / output.width / rows * input.width + at % output.width / columns) as u32;
            mix(Mix::copies(&Vec::from_iter((0..output.pixels()).map(source))))
        }
        float::Op::Layout(layout) => {
            let numbered =
                |(at, of): (u32, &Packing)| Vec::from_iter((0..of.shape.elements() as u32).map(|it| (at, it)));
            let elements = Vec::from_iter((0..).zip(inputs).map(numbered));
            let sources = layout.apply(&Vec::from_iter(elements.iter().map(Vec::as_slice)), input);
            let (forward, backward) = Moves::new(&sources, inputs, packing);
            Kind::Moves { forward, backward }
        }
        float::Op::Affine(Affine { scale, offset }) => Kind::Affine {
            forward: Line::affine(scale, offset),
            backward: Line::affine(scale, &vec![0.0; scale.len()]),
        },
        float::Op::Activation(activation) => Kind::Map(Pointwise::Activation(*activation)),
        float::Op::Quantise(quantiser) => Kind::Map(Pointwise::Quantise(quantiser.format)),
        other => unreachable!("a draft has no frozen {other:?}"),
    }
}

/// Lays the input out so that few words are half empty, which an odd channel would leave them. For a convolution,
/// it also returns the window that remains.
fn input_layout(draft: &Draft, plain: Packing) -> (Packing, Loading, Option<Window>) {
    let input = draft.frame();
    match draft.sole_reader(Tensor::INPUT) {
        Some(&Op::Weighted(Weighted { window: Some(window), groups: 1, .. })) if input.channels < QUAD => {
            let shape =
                Shape { width: draft.nodes[0].shape.width, channels: window.columns.size * input.channels, ..input };
            let (packing, rest) = (Packing { shape, ..plain }, Window { columns: Axis::valid(1, 1), ..window });
            (packing, Loading::unfolded(input, window.columns, packing), Some(rest))
        }
        Some(Op::Weighted(Weighted { window: None, .. })) => {
            let packing = Packing { shape: Shape::flat(input.elements()), ..plain };
            (packing, Loading::plain(packing), None)
        }
        _ => (plain, Loading::plain(plain), None),
    }
}

impl Network {
    /// For batches of up to `groups` groups.
    pub fn new(draft: &Draft, reals: Reals, groups: usize) -> Self {
        let mut packings: Vec<_> = draft.tensors().map(|tensor| reals.packing(draft.shape(tensor))).collect();
        let (loading, first_window);
        (packings[0], loading, first_window) = input_layout(draft, packings[0]);
        let ends = |node: usize| [packings[draft.nodes[node].inputs[0]], packings[node + 1]];
        let weighted = (0..draft.nodes.len()).filter(|&node| matches!(draft.nodes[node].op, Op::Weighted(_)));
        let mut stash = Stash { start: 0, groups, group_words: weighted.map(|node| stash_words(ends(node))).sum() };
        let (mut homes, mut rectified, mut learns, mut stages) =
            (vec![Tensor::INPUT], vec![false], vec![false], Vec::new());
        let is_relu = |op: &Op| matches!(op, Op::Frozen(float::Op::Activation(Activation::Relu)));
        for (index, (tensor, node)) in draft.layers().enumerate() {
            let (input, mut rectify) = (node.inputs[0], false);
            let kind = match &node.op {
                Op::Weighted(layer) => {
                    rectify = draft.sole_reader(tensor).is_some_and(is_relu) && index + 2 < draft.nodes.len();
                    let linear = Linear::new(
                        reals,
                        (first_window.filter(|_| input == Tensor::INPUT).or(layer.window), layer.groups),
                        ends(index),
                        rectify,
                        learns[input],
                        stash,
                    );
                    stash.start += stash_words(ends(index));
                    Kind::Linear(Box::new(linear))
                }
                _ if rectified[input] => Kind::Fused,
                Op::BatchNorm(_) => Kind::Norm(Norm::new(node.shape.channels)),
                &Op::Dropout { rate } => Kind::Map(Pointwise::Dropout { rate, key: 0 }),
                &Op::Noise { deviation } => Kind::Map(Pointwise::Noise { deviation, key: 0 }),
                Op::Add { .. } => Kind::Add,
                Op::Frozen(op) => {
                    frozen(op, &Vec::from_iter(node.inputs.iter().map(|&at| packings[at])), packings[tensor])
                }
            };
            homes.push(if matches!(kind, Kind::Fused) { input } else { tensor });
            rectified.push(rectify);
            learns.push(matches!(kind, Kind::Linear(_) | Kind::Norm(_)) || node.inputs.iter().any(|&at| learns[at]));
            stages.push(CompiledLayer { inputs: node.inputs.iter().map(|&tensor| homes[tensor]).collect(), kind });
        }
        Self {
            reals,
            loading,
            frame_elements: draft.frame().elements(),
            stages,
            packings,
            homes,
            rectified,
            learns,
            stash_words: stash.group_words,
        }
    }

    pub fn workspace(&self) -> Workspace {
        let kept = |(tensor, packing): (usize, &Packing)| {
            if self.homes[tensor].index() == tensor { packing.words() } else { 0 }
        };
        let elements = self.packings.iter().map(|packing| packing.shape.elements()).max().unwrap_or(0);
        let output = self.packings[self.stages.len()];
        Workspace {
            tensors: self.packings.iter().enumerate().map(kept).map(Buffer::new).collect(),
            gradients: self.packings.iter().map(|_| None).collect(),
            spare: Vec::new(),
            largest: self.packings.iter().map(|packing| packing.words()).max().unwrap_or(0),
            frame: vec![0.0; elements.max(self.frame_elements)],
            frames: vec![0.0; self.frame_elements.max(output.shape.elements()) * output.lanes],
            by_lane: Buffer::new((self.frame_elements + 1) * self.packings[0].lanes),
        }
    }

    pub fn scratch(&self) -> Scratch {
        let mut scratch = Scratch::default();
        for stage in &self.stages {
            if let Kind::Linear(linear) = &stage.kind {
                linear.reserve(&mut scratch);
            }
        }
        scratch
    }

    /// By node.
    pub fn shares(&self) -> Vec<Share> {
        let share = |stage: &CompiledLayer| match &stage.kind {
            Kind::Linear(linear) => linear.share(),
            Kind::Norm(norm) => norm.share(),
            _ => Share::default(),
        };
        self.stages.iter().map(share).collect()
    }

    pub fn forward(&self, node: usize, pass: Pass, space: &mut Workspace, scratch: &mut Scratch) {
        let (reals, CompiledLayer { inputs, kind }) = (self.reals, &self.stages[node]);
        let (earlier, later) = space.tensors.split_at_mut(node + 1);
        let (input, output) = (&*earlier[inputs[0]], &mut *later[0]);
        match kind {
            Kind::Fused => {}
            Kind::Linear(linear) => linear.forward(input, output, scratch),
            Kind::Norm(Norm { forward, .. }) | Kind::Affine { forward, .. } => {
                reals.combine(forward, [input, input], pass.frames, false, output);
            }
            Kind::MaxPool { links, .. } => reals.max_pool(links, input, output),
            Kind::Mix { forward, .. } => reals.mix(forward, input, Finish::default(), output),
            Kind::Moves { forward, .. } => {
                reals.shuffle(forward, &Vec::from_iter(inputs.iter().map(|&at| &*earlier[at])), None, output);
            }
            Kind::Map(function) => reals.map(pass.keyed(*function, node), input, output),
            Kind::Add => reals.combine(&Line::SUM, [input, &earlier[inputs[1]]], pass.frames, false, output),
        }
    }

    /// Sums what a batch normalisation needs of this group, for its forward pass or for its backward one.
    pub fn measure(&self, node: usize, backward: bool, pass: Pass, space: &Workspace, share: &mut Share) {
        let input = &*space.tensors[self.stages[node].inputs[0]];
        let first = space.gradients[node + 1].as_deref().filter(|_| backward).unwrap_or(input);
        self.reals.moments(&first[..input.len()], Some(input), pass.frames, &mut share.moments);
    }

    pub fn backward(
        &self,
        node: usize,
        pass: Pass,
        space: &mut Workspace,
        (share, stash): (&mut Share, &mut [u32]),
        scratch: &mut Scratch,
    ) {
        let (reals, CompiledLayer { inputs, kind }) = (self.reals, &self.stages[node]);
        let Some(whole) = space.gradients[node + 1].take() else { return };
        for (at, &tensor) in inputs.iter().enumerate() {
            let mut buffer = space.take_spare();
            let (input, output, gate) = (&*space.tensors[tensor], &*space.tensors[node + 1], self.rectified[tensor]);
            let (gradient, back) = (&whole[..output.len()], &mut buffer[..input.len()]);
            let tensors = [input, output, gradient];
            match kind {
                Kind::Linear(linear) => linear.backward([input, gradient], (gate, back), (share, stash), scratch),
                _ if !self.learns[tensor] => {}
                Kind::Norm(Norm { backward, .. }) | Kind::Affine { backward, .. } => {
                    reals.combine(backward, [gradient, input], pass.frames, gate, back);
                }
                Kind::MaxPool { links, disjoint } => reals.max_pool_gradient(links, *disjoint, tensors, gate, back),
                Kind::Moves { backward, .. } => reals.shuffle(&backward[at], &[gradient], gate.then_some(input), back),
                Kind::Mix { backward, .. } => {
                    reals.mix(backward, gradient, Finish { gate: gate.then_some(input), ..Finish::default() }, back);
                }
                Kind::Map(function) => reals.map_gradient(pass.keyed(*function, node), tensors, gate, back),
                Kind::Add | Kind::Fused => reals.map_gradient(Pointwise::Identity, tensors, gate, back),
            }
            self.deliver(tensor, buffer, pass.frames, space);
        }
        space.spare.push(whole);
    }

    /// Adds one reader's part to a tensor's gradient.
    pub fn deliver(&self, tensor: Tensor, part: Buffer, frames: usize, space: &mut Workspace) {
        if !self.learns[tensor] {
            return space.spare.push(part);
        }
        space.gradients[tensor] = Some(match space.gradients[tensor].take() {
            None => part,
            Some(earlier) => {
                let mut sum = space.take_spare();
                self.reals.combine(
                    &Line::SUM,
                    [&earlier, &part],
                    frames,
                    false,
                    &mut sum[..self.packings[tensor].words()],
                );
                space.spare.extend([earlier, part]);
                sum
            }
        });
    }
}
