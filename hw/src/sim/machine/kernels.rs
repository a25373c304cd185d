//! Vector loops over rows of [`LANES`] words. A row is one cycle of all lanes, or that many cycles of one.

#![allow(unsafe_code)]

use super::{LANES, LINE, Line, Program, Word, with_word};
use fearless_simd::{Level, dispatch};
use std::ops::{BitAnd, BitOr, BitXor, Range, Shl, Shr};

#[derive(Clone)]
pub(super) enum Step {
    /// Offsets are in bytes, and the two ranges do not overlap.
    Move { from: usize, to: usize, lines: usize },
    /// One node, for all rows in turn.
    Slice { kernel: Kernel, rows: usize },
    /// Nodes that feed each other, row by row.
    Loop { kernels: Vec<Kernel>, rows: usize },
    /// The native function at this index.
    Native(usize),
}

#[derive(Clone, Copy)]
pub(super) enum Code {
    /// From this word.
    Copy(Word),
    Add,
    Subtract,
    Multiply,
    /// Of 16-bit operands, into a wider word.
    MultiplyShort,
    And,
    Or,
    Xor,
    Equal,
    Less,
    Mux,
    Join,
    ShiftRight,
    Rom,
    Ram,
}

/// Row `r` starts `offset + r * stride` bytes into the arena.
#[derive(Clone, Copy, Default)]
pub(super) struct Operand {
    pub offset: u32,
    pub stride: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Kernel {
    pub code: Code,
    pub word: Word,
    /// Whether the last operand has one word for a whole row.
    pub shared: bool,
    pub operands: [Operand; 4],
    pub result: u32,
    pub memory: u32,
    /// The bits to shift by, or the mask of a memory's addresses.
    pub amount: u32,
    /// The bits of the result's width, and its sign bit or zero.
    pub mask: i64,
    pub sign: i64,
}

/// Runs one phase of a slice.
pub(super) fn run(program: &Program, phase: usize, arena: &mut [Line], level: Level) {
    assert_eq!(arena.len(), program.lines);
    let arena = Arena(arena.as_mut_ptr().cast());
    dispatch!(level, _ => {
        for step in &program.steps[phase] {
            match step {
                Step::Move { from, to, lines } => {
                    for at in (0..*lines).map(|line| line * LINE) {
                        arena.write(to + at, arena.read::<Line>(from + at));
                        // Keeps this short loop from becoming a call.
                        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
                    }
                }
                Step::Slice { kernel, rows } => kernel.run(arena, 0..*rows),
                Step::Loop { kernels, rows } => {
                    for row in 0..*rows {
                        for kernel in kernels {
                            kernel.run(arena, row..row + 1);
                        }
                    }
                }
                // SAFETY: the function was compiled for this program, and touches only an arena of its size.
                Step::Native(index) => unsafe { program.native.get(*index)(arena.0) },
            }
        }
    });
}

/// The arena of the program that is running. It is made only by [`run`], and used only with that program's offsets.
#[derive(Clone, Copy)]
struct Arena(*mut u8);

impl Arena {
    #[inline(always)]
    fn read<T: Copy>(self, offset: usize) -> T {
        // SAFETY: the layout reserves every row of every operand, memory addresses are masked, and all bytes are valid.
        unsafe { self.0.add(offset).cast::<T>().read_unaligned() }
    }

    #[inline(always)]
    fn write<T: Copy>(self, offset: usize, value: T) {
        // SAFETY: as for `read`; `run` holds the only reference to the arena.
        unsafe { self.0.add(offset).cast::<T>().write_unaligned(value) }
    }
}

impl Operand {
    #[inline(always)]
    fn at(self, row: usize) -> usize {
        self.offset as usize + row * self.stride as usize
    }

    #[inline(always)]
    fn row<W: Lane, const SHARED: bool>(self, arena: Arena, row: usize) -> [W; LANES] {
        if SHARED { [arena.read(self.at(row)); LANES] } else { arena.read(self.at(row)) }
    }
}

trait Lane:
    Copy
    + Default
    + Ord
    + From<bool>
    + Into<i64>
    + BitAnd<Output = Self>
    + BitOr<Output = Self>
    + BitXor<Output = Self>
    + Shl<u32, Output = Self>
    + Shr<u32, Output = Self>
{
    fn truncating(value: i64) -> Self;
    fn add(self, other: Self) -> Self;
    fn subtract(self, other: Self) -> Self;
    fn multiply(self, other: Self) -> Self;
}

macro_rules! lanes {
    ($($type:ty),*) => {$(
        impl Lane for $type {
            #[inline(always)]
            fn truncating(value: i64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn add(self, other: Self) -> Self {
                self.wrapping_add(other)
            }

            #[inline(always)]
            fn subtract(self, other: Self) -> Self {
                self.wrapping_sub(other)
            }

            #[inline(always)]
            fn multiply(self, other: Self) -> Self {
                self.wrapping_mul(other)
            }
        }
    )*};
}
lanes!(i16, i32, i64);

impl Kernel {
    #[inline(always)]
    fn run(&self, arena: Arena, rows: Range<usize>) {
        with_word!(self.word, W => {
            if self.shared { self.run_as::<W, true>(arena, rows) } else { self.run_as::<W, false>(arena, rows) }
        });
    }

    #[inline(always)]
    fn run_as<W: Lane, const SHARED: bool>(&self, arena: Arena, rows: Range<usize>) {
        let ([a, b, c, d], amount, memory) = (self.operands, self.amount, self.memory as usize);
        let (result, mask, sign) = (self.result as usize, W::truncating(self.mask), W::truncating(self.sign));
        let row_bytes = size_of::<[W; LANES]>();
        // Macros, since a closure that is not inlined loses the vector instructions that `dispatch` picked.
        macro_rules! each {
            ($row:ident; $($name:ident = $source:expr),*; $value:expr) => {
                for $row in rows {
                    $(let $name = $source;)*
                    let mut values = [W::default(); LANES];
                    for lane in 0..LANES {
                        $(let $name = $name[lane];)*
                        values[lane] = (($value & mask) ^ sign).subtract(sign);
                    }
                    arena.write(result + $row * row_bytes, values);
                }
            };
        }
        macro_rules! binary {
            ($x:ident, $y:ident => $value:expr) => {
                each!(row; $x = a.row::<W, false>(arena, row), $y = b.row::<W, SHARED>(arena, row); $value)
            };
        }
        match self.code {
            Code::Copy(from) => {
                with_word!(from, F => each!(row; x = a.row::<F, SHARED>(arena, row); W::truncating(x as _)));
            }
            Code::Add => binary!(x, y => x.add(y)),
            Code::Subtract => binary!(x, y => x.subtract(y)),
            Code::Multiply => binary!(x, y => x.multiply(y)),
            Code::MultiplyShort => {
                each!(row; x = a.row::<i16, false>(arena, row), y = b.row::<i16, SHARED>(arena, row);
                    W::truncating((i32::from(x) * i32::from(y)).into()));
            }
            Code::And => binary!(x, y => x & y),
            Code::Or => binary!(x, y => x | y),
            Code::Xor => binary!(x, y => x ^ y),
            Code::Equal => binary!(x, y => W::from(x == y)),
            Code::Less => binary!(x, y => W::from(x < y)),
            Code::Join => binary!(x, y => x << amount | y),
            Code::ShiftRight => each!(row; x = a.row::<W, false>(arena, row); x >> amount),
            Code::Mux if SHARED => each!(row; x = {
                let select = arena.read::<W>(c.at(row)) != W::default();
                arena.read::<[W; LANES]>(std::hint::select_unpredictable(select, a.at(row), b.at(row)))
            }; x),
            Code::Mux => each!(row; x = a.row::<W, false>(arena, row), y = b.row::<W, false>(arena, row),
                select = c.row::<W, false>(arena, row); if select != W::default() { x } else { y }),
            Code::Rom => {
                for row in rows {
                    for lane in 0..LANES {
                        let address = (arena.read::<u32>(a.at(row) + 4 * lane) & amount) as usize;
                        let value: W = arena.read(memory + address * size_of::<W>());
                        arena.write(result + row * row_bytes + lane * size_of::<W>(), value);
                    }
                }
            }
            Code::Ram => each!(row; x = {
                let word = |address: Operand| memory + (arena.read::<u32>(address.at(row)) & amount) as usize * row_bytes;
                let read: [W; LANES] = arena.read(word(b));
                if arena.read::<u32>(d.at(row)) != 0 {
                    arena.write(word(c), a.row::<W, false>(arena, row));
                }
                read
            }; x),
        }
    }
}
