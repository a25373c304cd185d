//! The codes that left the output ports. They wait in a temporary file if they are many.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::Mutex;
use tempfile::SpooledTempFile;

const MOST_BYTES_IN_MEMORY: usize = 64 << 20;

/// Holds whole output frames, back to back.
pub struct Spool {
    /// Each port's elements in a frame.
    sizes: Vec<usize>,
    /// Or else the first failure to write.
    file: Mutex<io::Result<SpooledTempFile>>,
}

fn bytes(codes: usize) -> u64 {
    (codes * size_of::<i32>()) as u64
}

impl Spool {
    /// Starts with zeros.
    pub fn new(frames: usize, sizes: Vec<usize>, folder: &Path) -> Self {
        let mut file = tempfile::spooled_tempfile_in(MOST_BYTES_IN_MEMORY, folder);
        let sized = file.set_len(bytes(frames * sizes.iter().sum::<usize>()));
        Self { sizes, file: Mutex::new(sized.map(|()| file)) }
    }

    fn start(&self, port: usize, frame: usize, element: usize) -> SeekFrom {
        let before = |port: usize| self.sizes[..port].iter().sum::<usize>();
        SeekFrom::Start(bytes(frame * before(self.sizes.len()) + before(port) + element))
    }

    /// Takes a port's codes from `element` of a frame on, in any order and from any thread.
    pub fn put(&self, port: usize, frame: usize, element: usize, codes: &[i32]) {
        let start = self.start(port, frame, element);
        let spool = &mut *self.file.lock().expect("writing does not panic");
        if let Ok(file) = spool
            && let Err(error) = file.seek(start).and_then(|_| file.write_all(bytemuck::cast_slice(codes)))
        {
            *spool = Err(error);
        }
    }

    /// One port's codes in a frame.
    pub fn port(&mut self, port: usize, frame: usize) -> io::Result<Vec<i32>> {
        self.read(self.start(port, frame, 0), self.sizes[port])
    }

    /// All ports' codes in a frame.
    pub fn frame(&mut self, frame: usize) -> io::Result<Vec<i32>> {
        self.read(self.start(0, frame, 0), self.sizes.iter().sum())
    }

    fn read(&mut self, start: SeekFrom, count: usize) -> io::Result<Vec<i32>> {
        let file = self.file.get_mut().expect("writing does not panic").as_mut();
        let (file, mut codes) =
            (file.map_err(|error| io::Error::new(error.kind(), error.to_string()))?, vec![0; count]);
        file.seek(start)?;
        file.read_exact(bytemuck::cast_slice_mut(&mut codes)).map(|()| codes)
    }
}
