//! `vectors.npz`, and the simulated outputs on their way there. Neither is ever in memory whole.

use super::Hardware;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;
use tempfile::SpooledTempFile;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// More outputs than this wait in a file.
const MOST_BYTES_IN_MEMORY: usize = 64 << 20;
const CODE_BYTES: usize = size_of::<i32>();

/// The codes that left the output port, which arrive in any order and from any thread.
pub struct Outputs {
    frame_elements: usize,
    /// Holds the first failure to write, if any.
    spool: Mutex<io::Result<SpooledTempFile>>,
}

impl Outputs {
    pub fn new(frame_elements: usize, folder: &Path) -> Self {
        Self { frame_elements, spool: Mutex::new(Ok(tempfile::spooled_tempfile_in(MOST_BYTES_IN_MEMORY, folder))) }
    }

    pub fn put(&self, frame: usize, element: usize, codes: &[i32]) {
        let start = SeekFrom::Start(((frame * self.frame_elements + element) * CODE_BYTES) as u64);
        let spool = &mut *self.spool.lock().expect("writing does not panic");
        if let Ok(file) = spool
            && let Err(error) = file.seek(start).and_then(|_| file.write_all(bytemuck::cast_slice(codes)))
        {
            *spool = Err(error);
        }
    }

    /// Each frame in turn. What never came out reads as zeros.
    fn frames(self, count: usize) -> io::Result<impl Iterator<Item = io::Result<Vec<i32>>>> {
        let mut file = self.spool.into_inner().expect("writing does not panic")?;
        file.set_len((count * self.frame_elements * CODE_BYTES) as u64)?;
        file.rewind()?;
        Ok((0..count).map(move |_| {
            let mut codes = vec![0; self.frame_elements];
            file.read_exact(bytemuck::cast_slice_mut(&mut codes)).map(|()| codes)
        }))
    }
}

/// Writes the file, and shows each frame's outputs to `inspect` as they pass.
pub fn write(
    path: &Path,
    hardware: &Hardware,
    inputs: impl ExactSizeIterator<Item = Vec<i32>>,
    outputs: Outputs,
    labels: Option<&[u32]>,
    mut inspect: impl FnMut(&[i32]),
) -> io::Result<()> {
    let (frames, mut file) = (inputs.len(), ZipWriter::new(BufWriter::new(File::create(path)?)));
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Stored).large_file(true);
    file.start_file("inputs.npy", options)?;
    write_frames(&mut file, frames, &hardware.input.shape, inputs.map(Ok))?;
    file.start_file("outputs.npy", options)?;
    let outputs = outputs.frames(frames)?.map(|codes| codes.inspect(|codes| inspect(codes)));
    write_frames(&mut file, frames, &hardware.output.shape, outputs)?;
    if let Some(labels) = labels {
        file.start_file("labels.npy", options)?;
        sw::data::write_npy(&mut file, &[frames], labels)?;
    }
    file.finish()?.flush()
}

/// A NumPy array of `count` frames.
fn write_frames(
    file: &mut impl Write,
    count: usize,
    shape: &[usize],
    mut frames: impl Iterator<Item = io::Result<Vec<i32>>>,
) -> io::Result<()> {
    let order = if cfg!(target_endian = "big") { '>' } else { '<' };
    let dims: String = shape.iter().map(|dim| format!(", {dim}")).collect();
    let header = format!("{{'descr': '{order}i4', 'fortran_order': False, 'shape': ({count}{dims}), }}");
    // The preamble announces a header of 118 bytes, so that the codes start at byte 128.
    file.write_all(b"\x93NUMPY\x01\x00\x76\x00")?;
    writeln!(file, "{header:117}")?;
    frames.try_for_each(|codes| file.write_all(bytemuck::cast_slice(&codes?)))
}
