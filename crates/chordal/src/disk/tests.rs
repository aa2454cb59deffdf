//! The disk against a model, with a cache so small that checkpoints and merges come all the time.

use std::collections::BTreeMap;
use std::fs;

use bytes::Bytes;

use super::*;

const SETTINGS: Settings = Settings { sync: SyncPolicy::Always, cache_bytes: 64 << 10 };

type Model = BTreeMap<Bytes, Bytes>;

fn all_rows(storage: &dyn Storage) -> Model {
    storage.scan(&[1], &[255]).map(Result::unwrap).collect()
}

fn write(opened: &mut Opened, model: &mut Model, random: &mut fastrand::Rng) {
    let mut batch = Batch::default();
    for _ in 0..random.usize(1..20) {
        let key = vec![random.u8(1..40); random.usize(1..12)];
        let value = (random.u8(..4) > 0).then(|| vec![random.u8(..); 100 * random.usize(..3)]);
        assert_eq!(opened.storage.get(&key).unwrap().as_ref(), model.get(&key[..]));
        batch.push((&key, value.as_deref()));
        opened.storage.set((&key, value.as_deref()));
        match value {
            Some(value) => model.insert(key.into(), value.into()),
            None => model.remove(&key[..]),
        };
    }
    opened.storage.between_batches();
    opened.disk.write(batch);
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    assert_eq!(runtime.block_on(opened.disk.news()), Some(News::Synced(Ok(()))));
}

fn assert_reads(tables: &Tables, model: &Model, keys: Vec<Bytes>) {
    for (key, guided) in keys.iter().zip(tables.get_all(&keys)) {
        assert_eq!(tables.get(key).unwrap().as_ref(), model.get(key));
        assert_eq!(guided.unwrap().as_ref(), model.get(key), "{key:?}");
    }
}

#[test]
fn reads_see_every_write_through_checkpoints_merges_and_restarts() {
    let directory = tempfile::tempdir().unwrap();
    let (mut model, mut random) = (Model::new(), fastrand::Rng::with_seed(1));
    for _ in 0..30 {
        let mut opened = Disk::open(directory.path(), SETTINGS).unwrap();
        assert!(!opened.has_lost_writes);
        for _ in 0..random.usize(..100) {
            assert_eq!(all_rows(&*opened.storage), model);
            write(&mut opened, &mut model, &mut random);
        }
    }
    assert_eq!(all_rows(&*Stopped::open(directory.path()).unwrap().storage()), model);
    let logs = RowFiles::within(&directory.path().join("rows")).logs;
    assert!(logs.iter().all(|log| log.metadata().unwrap().len() < 1 << 20));
}

#[test]
fn a_walk_shows_a_deleted_row_that_it_steps_over() {
    let directory = tempfile::tempdir().unwrap();
    let (mut model, mut random) = (Model::new(), fastrand::Rng::with_seed(1));
    let mut opened = Disk::open(directory.path(), SETTINGS).unwrap();
    (0..100).for_each(|_| write(&mut opened, &mut model, &mut random));
    model.keys().for_each(|key| opened.storage.set((key, None)));
    let steps = Vec::from_iter(opened.storage.walk(&[1], &[255]).map(Result::unwrap));
    assert!(steps.len() > model.len() / 2 && steps.iter().all(|(_, value)| value.is_none()));
}

#[test]
fn rows_that_are_not_at_hand_are_prefetched_as_they_were_last_written() {
    let directory = tempfile::tempdir().unwrap();
    let (mut model, mut random) = (Model::new(), fastrand::Rng::with_seed(1));
    let mut opened = Disk::open(directory.path(), SETTINGS).unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread().build().unwrap();
    let mut found = 0;
    for _ in 0..300 {
        write(&mut opened, &mut model, &mut random);
        let keys = model.keys().cloned().chain([Bytes::from("absent")]);
        let mut cold: Vec<Bytes> = keys.filter(|key| !opened.storage.is_at_hand(key)).collect();
        opened.disk.prefetch(&cold, Vec::new());
        while !cold.is_empty() {
            let news = runtime.block_on(opened.disk.news());
            let Some(News::Prefetched(Prefetched::Row(key, Ok(value)))) = news else {
                panic!("{news:?}")
            };
            assert_eq!(value.as_ref(), model.get(&key));
            opened.storage.keep_at_hand(&key, value);
            assert!(opened.storage.is_at_hand(&key));
            cold.retain(|it| *it != key);
            found += 1;
        }
    }
    assert!(found > 1000, "{found}");
}

#[test]
fn a_row_that_was_never_written_is_mostly_at_hand() {
    let directory = tempfile::tempdir().unwrap();
    let tables = Tables::open(directory.path(), 1 << 20).unwrap();
    let keys = Vec::from_iter((1..=2000u32).map(|it| Bytes::from(format!("{:08}", it * 7919))));
    let (written, absent): (Vec<_>, Vec<_>) = keys.chunks(2).map(|it| (&it[0], &it[1])).unzip();
    tables.add(1, written.iter().map(|key| (&key[..], Some(&b"value"[..])))).unwrap();
    assert!(!tables.surely_lack(absent[0]), "no guide has been read");
    tables.get_all(&keys[..1]);
    assert!(!written.iter().any(|key| tables.surely_lack(key)));
    assert!(absent.iter().filter(|key| tables.surely_lack(key)).count() > 950);

    let fresh = tempfile::tempdir().unwrap();
    let opened = Disk::open(fresh.path(), SETTINGS).unwrap();
    assert!(opened.storage.is_at_hand(b"absent"));
}

#[test]
fn a_damaged_log_gives_an_earlier_state_and_says_so_until_the_next_write() {
    for seed in 0..20 {
        let directory = tempfile::tempdir().unwrap();
        let (mut states, mut random) = (vec![Model::new()], fastrand::Rng::with_seed(seed));
        let mut opened = Disk::open(directory.path(), SETTINGS).unwrap();
        for _ in 0..random.usize(10..60) {
            let mut model = states.last().unwrap().clone();
            write(&mut opened, &mut model, &mut random);
            states.push(model);
        }
        drop(opened);
        for log in RowFiles::within(&directory.path().join("rows")).logs {
            let mut bytes = fs::read(&log).unwrap();
            bytes.get_mut(random.usize(..4000)).into_iter().for_each(|byte| *byte ^= 1);
            fs::write(log, bytes).unwrap();
        }
        drop(Disk::open(directory.path(), SETTINGS).unwrap());
        let mut opened = Disk::open(directory.path(), SETTINGS).unwrap();
        let mut model = all_rows(&*opened.storage);
        assert!(states.contains(&model));
        assert!(opened.has_lost_writes || states.last() == Some(&model));
        write(&mut opened, &mut model, &mut random);
        drop(opened);
        let opened = Disk::open(directory.path(), SETTINGS).unwrap();
        assert_eq!((opened.has_lost_writes, all_rows(&*opened.storage)), (false, model));
    }
}

#[test]
fn tables_that_are_vacuumed_and_folded_into_keep_their_rows_and_give_back_all_dead_ones() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("tables");
    let (mut model, mut random) = (Model::new(), fastrand::Rng::with_seed(1));
    let mut tables = Tables::open(&path, 64 << 10).unwrap();
    let vacuum = |tables: &Tables| {
        tables.ids().into_iter().rev().filter(|id| tables.vacuum(*id, u64::MAX).unwrap()).count()
    };
    let mut vacuumed = 0;
    for batch in 1..=60 {
        let mut rows = Generation::default();
        for _ in 0..random.usize(..30) {
            let key = [random.u8(1..60)];
            let value = random.bool().then(|| vec![random.u8(..); random.usize(..3000)]);
            rows.set((&key, value.as_deref()));
            match value {
                Some(value) => model.insert(key.to_vec().into(), value.into()),
                None => model.remove(&key[..]),
            };
        }
        tables.fold_in(batch, rows.rows(), random.u64(..40_000)).unwrap();
        match random.u8(..6) {
            0 => _ = tables.merge(false, 8 << 10, u64::MAX).unwrap(),
            1 | 2 => vacuumed += vacuum(&tables),
            3 => {
                drop(tables);
                tables = Tables::open(&path, 64 << 10).unwrap();
            }
            _ => {}
        }
        assert_eq!(tables.last_batch().unwrap(), batch);
        assert_eq!(tables.scan(&[1], &[255]).map(Result::unwrap).collect::<Model>(), model);
        assert_reads(&tables, &model, (1..60).map(|key| vec![key].into()).collect());
    }
    assert!(vacuumed > 10);

    let mut removals = Generation::default();
    model.keys().for_each(|key| removals.set((key, None)));
    tables.add(61, removals.rows()).unwrap();
    vacuum(&tables);
    let files = fs::read_dir(path.join("tables")).unwrap();
    assert!(files.map(|it| it.unwrap().metadata().unwrap().len()).all(|bytes| bytes < 3000));
    assert_eq!((vacuum(&tables), tables.scan(&[1], &[255]).count()), (0, 0));
}

#[test]
fn a_rewritten_table_gives_way_to_the_old_one_if_the_tree_does_not_open_again() {
    let directory = tempfile::tempdir().unwrap();
    let (path, strays) = (directory.path().join("tables"), directory.path().join("strays"));
    let tables = Tables::open(&path, 64 << 10).unwrap();
    let row = |key: &'static [u8]| std::iter::once((key, Some(&b"value"[..])));
    tables.add(1, row(b"b")).unwrap();
    let table = path.join("tables").join(tables.ids()[0].to_string());
    let before = fs::read(&table).unwrap();

    // A stray that cannot be moved away keeps the tree from opening.
    fs::write(path.join("tables/Thumbs.db"), "").unwrap();
    fs::write(&strays, "").unwrap();
    assert!(tables.fold_in(2, row(b"a"), u64::MAX).unwrap_err().0.contains("not a table"));
    assert_eq!((fs::read(&table).unwrap(), tables.last_batch().unwrap()), (before, 1));

    fs::remove_file(&strays).unwrap();
    tables.fold_in(2, row(b"a"), u64::MAX).unwrap();
    assert_eq!(Vec::from_iter(all_rows(&tables).into_keys()), ["a", "b"]);
    assert!(!path.join("former").exists());

    // A crash may leave the second name, which would hold the old table's room for good.
    drop(tables);
    fs::write(path.join("former"), "").unwrap();
    assert_eq!(Tables::open(&path, 64 << 10).unwrap().last_batch().unwrap(), 2);
    assert!(!path.join("former").exists());
}

#[test]
fn guides_find_keys_that_begin_alike_and_keep_within_their_room() {
    for cache_bytes in [0, 8 << 10, 1 << 20] {
        let (directory, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
        let (tables, mut model) =
            (Tables::open(directory.path(), cache_bytes).unwrap(), Model::new());
        // Keys share their first eight bytes with none, with a few, or with several blocks of others.
        let key = |random: &mut fastrand::Rng| {
            let (start, rest) = match random.u8(..3) {
                0 => (random.u64(1000..5000), 0),
                1 => (random.u64(100..400), random.u16(..10)),
                _ => (random.u64(..3), random.u16(..1000)),
            };
            Bytes::from([&(start | 1 << 56).to_be_bytes()[..], &rest.to_be_bytes()].concat())
        };
        for batch in 1..=6 {
            let mut rows = Generation::default();
            for _ in 0..3000 {
                let key = key(&mut random);
                let value = (random.u8(..4) > 0).then(|| vec![random.u8(..); random.usize(..300)]);
                rows.set((&key, value.as_deref()));
                match value {
                    Some(value) => model.insert(key, value.into()),
                    None => model.remove(&key),
                };
            }
            tables.add(batch, rows.rows()).unwrap();
            tables.merge(batch == 4, 256 << 10, u64::MAX).unwrap();
            assert_reads(&tables, &model, (0..2000).map(|_| key(&mut random)).collect());
            assert!(tables.guide_bytes() <= cache_bytes);
            assert!(tables.guide_bytes() > 0 || cache_bytes < 1 << 20);
        }
    }
}

#[test]
fn a_merge_that_is_interrupted_leaves_every_row() {
    let directory = tempfile::tempdir().unwrap();
    let tables = Tables::open(directory.path(), 1 << 20).unwrap();
    for batch in 1..=3 {
        tables.add(batch, [(&[batch as u8][..], Some(&b"value"[..]))].into_iter()).unwrap();
    }
    tables.interruption.raise();
    assert!(tables.merge(true, 1 << 20, u64::MAX).is_err());
    drop(tables);
    assert_eq!(all_rows(&Tables::open(directory.path(), 1 << 20).unwrap()).len(), 3);
}
