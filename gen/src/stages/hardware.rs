//! The hardware stage.

use super::StoredModels;
use crate::error::{At, Result};
use crate::folder::{self, Folder, Stage};
use crate::progress::Progress;
use crate::spec::HardwareSettings;
use crate::{fingerprint, hardware};
use hw::design::Design;

const DESIGN: &str = ".systole/design.json";

fn inputs(settings: &HardwareSettings) -> String {
    fingerprint::of(&(settings, fingerprint::of_program()))
}

pub fn is_fresh(folder: &Folder, settings: &HardwareSettings) -> bool {
    folder.is_fresh(Stage::Hardware, &inputs(settings))
}

pub fn refresh(folder: &mut Folder, settings: &HardwareSettings, progress: &dyn Progress) -> Result<()> {
    if is_fresh(folder, settings) {
        progress.note("The hardware is up to date");
        return Ok(());
    }
    let stage = folder.run(Stage::Hardware, &inputs(settings), |folder, out| {
        progress.start("Hardware", 0);
        let stored = StoredModels::load(folder)?;
        let (plan, hardware) = hardware::plan(&stored.summary.name, &stored.fixed, settings)?;
        folder::write_all(out, hardware::files(&plan, &hardware, &stored.fixed, &stored.test_set(folder)?)?)?;
        folder::write(&out.join(DESIGN), serde_json::to_vec(&plan.design).expect("a design is plain data"))?;
        Ok(hardware)
    });
    stage.map(drop)
}

pub fn load_design(folder: &Folder) -> Result<Design> {
    let path = folder.path(Stage::Hardware, DESIGN);
    serde_json::from_slice(&std::fs::read(&path).at(&path)?).map_err(|_| folder::unreadable(&path))
}
