//! `vectors.npz`, and the simulated outputs on their way there. Neither is ever in memory whole.

use super::Hardware;
use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;
use sw::data::NpzWriter;
use tempfile::SpooledTempFile;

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
    let (frames, mut file) = (inputs.len(), NpzWriter::new(BufWriter::new(File::create(path)?)));
    let dims = |shape: &[usize]| [&[frames], shape].concat();
    file.streamed("inputs", &dims(&hardware.input.shape), inputs.map(Ok))?;
    let outputs = outputs.frames(frames)?.map(|codes| codes.inspect(|codes| inspect(codes)));
    file.streamed("outputs", &dims(&hardware.output.shape), outputs)?;
    labels.map_or(Ok(()), |labels| file.array("labels", &[frames], labels))?;
    file.finish()
}
