//! Reads FlatBuffers tables by slot. The library's verifier finds each field, and limits how much is read in all, since
//! a small file may point at one long list many times.

use crate::onnx::import::Outcome;
use bytemuck::Pod;
use flatbuffers::{InvalidFlatbuffer, Verifier, VerifierOptions, field_index_to_field_offset};
use std::cell::RefCell;
use std::ops::Range;

/// For everything but the weights.
static LIMITS: VerifierOptions = VerifierOptions {
    max_depth: 8,
    max_tables: 1 << 22,
    max_apparent_size: 32 << 20,
    ignore_missing_null_terminator: true,
};

pub const DAMAGED: &str = "it is cut short or damaged";

pub struct File<'a> {
    bytes: &'a [u8],
    verifier: RefCell<Verifier<'static, 'a>>,
}

/// A table that is absent has the default for each field.
#[derive(Clone, Copy)]
pub struct Table<'a, 'b> {
    file: &'a File<'b>,
    start: Option<usize>,
}

impl<'b> File<'b> {
    pub fn new(bytes: &'b [u8]) -> Self {
        Self { bytes, verifier: Verifier::new(&LIMITS, bytes).into() }
    }

    pub fn root(&self) -> Outcome<Table<'_, 'b>> {
        Ok(Table { file: self, start: Some(self.follow(0)?) })
    }

    fn verify<T>(&self, check: impl FnOnce(&mut Verifier) -> Result<T, InvalidFlatbuffer>) -> Outcome<T> {
        check(&mut self.verifier.borrow_mut()).map_err(|error| match error {
            InvalidFlatbuffer::TooManyTables | InvalidFlatbuffer::ApparentSizeTooLarge => {
                format!("its tensors' and operators' descriptions have over {} MiB", LIMITS.max_apparent_size >> 20)
            }
            _ => DAMAGED.into(),
        })
    }

    /// Where the offset at `at` points.
    fn follow(&self, at: usize) -> Outcome<usize> {
        Ok(at.saturating_add(self.verify(|verifier| verifier.get_uoffset(at))? as usize))
    }

    fn read(&self, span: Range<usize>) -> Outcome<&'b [u8]> {
        self.verify(|verifier| verifier.range_in_buffer(span.start, span.len()))?;
        Ok(&self.bytes[span])
    }
}

impl<'a, 'b> Table<'a, 'b> {
    fn field(self, slot: u16) -> Outcome<Option<usize>> {
        let Some(start) = self.start else { return Ok(None) };
        self.file.verify(|verifier| {
            let mut table = verifier.visit_table(start)?;
            let field = table.deref(field_index_to_field_offset(slot));
            table.finish();
            field
        })
    }

    pub fn is_present(self) -> bool {
        self.start.is_some()
    }

    pub fn number_or<T: Pod>(self, slot: u16, default: T) -> Outcome<T> {
        let read = |at: usize| self.file.read(at..at + size_of::<T>()).map(bytemuck::pod_read_unaligned);
        self.field(slot)?.map_or(Ok(default), read)
    }

    pub fn number<T: Pod>(self, slot: u16) -> Outcome<T> {
        self.number_or(slot, T::zeroed())
    }

    pub fn flag(self, slot: u16) -> Outcome<bool> {
        Ok(self.number::<u8>(slot)? != 0)
    }

    pub fn table(self, slot: u16) -> Outcome<Self> {
        Ok(Self { start: self.field(slot)?.map(|at| self.file.follow(at)).transpose()?, ..self })
    }

    /// Where the items of a list lie. It may pass the file's end.
    pub fn span<T>(self, slot: u16) -> Outcome<Range<usize>> {
        let Some(at) = self.table(slot)?.start else { return Ok(0..0) };
        let count = self.file.follow(at)? - at;
        Ok(at + 4..count.saturating_mul(size_of::<T>()).saturating_add(at + 4))
    }

    pub fn list<T: Pod>(self, slot: u16) -> Outcome<Vec<T>> {
        self.file.read(self.span::<T>(slot)?).map(bytemuck::pod_collect_to_vec)
    }

    pub fn text(self, slot: u16) -> Outcome<String> {
        Ok(String::from_utf8_lossy(self.file.read(self.span::<u8>(slot)?)?).into())
    }

    /// At most `most` tables, which messages call `what`.
    pub fn tables(self, slot: u16, most: usize, what: &str) -> Outcome<Vec<Self>> {
        let span = self.span::<u32>(slot)?;
        if self.file.read(span.clone())?.len() / 4 > most {
            return Err(format!("it has {} {what}, and the limit is {most}", span.len() / 4));
        }
        span.step_by(4).map(|at| Ok(Self { start: Some(self.file.follow(at)?), ..self })).collect()
    }
}
