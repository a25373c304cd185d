//! The build folder: which stage wrote which file from which inputs, and how new files replace old ones.
//!
//! Stages write under `.systole/pending`, so a kill or a full disk cannot harm the last build. [`Folder::commit`]
//! puts the new manifest there with one rename, and then only moves files. If that is cut short, the next command to
//! open the folder finishes it.

mod guard;

pub use guard::{Inputs, OutputFile};

use crate::error::{At, Error, Result};
use crate::fingerprint;
use crate::progress::Progress;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::io::ErrorKind;
use std::path::{Component, Path, PathBuf};
use walkdir::WalkDir;

/// Holds the Verilog and its memory images, and nothing else.
pub const RTL: &str = "rtl";

const FORMAT: u32 = 1;
const STATE: &str = ".systole";
const MANIFEST: &str = ".systole/manifest.json";
const PENDING: &str = ".systole/pending";
/// The next manifest. Once it exists, the pending files are complete.
const JOURNAL: &str = ".systole/journal.json";
const EDITED: &str = ".systole/edited";

/// A build's stage depends on those before it, except that synthesis does not depend on simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stage {
    Model,
    Hardware,
    Simulation,
    Synthesis,
    Report,
    // The other commands' files stand alone.
    Fit,
    Export,
    Sweep,
    Controls,
}

impl Stage {
    /// Those of a build, in order.
    pub const BUILD: [Self; 5] = [Self::Model, Self::Hardware, Self::Simulation, Self::Synthesis, Self::Report];

    fn depends_on(self, other: Self) -> bool {
        other < self && self <= Self::Report && (other, self) != (Self::Simulation, Self::Synthesis)
    }

    fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    fn result_file(self) -> PathBuf {
        Path::new(STATE).join(self.name() + ".json")
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Record {
    inputs: String,
    /// The fingerprint of the program that ran the stage. Release 0.1.0 kept none.
    #[serde(default)]
    program: String,
    /// Each file's fingerprint.
    files: BTreeMap<PathBuf, String>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Manifest {
    format: u32,
    stages: BTreeMap<Stage, Record>,
}

impl Manifest {
    fn read(path: &Path) -> Result<Self> {
        if !path.exists() {
            return Ok(Self { format: FORMAT, stages: BTreeMap::new() });
        }
        let inside = |file: &Path| file.components().all(|part| matches!(part, Component::Normal(_)));
        serde_json::from_slice(&fs::read(path).at(path)?)
            .ok()
            .filter(|manifest: &Self| manifest.format == FORMAT && manifest.files().keys().all(|file| inside(file)))
            .ok_or_else(|| unreadable(path))
    }

    fn files(&self) -> BTreeMap<&Path, &str> {
        let files = self.stages.values().flat_map(|record| &record.files);
        files.map(|(file, digest)| (file.as_path(), digest.as_str())).collect()
    }
}

pub fn unreadable(path: &Path) -> Error {
    Error::input(format!("{} is damaged, or from another version of Systole", path.display()))
        .help("build again, into a new folder")
}

pub struct Folder {
    root: PathBuf,
    committed: Manifest,
    next: Manifest,
    /// Held while this process may write.
    lock: Option<File>,
    made_root: bool,
}

impl Folder {
    /// Opens a folder for writing, and makes it if need be.
    pub fn create(root: &Path) -> Result<Self> {
        if root.is_file() {
            return Err(Error::input(format!("{} is a file, and a build needs a folder", root.display())));
        }
        guard::check_root(root)?;
        let made_root = !root.exists();
        fs::create_dir_all(root.join(STATE)).at(root)?;
        let lock = File::create(root.join(STATE).join("lock")).at(root)?;
        // Some network file systems have no locks; only a lock that is held stops a build.
        if let Err(TryLockError::WouldBlock) = lock.try_lock() {
            return Err(Error::io(ErrorKind::WouldBlock, format!("another systole is writing to {}", root.display())));
        }
        let mut folder = Self::load(root, Some(lock))?;
        folder.made_root = made_root;
        folder.apply_journal()?;
        Ok(folder)
    }

    /// Opens an earlier build for writing.
    pub fn update(root: &Path) -> Result<Self> {
        Self::open(root).and_then(|_| Self::create(root))
    }

    /// Opens an earlier build for reading.
    pub fn open(root: &Path) -> Result<Self> {
        if root.join(JOURNAL).exists() {
            Self::create(root)?;
        }
        if !root.join(MANIFEST).exists() {
            return Err(Error::input(format!("{} is not a build folder", root.display()))
                .help("`systole build SPEC.yaml -o DIR` makes one"));
        }
        Self::load(root, None)
    }

    fn load(root: &Path, lock: Option<File>) -> Result<Self> {
        let committed = Manifest::read(&root.join(MANIFEST))?;
        Ok(Self { root: root.into(), next: committed.clone(), committed, lock, made_root: false })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// A place for a file that outlives a failed build, and is no part of any.
    pub fn scratch(&self, name: &str) -> PathBuf {
        self.root.join(STATE).join(name)
    }

    fn pending(&self, stage: Stage) -> PathBuf {
        self.root.join(PENDING).join(stage.name())
    }

    /// Where a stage's file is now.
    pub fn path(&self, stage: Stage, file: impl AsRef<Path>) -> PathBuf {
        let pending = self.pending(stage).join(&file);
        if self.lock.is_some() && pending.exists() { pending } else { self.root.join(file) }
    }

    /// The files that a stage wrote.
    pub fn files(&self, stage: Stage) -> impl Iterator<Item = &Path> {
        self.next.stages.get(&stage).into_iter().flat_map(|record| record.files.keys().map(PathBuf::as_path))
    }

    fn has_contents(&self, file: &Path, digest: &str) -> bool {
        fingerprint::of_file(&self.root.join(file)).is_ok_and(|found| found == digest)
    }

    /// Whether the stage ran on these inputs, and its files are as it left them.
    pub fn is_fresh(&self, stage: Stage, inputs: &str) -> bool {
        self.next.stages.get(&stage).is_some_and(|record| record.inputs == inputs) && self.altered(stage, "").is_none()
    }

    /// A file of a committed stage, at or under the path `within`, that has since been changed or removed.
    pub fn altered(&self, stage: Stage, within: &str) -> Option<&Path> {
        let mut files = self.next.stages.get(&stage)?.files.iter();
        files
            .find(|(file, digest)| file.starts_with(within) && !self.has_contents(file, digest))
            .map(|(file, _)| file.as_path())
    }

    /// Whether this very program ran the stage, and what it stored for itself is as it left it.
    pub fn is_from_this_program(&self, stage: Stage) -> bool {
        self.next.stages.get(&stage).is_some_and(|record| record.program == fingerprint::of_program())
            && self.altered(stage, STATE).is_none()
    }

    /// A file in the subfolder `within` that no stage wrote. Hidden files, as file managers leave, do not count.
    pub fn foreign_file(&self, within: &str) -> Option<PathBuf> {
        let ours = self.committed.files();
        let entries = WalkDir::new(self.root.join(within)).min_depth(1).sort_by_file_name().into_iter();
        let shown = entries.filter_entry(|entry| !entry.file_name().as_encoded_bytes().starts_with(b".")).flatten();
        let mut files = shown.filter(|entry| !entry.file_type().is_dir()).map(walkdir::DirEntry::into_path);
        files.find(|path| path.strip_prefix(&self.root).is_ok_and(|file| !ours.contains_key(file)))
    }

    /// Drops a stage and those that depend on it from the next commit.
    pub fn forget(&mut self, stage: Stage) {
        self.next.stages.retain(|&other, _| other != stage && !other.depends_on(stage));
    }

    /// What the stage returned when it last ran.
    pub fn result<T: DeserializeOwned>(&self, stage: Stage) -> Result<Option<T>> {
        if !self.next.stages.contains_key(&stage) {
            return Ok(None);
        }
        let path = self.path(stage, stage.result_file());
        fs::read(&path)
            .ok()
            .and_then(|bytes| serde_json::from_slice(&bytes).ok())
            .map(Some)
            .ok_or_else(|| unreadable(&path))
    }

    /// The result of a stage that must have run.
    pub fn required<T: DeserializeOwned>(&self, stage: Stage) -> Result<T> {
        self.result(stage)?.ok_or_else(|| {
            Error::input(format!("{} holds no {}", self.root.display(), stage.name()))
                .help("`systole build` with the same -o adds it")
        })
    }

    /// Whether the last commit holds this stage.
    pub fn has_committed(&self, stage: Stage) -> bool {
        self.committed.stages.contains_key(&stage)
    }

    /// Runs a stage, which writes its files under the folder that it is given. The stages that depend on it are dropped.
    pub fn run<T: Serialize>(
        &mut self,
        stage: Stage,
        inputs: &str,
        work: impl FnOnce(&Self, &Path) -> Result<T>,
    ) -> Result<T> {
        let out = self.pending(stage);
        fs::create_dir_all(out.join(STATE)).at(&out)?;
        let result = work(self, &out)?;
        write(&out.join(stage.result_file()), json(&result))?;
        let mut files = BTreeMap::new();
        for entry in WalkDir::new(&out) {
            let path = entry.map_err(std::io::Error::from).at(&out)?.into_path();
            if let (Ok(file), true) = (path.strip_prefix(&out), path.is_file()) {
                File::options().append(true).open(&path).and_then(|file| file.sync_data()).at(&path)?;
                files.insert(file.into(), fingerprint::of_file(&path).at(&path)?);
            }
        }
        self.forget(stage);
        self.next.stages.insert(stage, Record { inputs: inputs.into(), program: fingerprint::of_program(), files });
        Ok(result)
    }

    /// Fails if writing `file` would replace something that no build wrote.
    pub fn check_free(&self, file: &Path) -> Result<()> {
        let kind = |file: &Path| self.root.join(file).symlink_metadata().ok();
        let ours = self.committed.stages.values().any(|record| record.files.contains_key(file));
        let mut folders = file.ancestors().skip(1);
        let obstacle = folders
            .find(|folder| kind(folder).is_some() && !self.root.join(folder).is_dir())
            .or_else(|| kind(file).filter(|kind| !ours || kind.is_dir()).map(|_| file));
        obstacle.map_or(Ok(()), |obstacle| {
            Err(Error::input(format!(
                "{} is in the way, and Systole did not write it",
                self.root.join(obstacle).display()
            ))
            .help("move it, or choose another folder with -o"))
        })
    }

    /// Replaces the last build. Returns where it put generated files that had been edited since.
    pub fn commit(&mut self) -> Result<Vec<PathBuf>> {
        for (&stage, record) in &self.next.stages {
            for file in record.files.keys().filter(|file| self.pending(stage).join(file).exists()) {
                self.check_free(file)?;
                if self.next.stages.iter().any(|(&other, record)| other != stage && record.files.contains_key(file)) {
                    return Err(Error::input(format!("{} is another command's", self.root.join(file).display()))
                        .help("choose another folder with -o"));
                }
            }
        }
        let draft = self.root.join(PENDING).join("journal.json");
        write(&draft, json(&self.next))?;
        File::options().append(true).open(&draft).and_then(|file| file.sync_data()).at(&draft)?;
        fs::rename(&draft, self.root.join(JOURNAL)).at(&draft)?;
        self.apply_journal()
    }

    /// Carries out the journal, if there is one, and drops whatever else is pending. It can be repeated from any point.
    fn apply_journal(&mut self) -> Result<Vec<PathBuf>> {
        let (journal, mut kept) = (self.root.join(JOURNAL), Vec::new());
        if journal.exists() {
            self.next = Manifest::read(&journal)?;
            let (old, new) = (self.committed.files(), self.next.files());
            let stages = self.next.stages.iter();
            let added: BTreeMap<&Path, PathBuf> = stages
                .flat_map(|(&stage, record)| record.files.keys().map(move |file| (stage, file.as_path())))
                .map(|(stage, file)| (file, self.pending(stage).join(file)))
                .filter(|(_, from)| from.exists())
                .collect();
            let removed = old.keys().filter(|file| !new.contains_key(*file) && self.root.join(file).is_file());
            for file in removed.clone().chain(added.keys()).filter(|file| self.root.join(file).is_file()) {
                if ![&old, &new]
                    .iter()
                    .any(|files| files.get(file).is_some_and(|digest| self.has_contents(file, digest)))
                {
                    kept.push(self.set_aside(file)?);
                }
            }
            for (file, from) in &added {
                move_file(from, &self.root.join(file))?;
            }
            for file in removed {
                fs::remove_file(self.root.join(file)).at(file)?;
                let mut folders = file.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty());
                folders.all(|folder| fs::remove_dir(self.root.join(folder)).is_ok());
            }
            fs::rename(&journal, self.root.join(MANIFEST)).at(&journal)?;
            self.committed = self.next.clone();
        }
        let pending = self.root.join(PENDING);
        if pending.exists() {
            fs::remove_dir_all(&pending).at(&pending)?;
        }
        Ok(kept)
    }

    fn set_aside(&self, file: &Path) -> Result<PathBuf> {
        let from = self.root.join(file);
        let to = self.root.join(EDITED).join(&fingerprint::of_file(&from).at(&from)?[..8]).join(file);
        move_file(&from, &to).map(|()| to)
    }
}

impl Drop for Folder {
    /// Frees the space that an uncommitted build took. A first build that fails leaves only its checkpoint, if any.
    fn drop(&mut self) {
        if self.lock.is_some() && !self.root.join(JOURNAL).exists() {
            fs::remove_dir_all(self.root.join(PENDING)).ok();
            if self.committed.stages.is_empty() {
                fs::remove_file(self.scratch("lock")).and_then(|()| fs::remove_dir(self.root.join(STATE))).ok();
                if self.made_root {
                    fs::remove_dir(&self.root).ok();
                }
            }
        }
    }
}

fn move_file(from: &Path, to: &Path) -> Result<()> {
    to.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::rename(from, to)).at(to)
}

/// Writes a file, and the folders above it.
pub fn write(path: &Path, contents: impl AsRef<[u8]>) -> Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(path, contents)).at(path)
}

pub fn write_all(folder: &Path, files: impl IntoIterator<Item = (String, String)>) -> Result<()> {
    files.into_iter().try_for_each(|(name, text)| write(&folder.join(name), text))
}

/// Replaces the files of a stage that stands alone. Returns where it put those that had been edited since.
pub fn publish(root: &Path, stage: Stage, write: impl FnOnce(&Path) -> Result<()>) -> Result<Vec<PathBuf>> {
    let mut folder = Folder::create(root)?;
    folder.run(stage, "", |_, out| write(out))?;
    folder.commit()
}

/// Tells the user where a commit put the generated files that had been edited.
pub fn mention_edited(kept: &[PathBuf], progress: &dyn Progress) {
    for path in kept {
        progress.note(&format!("A generated file had been edited; that version is now {}", path.display()));
    }
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("a stage's result has only text for keys")
}

#[cfg(test)]
mod tests;
