use bytes::Bytes;
use chordal_ring::Rng;
use proptest::prelude::*;

use super::arc_pages::Selection;
use super::layout::{RowKind, SetRows};
use super::sole::Sole;
use super::*;
use crate::model::page::Detail;
use crate::model::record::tests::{seeded, writes};
use crate::{Entry, MemoryStorage, Omission, Page, Record};

const START: Moment =
    Moment { wall_us: 0, is_wall_trusted: true, long_expired_ms: 0, epoch: 0, horizon: 0 };

fn open(disk: Disk) -> Rows {
    Rows::open(disk, Tokens::new(&mut Rng::with_seed(0)), 0).unwrap()
}

fn stored(writes: impl IntoIterator<Item = Record>) -> Rows {
    let mut rows = open(Disk::new(Box::new(MemoryStorage::default())));
    for write in writes {
        rows.merge(&START, Id::of(&write.key), &write).unwrap();
    }
    rows
}

#[test]
fn a_write_is_told_of_a_tombstone_that_only_other_replicas_still_have() {
    let write = |time, epoch, value: Option<&'static str>| {
        let tombstone = Entry::tombstone(b"v", Stamp { time, node: 0, epoch });
        let entries = vec![Entry { value: value.map(Bytes::from), ..tombstone }];
        Record { entries, ..Record::empty("k".into()) }
    };
    let (removal, later) = (write(900, 0, None), write(100, 1, Some("v")));
    let at = Moment { horizon: 1, ..START };
    let collected = || {
        let mut rows = stored([removal.clone()]);
        rows.collect_key(&at, &Position::start_of(Id::ZERO), Id::MAX, &mut 10).unwrap();
        rows
    };
    let mut restarted = open(collected().disk);
    restarted.merge(&at, Id::of("k"), &removal).unwrap();
    for mut rows in [collected(), restarted] {
        assert!(rows.is_empty());
        assert_eq!(rows.merge(&at, Id::of("k"), &later).unwrap().highest, removal.highest());
    }
}

fn stamp(time: u64) -> Stamp {
    Stamp { time, node: 0, epoch: 0 }
}

fn write_to_k(rows: &mut Rows, cleared: Option<Stamp>, entry: Entry) -> Head {
    let record = Record { key: "k".into(), cleared, entries: vec![entry] };
    rows.merge(&START, Id::of("k"), &record).unwrap();
    rows.head(&start_of_k()).unwrap()
}

fn start_of_k() -> Position {
    Position::of_key(Id::of("k"), "k".into())
}

fn of_k(cleared: Option<Stamp>, entries: impl IntoIterator<Item = Entry>) -> Record {
    let mut entries = Vec::from_iter(entries);
    entries.sort_by_key(|it| it.fingerprint);
    Record { key: "k".into(), cleared, entries }
}

fn merge(rows: &mut Rows, record: &Record) -> u64 {
    rows.merge(&START, Id::of("k"), record).unwrap().changed
}

/// Every hundredth is large.
fn member(number: u64) -> Bytes {
    format!("{number:0$}", if number.is_multiple_of(100) { 3000 } else { 100 }).into()
}

fn members(numbers: std::ops::Range<u64>, time: u64) -> Record {
    of_k(None, numbers.map(|it| Entry::present(member(it), stamp(time), None)))
}

fn removals(numbers: std::ops::Range<u64>, time: u64) -> Record {
    of_k(None, numbers.map(|it| Entry::tombstone(&member(it), stamp(time))))
}

fn pages(rows: &Rows, detail: Detail) -> Vec<Page> {
    let read = |from: &Position| rows.page_of_key(from, detail).unwrap();
    std::iter::successors(Some(read(&start_of_k())), |page| page.next.as_ref().map(read)).collect()
}

fn entries_in(pages: Vec<Page>) -> Vec<Entry> {
    pages.into_iter().flat_map(|page| page.records).flat_map(|record| record.entries).collect()
}

fn all_entries(rows: &Rows) -> Vec<Entry> {
    entries_in(pages(rows, Detail::default()))
}

fn count(rows: &Rows, kind: u8) -> usize {
    rows.disk.scan::<()>(&[kind], &[kind + 1]).count()
}

fn erase_disowned(rows: &mut Rows) {
    while rows.disowned_deadline() != Time::NEVER {
        while rows.disk.next_batch(Time::ZERO).is_some() {
            rows.disk.synced();
        }
        rows.erase_disowned(rows.disowned_deadline()).unwrap();
    }
}

#[test]
fn a_large_value_has_one_row_which_a_listing_of_keys_does_not_read() {
    let mut rows = stored([]);
    for time in [1, 2] {
        write_to_k(
            &mut rows,
            Some(stamp(time)),
            Entry::present(member(time * 100), stamp(time), None),
        );
    }
    assert_eq!((count(&rows, b'b'), count(&rows, b'v')), (1, 0));
    assert_eq!(all_entries(&rows)[0].value, Some(member(200)));

    rows.disk.delete(&layout::blob(Id::of("k"), b"k", crate::Fingerprint::of(&member(200))));
    let list = |blank| rows.page(&Selection { through: Id::MAX, blank, ..Selection::default() });
    assert!(list(true).unwrap().records.len() == 1 && list(false).is_err());
}

#[test]
fn a_lone_value_never_spills() {
    for bytes in blobs::MAX_PLAIN_BYTES..=blobs::MAX_PLAIN_BYTES + 1 {
        let stamp = Stamp { time: 1, node: 1, epoch: u64::MAX };
        let entry = Entry::present(vec![0; bytes].into(), stamp, Some(u64::MAX - 1));
        assert_eq!(write_to_k(&mut stored([]), None, entry).generation, None);
    }
}

#[test]
fn a_queue_is_read_without_its_tombstones() {
    let rows = stored([members(0..40_010, 1), removals(0..40_000, 2)]);
    let pages = pages(&rows, Detail { may_omit: Omission::Tombstones, ..Detail::default() });
    assert!(pages.len() == 4 && pages.iter().all(|page| page.omitted.is_some()));
    assert_eq!(entries_in(pages), members(40_000..40_010, 1).entries);
    assert_eq!(
        all_entries(&rows),
        members(40_000..40_010, 1).merged_with(&removals(0..40_000, 2)).entries
    );
}

fn in_format_1(record: &Record) -> Rows {
    let mut head = Head { highest: stamp(2), generation: Some(7), ..Head::default() };
    let (mut disk, set) = (stored([]).disk, SetRows::new(Id::of("k"), b"k", 7));
    for entry in &record.entries {
        head.count_in(entry);
        disk.put(&set.row(RowKind::Values, entry.fingerprint), entry);
    }
    disk.put(&layout::head(Id::of("k"), b"k"), &head);
    open(disk)
}

#[test]
fn no_step_reads_many_large_values_from_format_1_although_it_sends_none() {
    let record =
        of_k(None, (0..12).map(|it| Entry::present(vec![it; 1 << 20].into(), stamp(1), None)));
    let old = in_format_1(&record);
    assert_eq!(pages(&old, Detail { blank: true, ..Detail::default() }).len(), 12);

    let from = Position { fingerprint: record.entries[0].fingerprint, ..start_of_k() };
    let known = stored([record.clone(), of_k(Some(stamp(1)), [])]).known(&from, Id::MAX).unwrap();
    let page =
        old.page(&Selection { from, through: Id::MAX, known, ..Selection::default() }).unwrap();
    assert_eq!((page.bytes(), page.next.unwrap().fingerprint), (0, record.entries[4].fingerprint));
}

#[test]
fn a_set_from_format_1_is_read_and_changed_with_its_tombstones_among_its_values() {
    let mut model = members(0..400, 1).merged_with(&removals(50..350, 2));
    let mut rows = in_format_1(&model);
    for change in [members(0..60, 3), removals(340..360, 3), removals(0..10, 4)] {
        merge(&mut rows, &change);
        model.merge(&change);
        assert_eq!(all_entries(&rows), model.entries);
    }
    assert_eq!(rows.summary(IdArc::WHOLE), stored([model]).summary(IdArc::WHOLE));
    merge(&mut rows, &of_k(Some(stamp(9)), []));
    assert_eq!([b'b', b'v', b'x'].map(|kind| count(&rows, kind)), [0; 3]);
}

#[test]
fn a_clearing_that_comes_after_later_writes_disowns_a_large_set_and_keeps_those() {
    let later = [members(90..110, 5), removals(200..201, 6), members(5000..5001, 7)];
    let mut rows = stored([members(0..3000, 1)].into_iter().chain(later.clone()));
    let clearing = of_k(Some(stamp(4)), members(300..301, 4).entries);
    merge(&mut rows, &clearing);
    assert_ne!(rows.disowned_deadline(), Time::NEVER);
    erase_disowned(&mut rows);

    let model = later.iter().fold(clearing, |model, it| model.merged_with(it));
    assert_eq!(all_entries(&rows), model.entries);
    assert_eq!([b'b', b'v', b'x', b'g'].map(|kind| count(&rows, kind)), [3, 22, 1, 0]);
    assert_eq!(rows.summary(IdArc::WHOLE), stored([model]).summary(IdArc::WHOLE));
}

#[test]
fn a_clearing_from_behind_the_horizon_leaves_no_head_that_points_to_erased_rows() {
    let (mut rows, at) = (stored([members(0..3000, 1)]), Moment { horizon: 1, ..START });
    rows.merge(&at, Id::of("k"), &of_k(Some(stamp(2)), [])).unwrap();
    assert_eq!(rows.head(&start_of_k()).unwrap().entries, 0);
}

#[test]
fn a_long_expired_value_sheds_its_bytes_and_keeps_its_digest_and_its_place() {
    for size in [2, 3000] {
        let lease = |n| Entry::present(member(n), stamp(2), Some(if n == 1 { 900 } else { 100 }));
        let mut rows = stored([of_k(None, (0..size).map(lease))]);
        let (summary, at) = (rows.summary(IdArc::WHOLE), Moment { long_expired_ms: 500, ..START });
        assert!(rows.has_long_expired(&at) && rows.take_due_bucket(Id::ZERO, &at).is_some());
        let mut from = Some(Position::start_of(Id::ZERO));
        while let Some(next) = from {
            from = rows.collect_key(&at, &next, Id::MAX, &mut 1000).unwrap();
        }
        rows.end_sweep();
        assert!(!rows.has_long_expired(&at));
        assert!(rows.has_long_expired(&Moment { long_expired_ms: 901, ..at }));
        assert_eq!((rows.summary(IdArc::WHOLE), count(&rows, b'b')), (summary.clone(), 0));

        merge(&mut rows, &members(0..size, 1));
        let shed = of_k(None, all_entries(&rows));
        assert_eq!(shed.value_bytes(), member(1).len());
        assert_eq!(stored([shed.clone()]).summary(IdArc::WHOLE), summary);
        // Not even a clock that is set back shows it.
        assert_eq!(listing::of(vec![shed], 0, false).sets[0].values.len(), 1);
    }
}

#[test]
fn a_record_that_claims_a_blob_or_has_lost_a_permanent_value_is_not_stored() {
    let entry = Entry::present(member(0), stamp(1), None);
    for entry in [entry.clone().blanked(), Entry { blob_bytes: 1, ..entry }] {
        assert!(stored([of_k(None, [entry])]).is_empty());
    }
}

#[test]
fn a_large_set_is_not_searched_for_its_last_expiry_and_a_small_one_is() {
    for (size, expected) in [(100, 100), (1000, 1001)] {
        let (mut rows, value) = (stored([]), |n: u64| Bytes::from(n.to_string()));
        for n in 1..=size + 1 {
            write_to_k(&mut rows, None, Entry::present(value(n), stamp(1), Some(n)));
        }
        let mut remove = |n| write_to_k(&mut rows, None, Entry::tombstone(&value(n), stamp(2)));
        assert_eq!(remove(size + 1).visible_until_ms(), expected);
        (2..=size).for_each(|n| _ = remove(n));
        assert_eq!(remove(1).visible_until_ms(), 0);
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn the_short_cuts_give_what_the_general_way_does(writes in prop::collection::vec(writes(), 1..30), wall_ms in 0..400u64) {
        let (mut general, mut short) = (stored([]), stored([]));
        let (id, row, at) = (Id::of("k"), layout::head(Id::of("k"), b"k"), Moment { wall_us: wall_ms * 1000, ..START });
        for (step, mut write) in (0..).zip(writes) {
            // Most are made into a `set` of one value, and most of those are the latest.
            if let Some(entry) = write.entries.first().filter(|_| step % 5 != 4) {
                let stamp = stamp(10 * step + entry.stamp.time);
                let value = entry.value.as_ref().map_or(Bytes::new(), |it| vec![it[0] % 2; it.len()].into());
                write = of_k(Some(stamp), [Entry::present(value, stamp, entry.expires_at_ms)]);
            }
            let expected = general.merge(&at, id, &write).unwrap();
            let merged = Sole::of(write.cleared, &write.entries).and_then(|sole| short.replace_sole(&at, (id, &row), b"k", sole));
            let merged = merged.unwrap_or_else(|| short.merge(&at, id, &write).unwrap());
            prop_assert_eq!((merged.highest, merged.changed, merged.is_news), (expected.highest, expected.changed, expected.is_news));
            let state = |rows: &Rows| (all_entries(rows), rows.summary(IdArc::WHOLE), rows.visible_keys(&at), count(rows, b'b'));
            prop_assert_eq!(state(&short), state(&general));
            if let Some(copy) = short.small_copy(&row, b"k").unwrap() {
                prop_assert_eq!(Ok(copy.digest), general.digest_of_key(&start_of_k()));
                prop_assert_eq!(copy.into_record("k".into()).unwrap_or_default().entries, all_entries(&general));
            }
        }
    }

    #[test]
    fn a_fetch_from_inside_a_set_brings_all_that_is_lacking(shared in 20..200u64, ours in writes(), theirs in writes()) {
        let [mut ours, theirs] = [ours, theirs].map(|it| stored([members(0..shared, 50), Record { cleared: None, ..it }]));
        let from = Position { fingerprint: crate::Fingerprint([0, 0, 0, 1]), ..start_of_k() };
        let known = ours.known(&from, Id::MAX).unwrap();
        let page = theirs.page(&Selection { from, through: Id::MAX, known, ..Selection::default() }).unwrap();
        let expected = of_k(None, all_entries(&ours)).merged_with(&of_k(None, all_entries(&theirs)));
        page.records.iter().for_each(|record| _ = merge(&mut ours, record));
        prop_assert_eq!((page.next, all_entries(&ours)), (None, expected.entries));
    }

    #[test]
    fn rows_hold_the_merge_in_any_order_spilled_or_not(writes in prop::collection::vec(writes(), 1..12)) {
        let mut model = Record::empty("k".into());
        writes.iter().for_each(|write| model.merge(write));
        prop_assume!(model.highest().is_some());

        let mut rows = stored(writes.clone());
        let page = rows.page_of_key(&start_of_k(), Detail::default()).unwrap();
        prop_assert_eq!(&page.records[0], &model);
        prop_assert_eq!(count(&rows, b'b'), model.value_bytes() / 5000);

        let summary = rows.summary(IdArc::WHOLE).unwrap();
        prop_assert_eq!(summary, stored(writes.iter().rev().cloned()).summary(IdArc::WHOLE).unwrap());
        prop_assert_eq!(summary, open(stored(writes).disk).summary(IdArc::WHOLE).unwrap());

        for wall_ms in [0, 250, 350] {
            let visible = model.entries.iter().any(|entry| entry.is_visible(wall_ms));
            let at = Moment { wall_us: wall_ms * 1000, ..START };
            prop_assert_eq!(rows.visible_keys(&at), u64::from(visible));
        }

        prop_assert!(rows.erase_some(IdArc::WHOLE).unwrap());
        erase_disowned(&mut rows);
        prop_assert_eq!(rows.disk.scan::<()>(b"a", b"z").count(), 0);
    }
}
