//! Random fixed-point networks, with every operation and attribute that hardware takes.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use sw::fixed::{Correction, Format, Model, Op, Requantise, Rescale, Rounding};
use sw::graph::{Graph, Input, Node, Output, Shape, Tensor};
use sw::ops::{FixedConv, FixedDense, FixedMaxPool, Layout, Resize, Sum, SumPool};
use sw::window::{Axis, Window};

/// A network of a few small layers, and frames for it. The first two frames are the extreme codes.
pub fn random_model(seed: u64, frames: usize) -> (Model, Vec<Vec<i32>>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let shape =
        Shape::new(rng.random_range(1..=7), rng.random_range(1..=9), *[1, 2, 3, 4, 6, 7].choose(&mut rng).unwrap());
    let bits = *[1, 2, 4, 4, 8, 8, 8, 12, 16].choose(&mut rng).unwrap();
    let input = Format::new(bits, bits > 1 && rng.random(), 1.0, 0);
    let mut frame = |frame| {
        let code = |_| *[input.low, input.high].get(frame).unwrap_or(&rng.random_range(input.low..=input.high));
        vec![(0..shape.elements()).map(code).collect()]
    };
    let traces = (0..frames).map(&mut frame).collect();
    let model = Model::new(shape, input);
    let mut grower = Grower { rng, model, traces };
    for _ in 0..grower.rng.random_range(1..=4) {
        grower.grow();
    }
    (grower.model, grower.traces.into_iter().map(|mut tensors| tensors.swap_remove(0)).collect())
}

/// A network that upsamples one input and adds it to a second, with up to three outputs. A third input, if there is
/// one, has an output to itself.
pub fn random_model_with_ports(seed: u64, frames: usize) -> (Model, Vec<Vec<i32>>) {
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (rows, columns) = (rng.random_range(1..=3), rng.random_range(1..=3));
    let mut shape = || Shape::new(rng.random_range(1..=4), rng.random_range(1..=5), rng.random_range(1..=5));
    let (small, apart) = (shape(), shape());
    let large = Shape::new(small.height * rows, small.width * columns, small.channels);
    let shapes = &[small, large, apart][..rng.random_range(2..=3)];
    let inputs = shapes.iter().enumerate().map(|(port, &shape)| Input { name: format!("in {port}"), shape }).collect();
    let format = Format::new(8, rng.random(), 1.0, 0);
    let mut codes = |shape: &Shape| (0..shape.elements()).map(|_| rng.random_range(format.low..=format.high)).collect();
    let traces = (0..frames).map(|_| shapes.iter().map(&mut codes).collect()).collect();
    let model = Model::of(Graph::with_inputs(inputs), vec![format; shapes.len()]);
    let mut grower = Grower { rng, model, traces };

    let mut ends = Vec::new();
    let mut side = |grower: &mut Grower, from: Tensor| {
        let window = grower.window(grower.model.graph.shape(from));
        ends.push(grower.conv(from, window, None));
    };
    if shapes.len() == 3 {
        side(&mut grower, Tensor::new(2));
    }
    let branch = grower.branch(Tensor::INPUT, Some(small.channels));
    let resized = grower.push(&[branch], large, Op::Resize(Resize { rows, columns }), grower.model.formats[branch]);
    if grower.rng.random() {
        side(&mut grower, [Tensor::INPUT, Tensor::new(1), resized][seed as usize % 3]);
    }
    grower.requantised(&[resized, Tensor::new(1)], large, None, |requantise| Op::Sum(Sum { requantise }));
    (0..grower.rng.random_range(0..=2)).for_each(|_| grower.grow());
    ends.push(grower.model.graph.last());
    grower.model.graph.outputs =
        ends.iter().map(|&tensor| Output { name: format!("out {}", tensor.index()), tensor }).collect();
    (grower.model, grower.traces.iter().map(|tensors| tensors[..shapes.len()].concat()).collect())
}

/// Same-padded convolutions, given as (kernel, filters), with a 2x2 max-pool after every second, then a dense layer.
pub fn stack(input: Shape, convs: &[(usize, usize)], units: usize, bits: u32) -> Model {
    let mut rng = ChaCha8Rng::seed_from_u64(0);
    let most = (1 << (bits - 1)) - 1;
    let mut weights = |count: usize| (0..count).map(|_| rng.random_range(-most..=most)).collect::<Vec<i16>>();
    let requantise = |format: Format, shift| {
        let rescales = vec![Rescale::new(1, 0, shift)];
        Requantise { rescales, by_pixel: false, correction: None, low: format.low, high: format.high, table: None }
    };
    let (codes, scores) = (Format::new(bits, false, 1.0, 0), Format::new(16, true, 1.0, 0));
    let mut graph = Graph::new(input);
    for (index, &(kernel, filters)) in convs.iter().enumerate() {
        let (shape, axis) = (graph.output_frame(), Axis::valid(kernel, 1));
        let window = Window { rows: axis.same(shape.height), columns: axis.same(shape.width) };
        let weights = weights(filters * window.taps() * shape.channels);
        let op = Op::Conv(FixedConv { window, groups: 1, weights, fill: 0, requantise: requantise(codes, bits) });
        let conv = graph.then(format!("conv{index}"), Shape { channels: filters, ..shape }, op);
        if index % 2 == 1 {
            let window = Window::square(Axis::valid(2, 2));
            graph.push(
                format!("pool{index}"),
                &[conv],
                window.output(shape, filters).unwrap(),
                Op::MaxPool(FixedMaxPool { window, fill: 0 }),
            );
        }
    }
    let weights = weights(units * graph.output_frame().elements());
    graph.push(
        "dense",
        &[graph.last()],
        Shape::flat(units),
        Op::Dense(FixedDense { weights, requantise: requantise(scores, 4) }),
    );
    let formats = [vec![Format::new(8, false, 1.0, 0)], vec![codes; graph.nodes.len() - 1], vec![scores]].concat();
    Model::of(graph, formats)
}

struct Grower {
    rng: ChaCha8Rng,
    model: Model,
    /// By frame and tensor, to set each layer's scale so that its codes vary.
    traces: Vec<Vec<Vec<i32>>>,
}

impl Grower {
    fn grow(&mut self) {
        let last = self.model.graph.last();
        let (shape, format) = (self.model.graph.shape(last), self.model.formats[last]);
        let fill = self.rng.random_range(format.low..=format.high);
        match self.rng.random_range(0..16) {
            0..=5 => {
                let window = self.window(shape);
                self.conv(last, window, None);
            }
            6 | 7 => {
                let units = self.rng.random_range(1..=12);
                let weights = self.weights(units * shape.elements());
                self.requantised(&[last], Shape::flat(units), None, |requantise| {
                    Op::Dense(FixedDense { weights: weights.clone(), requantise })
                });
            }
            8 | 9 => {
                let window = self.pool_window(shape);
                self.push(
                    &[last],
                    window.output(shape, shape.channels).unwrap(),
                    Op::MaxPool(FixedMaxPool { window, fill }),
                    format,
                );
            }
            10 | 11 => {
                let window = self.pool_window(shape);
                let output = window.output(shape, shape.channels).unwrap();
                self.requantised(&[last], output, None, |requantise| Op::SumPool(SumPool { window, fill, requantise }));
            }
            12 => {
                let branch = self.branch(last, Some(shape.channels));
                self.requantised(&[branch, last], shape, None, |requantise| Op::Sum(Sum { requantise }));
            }
            13 => {
                let branch = self.branch(last, None);
                let shape = self.model.graph.shape(branch);
                let branch = self.requantised(&[branch], shape, Some(format), |requantise| Op::Sum(Sum { requantise }));
                let mut inputs = [last, branch, last][..self.rng.random_range(2..=3)].to_vec();
                inputs.shuffle(&mut self.rng);
                let channels = inputs.iter().map(|&input| self.model.graph.shape(input).channels).sum();
                self.push(&inputs, Shape { channels, ..shape }, Op::Layout(Layout::Concat), format);
            }
            14 => {
                self.push(
                    &[last],
                    Shape::new(shape.channels, shape.height, shape.width),
                    Op::Layout(Layout::Reshape),
                    format,
                );
            }
            _ => {
                let mut sources: Vec<_> = (0..shape.elements() as u32).collect();
                sources.shuffle(&mut self.rng);
                self.push(&[last], Shape::flat(shape.elements()), Op::Layout(Layout::Reorder { sources }), format);
            }
        }
    }

    /// Up to two convolutions that keep the frame's size.
    fn branch(&mut self, from: Tensor, filters: Option<usize>) -> Tensor {
        let shape = self.model.graph.shape(from);
        (0..self.rng.random_range(0..=2)).fold(from, |tensor, _| {
            let axis = Axis::valid(self.rng.random_range(1..=4), 1);
            self.conv(tensor, Window { rows: axis.same(shape.height), columns: axis.same(shape.width) }, filters)
        })
    }

    fn axis(&mut self, input: usize) -> Axis {
        loop {
            let rng = &mut self.rng;
            let axis = Axis {
                size: *[1, 2, 3, 3, 3, 4, 5, 7].choose(rng).unwrap(),
                stride: *[1, 1, 1, 2, 2, 3].choose(rng).unwrap(),
                dilation: *[1, 1, 1, 1, 2].choose(rng).unwrap(),
                padding: [0, 0],
            };
            let axis = match rng.random_range(0..3) {
                0 => axis,
                1 => axis.same(input),
                _ => Axis { padding: [rng.random_range(0..4), rng.random_range(0..4)], ..axis },
            };
            if axis.outputs(input).is_some() {
                return axis;
            }
        }
    }

    fn window(&mut self, shape: Shape) -> Window {
        Window { rows: self.axis(shape.height), columns: self.axis(shape.width) }
    }

    fn pool_window(&mut self, shape: Shape) -> Window {
        let global = Window { rows: Axis::valid(shape.height, 1), columns: Axis::valid(shape.width, 1) };
        if self.rng.random_ratio(1, 4) { global } else { self.window(shape) }
    }

    fn weights(&mut self, count: usize) -> Vec<i16> {
        let format = Format::new(*[2, 3, 4, 4, 8, 8, 8, 8, 16].choose(&mut self.rng).unwrap(), true, 1.0, 0);
        let extreme = self.rng.random_ratio(1, 4);
        let mut weight = || match extreme {
            true => *[format.low, format.high].choose(&mut self.rng).unwrap(),
            false => self.rng.random_range(format.low..=format.high),
        };
        (0..count).map(|_| weight() as i16).collect()
    }

    fn conv(&mut self, from: Tensor, window: Window, filters: Option<usize>) -> Tensor {
        let (shape, format) = (self.model.graph.shape(from), self.model.formats[from]);
        let divides = |groups: &usize| {
            shape.channels.is_multiple_of(*groups) && filters.is_none_or(|it| it.is_multiple_of(*groups))
        };
        let groups = *[1, 1, 1, 1, 2, shape.channels]
            .into_iter()
            .filter(divides)
            .collect::<Vec<_>>()
            .choose(&mut self.rng)
            .unwrap();
        let filters = filters.unwrap_or(groups * self.rng.random_range(1..=if groups == 1 { 11 } else { 2 }));
        let weights = self.weights(filters * window.taps() * shape.channels / groups);
        let fill = self.rng.random_range(format.low..=format.high);
        self.requantised(&[from], window.output(shape, filters).unwrap(), None, |requantise| {
            Op::Conv(FixedConv { window, groups, weights: weights.clone(), fill, requantise })
        })
    }

    fn evaluate(&self, node: &Node<Op>) -> Vec<Vec<i32>> {
        let frame = |tensors: &Vec<Vec<i32>>| {
            self.model.evaluate(node, &node.inputs.iter().map(|&input| &tensors[input][..]).collect::<Vec<_>>())
        };
        self.traces.iter().map(frame).collect()
    }

    /// Adds a node whose rescales spread its sums a little wider than its codes.
    fn requantised(
        &mut self,
        inputs: &[Tensor],
        shape: Shape,
        format: Option<Format>,
        op: impl Fn(Requantise) -> Op,
    ) -> Tensor {
        let bits = *[1, 2, 4, 4, 8, 8, 8, 8, 16].choose(&mut self.rng).unwrap();
        let format = format.unwrap_or(Format::new(bits, bits > 1 && self.rng.random(), 1.0, 0));
        let probe = |shift| {
            let rescales = vec![Rescale::new(1, 0, shift)];
            let plain =
                Requantise { rescales, by_pixel: false, correction: None, low: -1 << 20, high: 1 << 20, table: None };
            let mut sums =
                self.evaluate(&Node { name: String::new(), inputs: inputs.to_vec(), shape, op: op(plain) }).concat();
            sums.sort_unstable();
            Some([1, 2, 3].map(|quarter| i64::from(sums[sums.len() * quarter / 4]) << shift))
                .filter(|_| sums.iter().all(|sum| sum.abs() < 1 << 20))
        };
        let [low, middle, high] = (0..).step_by(10).find_map(probe).unwrap();

        let rng = &mut self.rng;
        let table =
            rng.random_ratio(1, 6).then(|| (0..21).map(|_| rng.random_range(format.low..=format.high)).collect());
        let codes = if table.is_some() { -9..=11 } else { format.low..=format.high };
        let by_pixel = rng.random_ratio(1, 8);
        let correction =
            Correction { rounding: *Rounding::ALL.choose(rng).unwrap(), zero_point: rng.random_range(-2..3) };
        let correction = rng.random_ratio(1, 4).then_some(correction);
        let most = *[1, 1, 1, 1, 3, 200, 65535].choose(rng).unwrap();
        let mut rescale = || {
            let multiplier = rng.random_range(1..=most) * if most > 1 && rng.random_ratio(1, 4) { -1 } else { 1 };
            let spread = ((high - low + 1) * i64::from(multiplier)).abs().ilog2() + rng.random_range(1..4);
            let shift = spread.saturating_sub((codes.end() - codes.start() + 1).ilog2());
            let centre = i64::from((codes.start() + codes.end()) / 2) << shift;
            Rescale {
                multiplier,
                offset: centre - middle * i64::from(multiplier) + rng.random_range(0..=1 << shift),
                shift,
                edge: [0, 1, rng.random_range(0..=1 << shift)][rng.random_range(0..3)],
            }
        };
        let rescales = (0..if by_pixel { shape.pixels() } else { shape.channels }).map(|_| rescale()).collect();
        self.push(
            inputs,
            shape,
            op(Requantise { rescales, by_pixel, correction, low: *codes.start(), high: *codes.end(), table }),
            format,
        )
    }

    fn push(&mut self, inputs: &[Tensor], shape: Shape, op: Op, format: Format) -> Tensor {
        let output = self.model.push(format!("layer {}", self.model.graph.nodes.len()), inputs, shape, op, format);
        let codes = self.evaluate(&self.model.graph[output]);
        self.traces.iter_mut().zip(codes).for_each(|(tensors, codes)| tensors.push(codes));
        output
    }
}
