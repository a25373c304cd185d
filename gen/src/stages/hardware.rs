//! The hardware stage.

use super::{StoredModels, rtl};
use crate::error::{At, Result};
use crate::folder::{self, Folder, Stage};
use crate::progress::Progress;
use crate::spec::{HardwareSettings, Spec};
use crate::{fingerprint, hardware};
use hw::design::Design;
use std::path::Path;

pub const IMAGE: &str = "weights.bin";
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
        hardware.weights.iter().try_for_each(|_| folder::write(&out.join(IMAGE), &hardware.weight_image))?;
        folder::write(&out.join(DESIGN), serde_json::to_vec(&plan.design).expect("a design is plain data"))?;
        Ok(hardware)
    });
    stage.map(drop)
}

/// Makes `spec` one for other weights for the loadable design in the build folder `root`.
pub fn use_hardware_from(spec: &mut Spec, root: &Path) -> Result<()> {
    let folder = Folder::open(root)?;
    rtl::check(&folder)?;
    spec.use_hardware_of(StoredModels::load(&folder)?.models(), &folder.required(Stage::Hardware)?)
}

pub fn load_design(folder: &Folder) -> Result<Design> {
    let path = folder.path(Stage::Hardware, DESIGN);
    serde_json::from_slice(&std::fs::read(&path).at(&path)?).map_err(|_| folder::unreadable(&path))
}
