use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use tempfile::TempDir;

use crate::broker_side::controller::layout;
use crate::broker_side::controller::notifications::Notifications;
use crate::broker_side::controller::store::memory::MemoryStore;
use crate::broker_side::controller::store::{Mode, Op, Session, Store, StoreError, Watch, ensure};

fn open(path: &Path) -> Box<dyn Session> {
    MemoryStore::journaled(path.to_owned(), layout::SEQUENTIAL_FOLDERS)
        .unwrap()
        .connect(Arc::new(drop))
        .unwrap()
}

/// With one line for `/a` and one for `/b`.
fn journal() -> (TempDir, PathBuf) {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("journal");
    ensure(&*open(&path), ["/a", "/b"]).unwrap();
    (folder, path)
}

fn names(session: &dyn Session, path: &str) -> Vec<String> {
    session.children(path, Watch::No).unwrap().unwrap()
}

#[test]
fn persistent_nodes_survive_reopening() {
    let (_folder, path) = journal();
    let session = open(&path);
    session
        .commit(&[Op::set("/a", "é\n", None), Op::delete("/b"), Op::create("/e", "", Mode::Ephemeral)])
        .unwrap();
    session.commit(&[Op::create("/c", "", Mode::Persistent), Op::delete("/none")]).unwrap_err();
    let reopened = open(&path);
    assert_eq!(names(&*reopened, ""), ["a"]);
    assert_eq!(reopened.read_one("/a", Watch::No), session.read_one("/a", Watch::No));
}

#[test]
fn sequence_numbers_go_on_whatever_topics_are_called() {
    let (_folder, path) = journal();
    ensure(&*open(&path), layout::FOLDERS.into_iter().chain(["/brokers/topics/x_change_4294967295"]))
        .unwrap();
    (0..3).for_each(|_| open(&path).commit(&[Notifications::CONFIG.post(String::new())]).unwrap());
    assert_eq!(
        names(&*open(&path), layout::CONFIG_CHANGES),
        [0, 1, 2].map(|n| format!("config_change_{n:010}"))
    );
}

#[test]
fn a_torn_line_is_cut_off() {
    let (_folder, path) = journal();
    let whole = fs::read(&path).unwrap();
    for len in whole.iter().position(|byte| *byte == b'\n').unwrap() + 1..whole.len() {
        fs::write(&path, &whole[..len]).unwrap();
        ensure(&*open(&path), ["/c"]).unwrap();
        assert_eq!(names(&*open(&path), ""), ["a", "c"]);
    }
}

#[test]
fn a_damaged_line_is_an_error_and_is_left_alone() {
    let (_folder, path) = journal();
    let damaged = fs::read_to_string(&path).unwrap().replace("\"/b\"", "?");
    fs::write(&path, &damaged).unwrap();
    let error = MemoryStore::journaled(path.clone(), layout::SEQUENTIAL_FOLDERS).err().unwrap().to_string();
    assert!(error.starts_with(&format!("line 2 of {} is damaged", path.display())), "{error}");
    assert_eq!(fs::read_to_string(&path).unwrap(), damaged);
}

#[test]
fn a_change_that_cannot_be_written_does_not_count() {
    let (folder, path) = journal();
    let session = open(&path);
    drop(folder);
    assert!(matches!(session.commit(&[Op::delete("/a")]), Err(StoreError::Failed(_))));
    assert_eq!(names(&*session, ""), ["a", "b"]);
}

#[test]
fn a_long_journal_is_rewritten() {
    let (_folder, path) = journal();
    let session = open(&path);
    session.commit(&[Op::create("/e", "", Mode::Ephemeral)]).unwrap();
    (0..11).for_each(|_| session.commit(&vec![Op::set("/a", "", None); 1000]).unwrap());
    session.commit(&[Op::delete("/b")]).unwrap();
    assert!(fs::metadata(&path).unwrap().len() < 200);
    let reopened = open(&path);
    assert_eq!(names(&*reopened, ""), ["a"]);
    assert_eq!(reopened.read_one("/a", Watch::No).unwrap().unwrap().version, 11_000);
}
