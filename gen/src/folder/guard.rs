//! Keeps a command from replacing what it reads, and an output option from replacing what a build wrote.

use super::{JOURNAL, MANIFEST, Manifest, RTL, STATE, Stage};
use crate::error::{At, Error, Result};
use std::collections::HashMap;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;
use walkdir::WalkDir;

/// A size and a date, which all names of one file share.
type Stamp = (u64, Option<SystemTime>);

fn stamp(file: &Metadata) -> Stamp {
    (file.len(), file.modified().ok())
}

struct Input {
    path: PathBuf,
    /// Whether it was only found by walking a folder of data, and not named or reached by a symbolic link.
    found: bool,
}

/// The files that a command reads. Each check comes before any work.
#[derive(Default)]
pub struct Inputs(HashMap<Stamp, Vec<Input>>);

impl Inputs {
    /// These files, and all files in these folders. What cannot be read is left for its reader to report.
    pub fn new(paths: impl IntoIterator<Item = impl AsRef<Path>>) -> Self {
        let mut inputs = Self::default();
        for entry in paths.into_iter().flat_map(|path| WalkDir::new(path).follow_links(true)).flatten() {
            if let Some(file) = entry.metadata().ok().filter(Metadata::is_file) {
                let found = entry.depth() > 0 && !entry.path_is_symlink();
                inputs.0.entry(stamp(&file)).or_default().push(Input { path: entry.into_path(), found });
            }
        }
        inputs
    }

    /// A file or folder of frames, with any labels beside it.
    pub fn frames(path: &Path) -> Self {
        Self::new(sw::data::Source { train: Some(path.into()), ..Default::default() }.paths())
    }

    /// The inputs that are the same file as `path`, under any name.
    fn same_as<'a>(&'a self, path: &'a Path) -> impl Iterator<Item = &'a Input> {
        let file = path.metadata().ok().filter(Metadata::is_file);
        let alike = file.and_then(|file| self.0.get(&stamp(&file))).into_iter().flatten();
        alike.filter(move |input| same_file::is_same_file(&input.path, path).unwrap_or(false))
    }

    /// Fails if running `stages` in the folder `root` would replace or remove an input.
    ///
    /// Only their earlier files are at risk, since a commit replaces nothing that Systole did not write.
    pub fn check_folder(&self, root: &Path, stages: &[Stage]) -> Result<()> {
        check_root(root)?;
        let place = resolve(root).at(root)?;
        // Making `new/../old` makes `new` first, and then leads to `old`.
        let root = if root.exists() { root } else { &place };
        for manifest in manifests(root)? {
            let records = stages.iter().filter_map(|stage| manifest.stages.get(stage));
            for file in records.flat_map(|record| record.files.keys()).map(|file| root.join(file)) {
                // A build may lie within its folder of data, whose reader passes over it.
                let is_read = |input: &&Input| !input.found || resolve(&input.path).ok() != resolve(&file).ok();
                if let Some(input) = self.same_as(&file).find(is_read) {
                    return Err(
                        would_replace(&file, input).help("choose another folder, or work from a copy of that file")
                    );
                }
            }
        }
        Ok(())
    }

    /// The file that an output option names, unless it is an input or belongs to any build. `build` is the folder that
    /// the command works on.
    pub fn output(&self, path: &Path, build: &Path) -> Result<OutputFile> {
        if path.metadata().is_ok_and(|kind| !kind.is_file()) {
            return Ok(OutputFile { path: path.into(), place: None });
        }
        let place = resolve(path).at(path)?;
        if let Some(input) = self.same_as(&place).next() {
            return Err(would_replace(path, input).help("choose another name for the output"));
        }
        let own = Manifest::read(&build.join(MANIFEST))?;
        let linked = Self::new(own.files().keys().map(|file| build.join(file))).same_as(&place).next().is_some();
        match owner(&place)?.or(linked.then_some(build)) {
            Some(owner) => Err(owned_by_build(path, owner).help("choose another name for the output")),
            None => Ok(OutputFile { path: path.into(), place: Some(place) }),
        }
    }
}

/// A file that the user named, and that may be replaced.
pub struct OutputFile {
    path: PathBuf,
    /// With no links. None for a device or a pipe.
    place: Option<PathBuf>,
}

impl OutputFile {
    /// The file appears whole, or not at all; a device or a pipe is written in place.
    pub fn write(&self, write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>) -> Result<()> {
        let path = &self.path;
        let fill = |file: &File| {
            let mut writer = BufWriter::new(file);
            write(&mut writer).and_then(|()| writer.flush().at(path))
        };
        let Some(place) = &self.place else { return fill(&File::create(path).at(path)?) };
        let beside = place.with_file_name("");
        fs::create_dir_all(&beside).at(path)?;
        let draft = tempfile::Builder::new().make_in(beside, |path| File::create_new(path)).at(path)?;
        fill(draft.as_file())?;
        draft.persist(place).map(drop).map_err(|failure| failure.error).at(path)
    }
}

fn would_replace(path: &Path, input: &Input) -> Error {
    let alias = if input.path == path { String::new() } else { format!(" as {}", input.path.display()) };
    Error::input(format!("this command would replace {}, which it reads{alias}", path.display()))
}

fn owned_by_build(path: &Path, owner: &Path) -> Error {
    Error::input(format!("{} is part of what Systole wrote in {}", path.display(), owner.display()))
}

/// Fails if a folder to write in lies where a build keeps only its own files.
pub(super) fn check_root(root: &Path) -> Result<()> {
    let place = resolve(root).at(root)?;
    owner(&place)?.map_or(Ok(()), |owner| Err(owned_by_build(root, owner).help("choose another folder with -o")))
}

/// What a folder holds, and what a commit that was cut short is bringing.
fn manifests(root: &Path) -> Result<[Manifest; 2]> {
    Ok([Manifest::read(&root.join(MANIFEST))?, Manifest::read(&root.join(JOURNAL))?])
}

/// The folder that has a resolved path among its files, or within its Verilog or its own state.
fn owner(place: &Path) -> Result<Option<&Path>> {
    for root in place.ancestors().skip(1).filter(|root| root.join(STATE).is_dir()) {
        let file = place.strip_prefix(root).expect("an ancestor is a prefix");
        let holds = |manifest: &Manifest| {
            manifest.files().contains_key(file)
                || file.starts_with(RTL) && manifest.stages.contains_key(&Stage::Hardware)
        };
        if file.starts_with(STATE) || manifests(root)?.iter().any(holds) {
            return Ok(Some(root));
        }
    }
    Ok(None)
}

/// Where writing to `path` would lead: absolute, and with no links. The file and its folders need not exist.
fn resolve(path: &Path) -> io::Result<PathBuf> {
    let mut place = PathBuf::new();
    for part in std::path::absolute(path)?.components() {
        if part == Component::ParentDir {
            place.pop();
            continue;
        }
        place.push(part);
        place = match place.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound => match place.read_link() {
                Ok(target) => resolve(&place.with_file_name(target))?,
                Err(_) => place,
            },
            found => found?,
        };
    }
    Ok(place)
}
