//! Layers that only move elements, such as a concatenation, and their gradients.

use super::finish::{Finish, Finishing};
use super::unit::{Floats, Unit};
use super::{Packing, Reals};

/// For each stored channel of each pixel of a tensor: which of some other tensors it comes from, and its place there.
/// One that comes from none is zero.
pub struct Moves(Vec<Option<(u32, u32)>>);

impl Packing {
    /// Where an element of a frame lies, among the stored channels of all pixels.
    fn stored(self, element: u32) -> u32 {
        let channels = self.shape.channels as u32;
        element / channels * self.stored_channels() as u32 + element % channels
    }
}

impl Moves {
    /// Element `i` of `output` is the element `sources[i].1` of the input `sources[i].0`, and no element is taken twice.
    /// Also returns, for each input, the moves from the output's gradient to its own.
    pub fn new(sources: &[(u32, u32)], inputs: &[Packing], output: Packing) -> (Self, Vec<Self>) {
        let none = |packing: &Packing| Self(vec![None; packing.shape.pixels() * packing.stored_channels()]);
        let (mut forward, mut backward) = (none(&output), Vec::from_iter(inputs.iter().map(none)));
        for (at, &(input, element)) in (0..).zip(sources) {
            let (to, from) = (output.stored(at), inputs[input as usize].stored(element));
            forward.0[to as usize] = Some((input, from));
            let earlier = backward[input as usize].0[from as usize].replace((0, to));
            assert!(earlier.is_none(), "an element is taken twice");
        }
        (forward, backward)
    }

    #[inline(always)]
    fn run<U: Unit>(&self, unit: U, inputs: &[&[u32]], mut sink: Finishing) {
        for (pair, &[a, b]) in self.0.as_chunks().0.iter().enumerate() {
            sink.store(unit, pair, 0, [fetch(unit, inputs, a), fetch(unit, inputs, b)]);
        }
    }
}

#[inline(always)]
fn fetch<U: Unit>(unit: U, inputs: &[&[u32]], source: Option<(u32, u32)>) -> Floats<U> {
    let Some((input, place)) = source else { return unit.real(0.0) };
    let [even, odd] = unit.load_pair(inputs[input as usize], place as usize / 2);
    if place % 2 == 0 { even } else { odd }
}

impl Reals {
    /// The output is zero wherever any `gate` is not above zero.
    pub fn shuffle(self, moves: &Moves, inputs: &[&[u32]], gate: Option<&[u32]>, output: &mut [u32]) {
        let finish = Finish { gate, ..Finish::default() };
        with_reals!(self, unit => moves.run(unit, inputs, Finishing { finish, output }));
    }
}
