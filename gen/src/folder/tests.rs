use super::*;

fn stage(folder: &mut Folder, stage: Stage, inputs: &str, files: &[&str]) {
    folder.run(stage, inputs, |_, out| files.iter().try_for_each(|file| write(&out.join(file), inputs))).unwrap();
}

fn built(files: &[&str]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    let mut folder = Folder::create(root.path()).unwrap();
    stage(&mut folder, Stage::Model, "old", &["weights"]);
    stage(&mut folder, Stage::Hardware, "old", files);
    folder.commit().unwrap();
    root
}

fn text(root: &Path, file: &str) -> String {
    fs::read_to_string(root.join(file)).unwrap_or_else(|_| "absent".into())
}

#[test]
fn a_stage_is_fresh_until_its_inputs_its_files_or_an_earlier_stage_change() {
    let root = built(&["rtl/a.v"]);
    let mut folder = Folder::update(root.path()).unwrap();
    assert!(folder.is_fresh(Stage::Hardware, "old") && !folder.is_fresh(Stage::Hardware, "new"));
    fs::write(root.path().join("weights"), "edited").unwrap();
    assert!(!folder.is_fresh(Stage::Model, "old"));
    stage(&mut folder, Stage::Model, "old", &["weights"]);
    assert!(!folder.is_fresh(Stage::Hardware, "old"));
}

#[test]
fn a_commit_removes_only_what_a_build_wrote_and_keeps_edits() {
    let root = built(&["rtl/a.v", "rtl/b.v", "rtl/edited.v", "gone/c.v"]);
    fs::write(root.path().join("rtl/mine.v"), "mine").unwrap();
    fs::write(root.path().join("rtl/edited.v"), "my edit").unwrap();
    let mut folder = Folder::update(root.path()).unwrap();
    stage(&mut folder, Stage::Hardware, "new", &["rtl/a.v", "rtl/edited.v"]);
    let kept = folder.commit().unwrap();
    let texts = ["weights", "rtl/a.v", "rtl/b.v", "rtl/edited.v", "rtl/mine.v"].map(|file| text(root.path(), file));
    assert_eq!(texts, ["old", "new", "absent", "new", "mine"]);
    assert_eq!(kept.iter().map(|path| fs::read_to_string(path).unwrap()).collect::<Vec<_>>(), ["my edit"]);
    assert!(!root.path().join("gone").exists());
}

#[test]
fn a_users_file_in_the_way_stops_the_commit_before_anything_moves() {
    for (mine, wanted) in [("rtl/z.v", "rtl/z.v"), ("sim", "sim/bench.v")] {
        let root = built(&["rtl/a.v"]);
        fs::write(root.path().join(mine), "mine").unwrap();
        let mut folder = Folder::update(root.path()).unwrap();
        stage(&mut folder, Stage::Hardware, "new", &["rtl/a.v", wanted]);
        assert!(folder.commit().unwrap_err().to_string().ends_with("is in the way, and Systole did not write it"));
        assert_eq!([text(root.path(), "rtl/a.v"), text(root.path(), mine)], ["old", "mine"]);
    }
}

#[test]
fn a_commit_that_was_cut_short_is_finished_by_the_next_reader() {
    let root = built(&["rtl/a.v", "rtl/b.v", "rtl/c.v"]);
    let mut folder = Folder::update(root.path()).unwrap();
    stage(&mut folder, Stage::Hardware, "new", &["rtl/a.v", "rtl/b.v"]);
    write(&root.path().join(JOURNAL), json(&folder.next)).unwrap();
    fs::rename(folder.path(Stage::Hardware, "rtl/a.v"), root.path().join("rtl/a.v")).unwrap();
    drop(folder);
    assert!(Folder::open(root.path()).unwrap().is_fresh(Stage::Hardware, "new"));
    assert_eq!(["rtl/a.v", "rtl/b.v", "rtl/c.v"].map(|file| text(root.path(), file)), ["new", "new", "absent"]);
    assert!(!root.path().join(EDITED).exists());
}

#[test]
fn two_writers_cannot_share_a_folder() {
    let root = built(&[]);
    let _first = Folder::update(root.path()).unwrap();
    assert!(Folder::update(root.path()).err().unwrap().to_string().starts_with("another systole is writing to"));
    assert!(Folder::open(root.path()).is_ok());
}

#[test]
fn a_manifest_that_names_files_outside_the_folder_is_refused() {
    let root = built(&["rtl/a.v"]);
    fs::write(root.path().join(MANIFEST), text(root.path(), MANIFEST).replace("rtl/a.v", "../a.v")).unwrap();
    assert!(Folder::update(root.path()).err().unwrap().to_string().contains("is damaged"));
}

#[test]
fn a_stage_that_stands_alone_replaces_no_other_stages_file() {
    let root = built(&["figures/a.svg"]);
    for (folder, file) in [("", "figures/a.svg"), ("figures", "a.svg")] {
        assert!(publish(&root.path().join(folder), Stage::Sweep, |out| write(&out.join(file), "new")).is_err());
        assert_eq!(text(root.path(), "figures/a.svg"), "old");
    }
}

#[test]
fn a_users_file_does_not_become_systoles_by_having_the_same_contents() {
    let root = tempfile::tempdir().unwrap();
    fs::write(root.path().join("fit.csv"), "same").unwrap();
    assert!(publish(root.path(), Stage::Fit, |out| write(&out.join("fit.csv"), "same")).is_err());
}

#[test]
fn a_build_may_lie_within_its_folder_of_data_unless_that_links_to_it() {
    let root = built(&["rtl/a.v"]);
    assert!(Inputs::new([root.path()]).check_folder(root.path(), &Stage::BUILD).is_ok());
    fs::hard_link(root.path().join("weights"), root.path().join("image")).unwrap();
    assert!(Inputs::new([root.path()]).check_folder(root.path(), &Stage::BUILD).is_err());
}
