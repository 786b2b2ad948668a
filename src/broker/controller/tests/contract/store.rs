//! The store alone. A session's notices come in order, so a later one proves that another never came.

use std::sync::{Arc, mpsc};

use crate::broker_side::controller::store::Mode::{Ephemeral, Persistent, Sequential};
use crate::broker_side::controller::store::{
    Conflict, Notice, Op, Session, Store, StoreError, Watch, Znode, ensure,
};
use crate::broker_side::controller::tests::rig::{PATIENCE, Site};

struct Client {
    session: Box<dyn Session>,
    notices: mpsc::Receiver<Notice>,
}

impl Client {
    fn new(site: &Site) -> Self {
        let (queue, notices) = mpsc::channel();
        Self { session: site.connect(Arc::new(move |notice| drop(queue.send(notice)))).unwrap(), notices }
    }

    #[track_caller]
    fn does(&self, op: Op) {
        self.session.commit(&[op]).unwrap();
    }

    #[track_caller]
    fn is_refused(&self, op: Op, conflict: Conflict) {
        assert_eq!(self.session.commit(&[op]), Err(StoreError::Conflict(0, conflict)));
    }

    fn read(&self, path: &str) -> Option<Znode> {
        self.session.read_one(path, Watch::No).unwrap()
    }

    fn children(&self, path: &str) -> Option<Vec<String>> {
        self.session.children(path, Watch::No).unwrap()
    }

    #[track_caller]
    fn hears(&self, notice: Notice) {
        // A store may warn of its session at any time.
        let mut notices = std::iter::from_fn(|| self.notices.recv_timeout(PATIENCE).ok());
        assert_eq!(notices.find(|notice| *notice != Notice::Session), Some(notice));
    }

    #[track_caller]
    fn hears_no_more(&self) {
        self.session.read_one("/last", Watch::Yes).unwrap();
        self.does(Op::replace("/last", "", self.read("/last").as_ref()));
        self.hears(Notice::Data("/last".into()));
    }
}

pub(in crate::broker_side::controller::tests) fn nodes_are_created_read_written_and_deleted(site: Site) {
    let client = Client::new(&site);
    assert_eq!((client.read("/a"), client.children("/a")), (None, None));
    client.is_refused(Op::create("/a/z", "", Persistent), Conflict::Missing);
    client.does(Op::create("/a", "one", Persistent));
    client.is_refused(Op::create("/a", "", Persistent), Conflict::Exists);
    let first = client.read("/a").unwrap();
    assert_eq!((&*first.data, first.version, first.owner), (&b"one"[..], 0, None));
    client.does(Op::set("/a", "two", None));
    assert_eq!(client.read("/a"), Some(Znode { data: "two".into(), version: 1, ..first }));

    ensure(&*client.session, ["/a", "/a/z", "/a/b"]).unwrap();
    assert_eq!(client.children("/a").unwrap(), ["b", "z"]);
    let nodes = client.session.read(&["/a/z", "/none", "/a"].map(String::from), Watch::No).unwrap();
    assert_eq!(
        nodes.iter().map(|node| Some(node.as_ref()?.version)).collect::<Vec<_>>(),
        [Some(0), None, Some(1)]
    );

    client.is_refused(Op::delete("/a"), Conflict::NotEmpty);
    ["/a/b", "/a/z", "/a"].into_iter().for_each(|path| client.does(Op::delete(path)));
    client.is_refused(Op::delete("/a"), Conflict::Missing);
    client.does(Op::create("/a", "", Persistent));
    assert!(client.read("/a").is_some_and(|node| node.version == 0 && node.created_in > first.created_in));
}

pub(in crate::broker_side::controller::tests) fn writes_are_conditional(site: Site) {
    let client = Client::new(&site);
    client.is_refused(Op::set("/a", "", None), Conflict::Missing);
    client.is_refused(Op::check("/a", 0), Conflict::Missing);
    client.does(Op::create("/a", "", Persistent));
    client.does(Op::set("/a", "won", Some(0)));
    client.is_refused(Op::set("/a", "lost", Some(0)), Conflict::BadVersion);
    client.is_refused(Op::check("/a", 0), Conflict::BadVersion);
    client.does(Op::check("/a", 1));
    assert!(client.read("/a").is_some_and(|node| node.data == b"won" && node.version == 1));
}

pub(in crate::broker_side::controller::tests) fn a_transaction_is_all_or_nothing(site: Site) {
    let client = Client::new(&site);
    ensure(&*client.session, ["/a", "/b"]).unwrap();
    let paths = ["/a", "/b", "/c", "/c/d"].map(String::from);
    let before = client.session.read(&paths, Watch::Yes);
    let mut ops = vec![
        Op::set("/a", "new", Some(0)),
        Op::delete("/b"),
        Op::create("/c", "", Persistent),
        Op::create("/c/d", "", Ephemeral),
        Op::check("/a", 0),
    ];
    assert_eq!(client.session.commit(&ops), Err(StoreError::Conflict(4, Conflict::BadVersion)));
    assert_eq!(client.session.read(&paths, Watch::No), before);
    client.hears_no_more();

    ops.pop();
    client.session.commit(&ops).unwrap();
    assert_eq!(
        paths.map(|path| client.read(&path).map(|node| node.version)),
        [Some(1), None, Some(0), Some(0)]
    );
}

pub(in crate::broker_side::controller::tests) fn each_of_several_transactions_has_its_own_outcome(
    site: Site,
) {
    let transactions = ["/a", "/a", "/a/b"].map(|path| vec![Op::create(path, "", Persistent)]);
    let outcomes = Client::new(&site).session.commit_each(&transactions);
    assert_eq!(outcomes, [Ok(()), Err(StoreError::Conflict(0, Conflict::Exists)), Ok(())]);
}

pub(in crate::broker_side::controller::tests) fn sequential_nodes_sort_in_order_of_creation(site: Site) {
    let client = Client::new(&site);
    client.does(Op::create("/q", "", Persistent));
    (0..12).for_each(|number| client.does(Op::create("/q/n_", [number], Sequential)));
    let names = client.children("/q").unwrap();
    assert!(names.iter().all(|name| name.len() == 12 && name[2..].parse::<u64>().is_ok()), "{names:?}");
    assert!(names.iter().map(|name| client.read(&format!("/q/{name}")).unwrap().data[0]).eq(0..12));

    names.iter().for_each(|name| client.does(Op::delete(format!("/q/{name}"))));
    client.does(Op::create("/q/n_", "", Sequential));
    assert!(client.children("/q").unwrap()[0] > names[11]);
}

pub(in crate::broker_side::controller::tests) fn ephemeral_nodes_end_with_their_session(site: Site) {
    let (owner, other) = (Client::new(&site), Client::new(&site));
    assert_ne!(owner.session.id(), other.session.id());
    ensure(&*owner.session, ["/a", "/a/b", "/a/b/c"]).unwrap();
    ["/a/b/c/deep", "/passed_on"].into_iter().for_each(|path| owner.does(Op::create(path, "", Ephemeral)));
    other.does(Op::delete("/passed_on"));
    other.does(Op::create("/passed_on", "", Ephemeral));
    let deep = other.session.read_one("/a/b/c/deep", Watch::Yes).unwrap();
    assert_eq!(deep.unwrap().owner, Some(owner.session.id()));

    drop(owner);
    other.hears(Notice::Data("/a/b/c/deep".into()));
    assert_eq!(other.children("/a/b/c"), Some(Vec::new()));
    assert_eq!(other.read("/passed_on").unwrap().owner, Some(other.session.id()));
}

pub(in crate::broker_side::controller::tests) fn an_expired_session_is_told_and_can_do_nothing(site: Site) {
    let (owner, other) = (Client::new(&site), Client::new(&site));
    owner.does(Op::create("/a", "", Ephemeral));
    other.session.read_one("/a", Watch::Yes).unwrap();
    (site.expire)(owner.session.id());
    other.hears(Notice::Data("/a".into()));
    loop {
        assert_eq!(owner.notices.recv_timeout(PATIENCE), Ok(Notice::Session));
        if owner.session.read_one("/a", Watch::No) == Err(StoreError::Expired) {
            break;
        }
    }
    assert_eq!(owner.session.children("/a", Watch::No), Err(StoreError::Expired));
    assert_eq!(owner.session.commit(&[Op::create("/a", "", Persistent)]), Err(StoreError::Expired));
    assert_eq!(other.read("/a"), None);
}

pub(in crate::broker_side::controller::tests) fn a_data_watch_fires_once(site: Site) {
    let (watcher, writer) = (Client::new(&site), Client::new(&site));
    let (create, set) = (Op::create("/a", "", Persistent), Op::set("/a", "", None));
    for (first, second) in [(&create, &set), (&set, &set), (&Op::delete("/a"), &create)] {
        (0..2).for_each(|_| drop(watcher.session.read_one("/a", Watch::Yes).unwrap()));
        writer.does(first.clone());
        watcher.hears(Notice::Data("/a".into()));
        writer.does(second.clone());
        watcher.hears_no_more();
    }
    writer.hears_no_more();
}

pub(in crate::broker_side::controller::tests) fn a_child_watch_fires_once(site: Site) {
    let (watcher, writer) = (Client::new(&site), Client::new(&site));
    assert_eq!(watcher.session.children("/a", Watch::Yes), Ok(None));
    ensure(&*writer.session, ["/a", "/a/kept"]).unwrap();
    watcher.hears_no_more();

    for ops in
        [["/a/b", "/a/c"].map(|path| Op::create(path, "", Persistent)), ["/a/b", "/a/c"].map(Op::delete)]
    {
        (0..2).for_each(|_| drop(watcher.session.children("/a", Watch::Yes).unwrap()));
        ["/a", "/a/kept"].into_iter().for_each(|path| writer.does(Op::set(path, "", None)));
        watcher.hears_no_more();
        ops.into_iter().for_each(|op| writer.does(op));
        watcher.hears(Notice::Children("/a".into()));
        watcher.hears_no_more();
    }
}
