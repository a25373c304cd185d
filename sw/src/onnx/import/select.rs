//! Takes some of a stream's elements, in a layout that needs as little buffering as it can.

use super::constant::{at_positions, elements, every_position, strides, transposed};
use super::stream::{Builder, Plane, Stream, inverse};
use super::{Outcome, refuse};
use crate::graph::Shape;
use std::cmp::Reverse;

/// The axes of `dims` that go from pixel to pixel of a tensor with so many `channels`, the one with the longest steps
/// first. `place` says where an element lies in that tensor. Axes that only repeat it count while there is room.
fn pixel_axes(dims: &[usize], channels: usize, place: impl Fn(usize) -> usize) -> Vec<usize> {
    let (strides, origin) = (strides(dims), place(0));
    let along = |axis: usize| (1..dims[axis]).map(|at| at * strides[axis]).collect::<Vec<_>>().into_iter().map(&place);
    let step = |axis: usize| along(axis).map(|to| (to / channels).abs_diff(origin / channels)).find(|&step| step > 0);
    let mut axes = Vec::from_iter((0..dims.len()).filter(|&axis| step(axis).is_some()));
    axes.sort_by_key(|&axis| Reverse(step(axis)));
    for axis in (0..dims.len()).rev().filter(|&axis| dims[axis] > 1 && along(axis).all(|to| to == origin)) {
        if axes.len() < 2 {
            axes.insert(axes.partition_point(|&other| other < axis), axis);
        }
    }
    axes
}

impl Builder {
    /// `dims` for one sample, with the same axes.
    pub fn own_dims(&self, dims: &[usize]) -> Vec<usize> {
        dims.iter().enumerate().map(|(axis, &dim)| if axis == 0 { dim / self.batch } else { dim }).collect()
    }

    /// The axes of `x` that go from pixel to pixel of its tensor, from the outermost.
    pub fn pixel_axes(&self, x: &Stream) -> Vec<usize> {
        pixel_axes(&self.own_dims(&x.dims), self.shape(x).channels, |at| x.places[at])
    }

    /// Where in the tensor of `x` one sample's `sources` lie. Those of the other samples must be alike.
    fn places(&self, x: &Stream, dims: &[usize], sources: &[usize]) -> Outcome<Vec<usize>> {
        let (count, own) = (x.places.len(), sources.len() / self.batch);
        let is_alike = |(at, &source): (usize, &usize)| source == at / own * count + sources[at % own] % count;
        if sources.is_empty() {
            refuse!("its output has no elements");
        } else if self.batch > 1 && !(dims.first() == Some(&self.batch) && sources.iter().enumerate().all(is_alike)) {
            refuse!("it mixes the samples of a batch");
        }
        Ok(sources[..own].iter().map(|&at| x.places[at]).collect())
    }

    /// The tensor of `dims` whose element `i` is element `sources[i]` of `x`. If each appears once, that costs nothing
    /// yet.
    pub fn select(&mut self, x: &Stream, dims: Vec<usize>, sources: &[usize]) -> Outcome<Stream> {
        let places = self.places(x, &dims, sources)?;
        let is_once = || inverse(&places).iter().enumerate().all(|(place, &at)| places[at] == place);
        let (is_whole, own) = (places.len() == x.places.len() && is_once(), self.own_dims(&dims));
        let taken = Stream { dims, places: places.into(), ..x.clone() };
        if is_whole {
            return Ok(taken);
        }
        let plane = Plane::new(&own, &pixel_axes(&own, self.shape(x).channels, |at| taken.places[at]));
        Ok(self.arrange(&taken, plane))
    }

    /// The same, laid out as `plane` at once.
    pub fn select_into(&mut self, x: &Stream, dims: Vec<usize>, sources: &[usize], plane: Plane) -> Outcome<Stream> {
        let places = self.places(x, &dims, sources)?.into();
        Ok(self.arrange(&Stream { dims, places, ..x.clone() }, plane))
    }

    /// The elements of `x` at the given positions along some of its axes.
    pub fn take(&mut self, x: &Stream, along: Vec<(usize, Vec<usize>)>) -> Outcome<Stream> {
        let mut positions = every_position(&x.dims);
        along.into_iter().for_each(|(axis, taken)| positions[axis] = taken);
        let dims = Vec::from_iter(positions.iter().map(Vec::len));
        elements(&dims)?;
        self.select(x, dims, &at_positions(&x.dims, positions))
    }

    /// The layout of `x` whose channels are its elements along `axes`. The pixels keep the order that they have.
    pub fn along(&self, x: &Stream, axes: &[usize]) -> Outcome<Plane> {
        if self.batch > 1 && axes.contains(&0) {
            refuse!("it works along the batch axis");
        }
        let (dims, own) = (self.own_dims(&x.dims), self.shape(x));
        let order = Vec::from_iter((0..dims.len()).filter(|axis| !axes.contains(axis)).chain(axes.iter().copied()));
        let (channels, elements) = (axes.iter().map(|&axis| dims[axis]).product(), transposed(&dims, &order));
        let mut pixels = Vec::from_iter(elements.chunks(channels));
        pixels.sort_by_key(|pixel| x.places[pixel[0]]);
        let shape = if own.channels == channels { own } else { Shape::new(pixels.len(), 1, channels) };
        Ok(Plane { shape, places: inverse(&pixels.concat()) })
    }
}
