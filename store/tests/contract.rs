//! The contract of `Store`. `CHAP_TEST_POSTGRES` is the URL of an empty PostgreSQL database.
#![cfg(test)]

use std::io::Write;
use std::ops::ControlFlow;
use std::sync::Arc;

use chap_core::model::{Index, Kind, MetadataRecord};
use chap_core::storage::{
    Head, IndexEntry, ReadView, Row, ScanRange, Store, StoreError, StoreResult, WriteBatch,
};
use chap_core::{Digest, Entry, ErrorCode, Json, Timestamp, WriteBuffer, object};
use chap_store::IfMissing;

/// Two handles to one store, as two processes would have, and the test's own workspace.
struct StoreFixture {
    stores: [Arc<dyn Store>; 2],
    workspace: &'static str,
    _directory: tempfile::TempDir,
}

fn create_fixture(kind: &str, workspace: &'static str) -> Option<StoreFixture> {
    let directory = tempfile::tempdir().unwrap();
    let location = match (kind, std::env::var("CHAP_TEST_POSTGRES")) {
        ("memory", _) => ":memory:".into(),
        ("sqlite", _) => directory.path().join("chap.db").display().to_string(),
        (_, Ok(url)) => url,
        (_, Err(_)) => {
            assert!(std::env::var_os("CI").is_none(), "CHAP_TEST_POSTGRES is not set");
            writeln!(std::io::stderr(), "SKIPPED on PostgreSQL: {workspace}").unwrap();
            return None;
        }
    };
    let open = || chap_store::open_store(&location, IfMissing::Create).unwrap();
    let first = open();
    let second = if kind == "memory" { first.clone() } else { open() };
    Some(StoreFixture { stores: [first, second], workspace, _directory: directory })
}

impl StoreFixture {
    fn read_view<T>(&self, operation: impl FnOnce(&dyn ReadView) -> StoreResult<T>) -> T {
        self.stores[1].with_read_view(self.workspace, operation).unwrap()
    }

    fn edit_workspace(&self, store_index: usize, operation: impl FnOnce(&mut WriteBuffer)) {
        let commit = |transaction: &mut dyn chap_core::storage::Transaction| {
            let mut buffer = WriteBuffer::new(transaction);
            operation(&mut buffer);
            buffer.finish()?.map_or(Ok(()), |batch| transaction.apply(batch))
        };
        self.stores[store_index].with_transaction(self.workspace, commit).unwrap();
    }

    fn append_entry(&self, entry: &Entry) {
        let commit = |transaction: &mut dyn chap_core::storage::Transaction| {
            let head = Head {
                revision: entry.seq + 1,
                length: entry.seq + 1,
                link: entry.compute_link(),
                task_count: 2,
                override_count: 3,
                next_due: Some(Timestamp(4)),
            };
            let mut batch = WriteBatch::with_head(head);
            batch.entries.push(entry.clone());
            batch.index_inserts.push((
                Index::EntriesBySender.with_key("a\0b"),
                IndexEntry { position: entry.seq as i64, id: "".into() },
            ));
            transaction.apply(batch)
        };
        self.stores[0].with_transaction(self.workspace, commit).unwrap();
    }

    fn list_positions(&self, scan_range: ScanRange) -> Vec<i64> {
        self.read_view(|view| view.scan_index(&Index::Metadata.with_key("t"), &scan_range))
            .iter()
            .map(|item| item.position)
            .collect()
    }
}

fn create_record(name: &str, position: i64) -> MetadataRecord {
    MetadataRecord {
        namespace: "t".into(),
        name: name.into(),
        position: Some(position),
        body: Json::string(name),
    }
}

fn get_position(view: &dyn ReadView, name: &str) -> Option<i64> {
    view.get::<MetadataRecord>(&MetadataRecord::format_id("t", name)).unwrap()?.position
}

fn unknown_workspace_is_empty_and_not_created_by_read(fixture: &StoreFixture) {
    assert_eq!(
        fixture.read_view(|view| Ok((view.head(), get_position(view, "a")))),
        (Head::default(), None)
    );
    fixture.edit_workspace(0, |_| ());
    assert!(!fixture.stores[1].list_workspaces().unwrap().contains(&fixture.workspace.into()));
}

fn entry_ranges_round_trip(fixture: &StoreFixture) {
    // The count and sizes cross every store's page and buffer boundaries.
    let entry = |seq: u64| {
        Entry {
        seq,
        arrived: Timestamp(1000 + seq as i64),
        call: object! { "method": "m", "text": "\0é😀".repeat(if seq % 25 == 3 { 60_000 } else { 1 }) }.unwrap(),
        refused: (seq % 7 == 1).then_some(ErrorCode::PARAMS),
        prev_hash: (seq > 1).then(|| Digest::from_data(seq.to_string())),
        assigned: (seq % 2 == 1).then(|| object! { "seq": seq }.unwrap()),
    }
    };
    let written: Vec<_> =
        (0..300).map(entry).inspect(|entry| fixture.append_entry(entry)).collect();
    let read = |seqs, max_count| {
        let mut found = Vec::new();
        fixture.read_view(|view| {
            view.scan_entries(seqs, &mut |entry| {
                found.push(entry);
                if found.len() < max_count {
                    ControlFlow::Continue(())
                } else {
                    ControlFlow::Break(())
                }
            })
        });
        found
    };
    assert!(read(0..999, 999) == written);
    assert!(read(120..290, 999) == written[120..290]);
    assert!(read(5..300, 2) == written[5..7]);
    let head = Head {
        revision: 300,
        length: 300,
        link: written[299].compute_link(),
        task_count: 2,
        override_count: 3,
        next_due: Some(Timestamp(4)),
    };
    assert_eq!(
        fixture.stores[1].get_heads(Some(&[fixture.workspace.into()])).unwrap(),
        [(fixture.workspace.into(), head)]
    );
    assert_eq!(
        fixture
            .read_view(
                |view| view.scan_index(&Index::EntriesBySender.with_key("a\0b"), &ScanRange::ALL)
            )
            .len(),
        300
    );
}

fn index_reflects_object_updates(fixture: &StoreFixture) {
    for position in -2..4 {
        fixture.edit_workspace(0, |buffer| {
            buffer.put(create_record(&format!("n{position}"), position))
        });
    }
    assert_eq!(fixture.list_positions(ScanRange::ALL), [-2, -1, 0, 1, 2, 3]);
    fixture.edit_workspace(0, |buffer| {
        buffer.put(create_record("n0", 9));
        buffer.remove::<MetadataRecord>(&MetadataRecord::format_id("t", "n-2"));
    });
    assert_eq!(fixture.list_positions(ScanRange::with_limit(3)), [-1, 1, 2]);
    assert_eq!(
        fixture.list_positions(ScanRange { positions: 1..9, limit: 2, backwards: true }),
        [3, 2]
    );
    assert_eq!(
        fixture.read_view(|view| Ok((get_position(view, "n0"), get_position(view, "n-2")))),
        (Some(9), None)
    );
}

fn large_index_reflects_updates_made_before_first_scan(fixture: &StoreFixture) {
    (0..600).for_each(|position| {
        fixture.edit_workspace(0, |buffer| {
            buffer.put(create_record(&format!("n{position}"), position))
        })
    });
    fixture.edit_workspace(0, |buffer| {
        [("n0", 700), ("n599", -1)]
            .into_iter()
            .for_each(|(name, to)| buffer.put(create_record(name, to)))
    });
    assert!(
        fixture
            .list_positions(ScanRange::ALL)
            .into_iter()
            .eq([-1].into_iter().chain(1..599).chain([700]))
    );
}

fn special_and_long_ids_round_trip_without_collision(fixture: &StoreFixture) {
    let long_prefix: String = (0..200).map(|number| Digest::from_data([number]).hex()).collect();
    let names = [
        "a".into(),
        "a\0".into(),
        "A".into(),
        "'; --".into(),
        format!("{long_prefix}1"),
        format!("{long_prefix}2"),
    ];
    fixture.edit_workspace(0, |buffer| {
        names.iter().zip(0..).for_each(|(name, position)| buffer.put(create_record(name, position)))
    });
    let ids = names.each_ref().map(|name| MetadataRecord::format_id("t", name));
    let listed = fixture.read_view(|view| {
        view.load_objects::<MetadataRecord>(
            &view.scan_index(&Index::Metadata.with_key("t"), &ScanRange::ALL)?,
        )
    });
    assert!(listed.iter().map(|record| record.name.as_str()).eq(names.iter()));
    let (mut objects, mut index_ids) = (Vec::new(), Vec::new());
    fixture.read_view(|view| {
        view.scan_rows(&mut |row| {
            match row {
                Row::Object(kind, id) => {
                    objects.extend((kind == Kind::MetadataRecord).then_some(id))
                }
                Row::IndexEntry(_, item) => index_ids.push(item.id),
            }
            Ok(())
        })
    });
    assert!(
        [objects, index_ids]
            .iter()
            .all(|found| found.len() == ids.len() && ids.iter().all(|id| found.contains(id)))
    );
}

fn concurrent_writes_are_serialised(fixture: &StoreFixture) {
    let increment = |store| {
        (0..50).for_each(|_| {
            fixture.edit_workspace(store, |buffer| {
                buffer.put(create_record(
                    "count",
                    get_position(buffer.view(), "count").unwrap_or(0) + 1,
                ))
            })
        })
    };
    std::thread::scope(|threads| {
        drop([0, 1, 0, 1].map(|store| threads.spawn(move || increment(store))))
    });
    assert_eq!(fixture.list_positions(ScanRange::ALL), [200]);
}

fn read_sees_consistent_snapshot(fixture: &StoreFixture) {
    let write_pair = |step| {
        fixture.edit_workspace(0, |buffer| {
            ["left", "right"].into_iter().for_each(|name| buffer.put(create_record(name, step)))
        })
    };
    std::thread::scope(|threads| {
        let writer = threads.spawn(|| (0..200).for_each(write_pair));
        while !writer.is_finished() {
            let (left, right) = fixture
                .read_view(|view| Ok((get_position(view, "left"), get_position(view, "right"))));
            assert_eq!(left, right);
        }
    });
}

fn workspaces_are_isolated(fixture: &StoreFixture) {
    fixture.edit_workspace(0, |buffer| buffer.put(create_record("a", 1)));
    assert_eq!(
        fixture.stores[0]
            .with_read_view("another", |view| Ok::<_, StoreError>(get_position(view, "a"))),
        Ok(None)
    );
    assert!(fixture.stores[1].list_workspaces().unwrap().contains(&fixture.workspace.into()));
}

fn failed_transaction_rolls_back(fixture: &StoreFixture) {
    fixture.edit_workspace(1, |buffer| buffer.put(create_record("a", 1)));
    let failed = fixture.stores[1].with_transaction(fixture.workspace, |transaction| {
        let mut buffer = WriteBuffer::new(transaction);
        buffer.put(create_record("a", 2));
        let batch = buffer.finish()?.unwrap();
        transaction.apply(batch)?;
        Err::<(), _>(StoreError("the disk failed".into()))
    });
    assert!(failed.is_err());
    fixture.edit_workspace(1, |buffer| assert_eq!(get_position(buffer.view(), "a"), Some(1)));
    assert_eq!(fixture.list_positions(ScanRange::ALL), [1]);
}

fn group_commit_skips_locked_workspace(fixture: &StoreFixture) {
    let create_workspace_key =
        |suffix| (format!("{}/{suffix}", fixture.workspace).into(), Vec::new());
    let prefetch_keys = ["a", "absent"]
        .map(|name| (Kind::MetadataRecord, MetadataRecord::format_id("t", name)))
        .to_vec();
    let workspaces_with_keys = [
        create_workspace_key("new"),
        (fixture.workspace.into(), prefetch_keys),
        create_workspace_key("other"),
    ];
    let increment = |failing_write: usize| {
        let mut written = 0;
        let result =
            fixture.stores[1].try_write_group(&workspaces_with_keys, &mut |_, transaction| {
                let mut buffer = WriteBuffer::new(transaction);
                buffer.put(create_record("a", get_position(buffer.view(), "a").unwrap_or(0) + 1));
                let batch = buffer.finish()?.unwrap();
                transaction.apply(batch)?;
                written += 1;
                if written == failing_write {
                    Err(StoreError("the disk failed".into()))
                } else {
                    Ok(())
                }
            });
        assert_eq!(result, Ok(failing_write == 0));
    };
    let list_positions = || {
        workspaces_with_keys.each_ref().map(|(name, _)| {
            let listed = fixture.stores[0].with_read_view(name, |view| {
                view.scan_index(&Index::Metadata.with_key("t"), &ScanRange::ALL)
            });
            listed.unwrap().iter().map(|item| item.position).collect::<Vec<_>>()
        })
    };
    fixture.edit_workspace(0, |buffer| {
        buffer.put(create_record("a", 10));
        increment(0);
    });
    assert_eq!(list_positions(), [[1], [10], [1]]);
    increment(0);
    assert_eq!(list_positions(), [[2], [11], [2]]);
    increment(3);
    assert_eq!(list_positions(), [[2], [11], [2]]);
}

macro_rules! contract {
    ($kind:ident: $($extra_test:ident)*) => {
        mod $kind {
            contract! { @$kind
                unknown_workspace_is_empty_and_not_created_by_read entry_ranges_round_trip
                index_reflects_object_updates large_index_reflects_updates_made_before_first_scan special_and_long_ids_round_trip_without_collision concurrent_writes_are_serialised
                read_sees_consistent_snapshot workspaces_are_isolated $($extra_test)*
            }
        }
    };
    (@$kind:ident $($test:ident)*) => {$(
        #[test]
        fn $test() {
            super::create_fixture(stringify!($kind), stringify!($test)).iter().for_each(super::$test);
        }
    )*};
}

// A transaction fails only on a storage error, which the in-memory store never has.
contract!(memory:);
contract!(sqlite: failed_transaction_rolls_back);
contract!(postgres: failed_transaction_rolls_back group_commit_skips_locked_workspace);
