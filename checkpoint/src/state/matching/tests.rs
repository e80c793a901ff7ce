//! A match table against a map of vectors.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::state::{Key, StateStore, TableId};
use crate::{BatchId, Storage};

type KeyBytes = [u8; 4];
/// A time, a mark, and a number that no other row has.
type Plain = (i64, bool, u32);
type Model = BTreeMap<KeyBytes, Vec<Plain>>;

#[derive(Clone, Debug)]
enum Step {
    /// Appends rows of these keys and times, `repeats` times over. Each has `padding` more bytes.
    Append {
        rows: Vec<(usize, i64)>,
        repeats: usize,
        padding: usize,
    },
    Meet {
        keys: BTreeSet<usize>,
        marks_every: u32,
    },
    Expire {
        through: i64,
    },
    Snapshot,
}

/// Three keys that share a group and a tag, another of that group, and two of other groups.
fn keys() -> Vec<KeyBytes> {
    let all = || (0_u32..).map(u32::to_le_bytes);
    let in_group = |group| all().filter(move |key| Key::new(0, key).group() == group);
    let mut by_tag = BTreeMap::<_, Vec<_>>::new();
    let alike = in_group(7).find_map(|key| {
        let alike = by_tag.entry(Key::new(0, &key).tag()).or_default();
        alike.push(key);
        (alike.len() == 3).then(|| alike.clone())
    });
    let others = [7, 8, 63].map(|group| in_group(group).next().unwrap());
    let keys = [alike.unwrap(), others.to_vec()].concat();
    assert_eq!(BTreeSet::from_iter(&keys).len(), 6);
    keys
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    let rows = |time| prop::collection::vec((0..6_usize, time), 1..12);
    let times = || prop_oneof![19 => -5..50_i64, 1 => Just(NEVER)].boxed();
    let append = |repeats, padding| move |rows| Step::Append { rows, repeats, padding };
    let step = prop_oneof![
        6 => rows(times()).prop_map(append(1, 0)),
        2 => rows(times()).prop_map(append(20, 0)),
        1 => rows(times()).prop_map(append(1, recent::MAX_BYTES / 5)),
        1 => rows(Just(NEVER).boxed()).prop_map(append(1, 0)),
        6 => (prop::collection::btree_set(0..6_usize, 0..6), 1..9_u32)
            .prop_map(|(keys, marks_every)| Step::Meet { keys, marks_every }),
        3 => (-5..50_i64).prop_map(|through| Step::Expire { through }),
        1 => Just(Step::Snapshot),
    ];
    prop::collection::vec(step, 1..24)
}

fn number_in(bytes: &[u8]) -> u32 {
    u32::from_le_bytes(*bytes.first_chunk().unwrap())
}

struct Fixture {
    _folder: tempfile::TempDir,
    store: StateStore,
    table: MatchTable,
    model: Model,
    numbers: std::ops::RangeFrom<u32>,
}

impl Fixture {
    fn new(budget: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let changes = Storage::new().unwrap().locate(folder.path().to_str().unwrap()).unwrap();
        let store = StateStore::new(folder.path().join("cache"), changes, 1, budget).unwrap();
        let table = MatchTable::open(|number| store.scratch_table(TableId::operator(0, number))).unwrap();
        Self { _folder: folder, store, table, model: Model::new(), numbers: 0.. }
    }

    fn append(&mut self, mut rows: Vec<(KeyBytes, i64)>, padding: usize) {
        rows.sort_by_key(|(key, _)| (Key::new(0, key).group(), *key));
        let rows = Vec::from_iter(rows.into_iter().zip(&mut self.numbers).map(|((key, time), number)| {
            self.model.entry(key).or_default().push((time, false, number));
            (key, time, [number.to_le_bytes().to_vec(), vec![0; padding]].concat())
        }));
        let stored = rows.iter().map(|(key, time, bytes)| StoredRow {
            key: Key::new(0, key),
            time: *time,
            marked: false,
            bytes,
        });
        assert_eq!(self.table.append(stored).unwrap(), rows.len());
    }

    /// Marks the rows of these keys whose numbers `marks_every` divides.
    fn meet(&mut self, mut wanted: Vec<KeyBytes>, marks_every: u32, on_match: OnMatch) {
        wanted.sort_by_key(|key| Key::new(0, key).group());
        let (mut keys, mut offered, mut firsts) = (Keys::default(), Vec::new(), 0);
        wanted.iter().for_each(|key| keys.push(0, key));
        let visit = |candidates: &mut Candidates| {
            for (key, rows) in candidates.keys().to_vec() {
                for row in rows {
                    let number = number_in(candidates.rows().row(row));
                    offered.push((
                        wanted[key],
                        number,
                        number.is_multiple_of(marks_every) && candidates.mark(row),
                    ));
                }
            }
            Ok::<(), Error>(())
        };
        let matched = self.table.meet(&keys, on_match, visit).unwrap();
        let mut expected = Vec::new();
        for key in wanted {
            let rows = self.model.entry(key).or_default();
            for (_, marked, number) in rows.iter_mut() {
                let is_first = number.is_multiple_of(marks_every) && !std::mem::replace(marked, true);
                expected.push((key, *number, is_first));
                firsts += usize::from(is_first);
            }
            rows.retain(|&(_, marked, _)| !(marked && on_match == OnMatch::Remove));
        }
        assert_eq!((offered, matched), (expected, firsts));
    }

    fn expire(&mut self, through: i64) {
        let due = |rows: &mut Vec<Plain>| Vec::from_iter(rows.extract_if(.., |row| row.0 <= through));
        let (due, mut unmarked) = (Vec::from_iter(self.model.values_mut().flat_map(due)), Vec::new());
        assert!(due.is_empty() || self.table.has_due(through).unwrap());
        let visit = |bytes: &[u8]| {
            unmarked.push(number_in(bytes));
            Ok::<(), Error>(())
        };
        assert_eq!(self.table.expire(0..KEY_GROUPS, through, visit).unwrap(), due.len());
        unmarked.sort_unstable();
        let expected = BTreeSet::from_iter(due.iter().filter(|row| !row.1).map(|row| row.2));
        assert_eq!(unmarked, Vec::from_iter(expected));
        assert!(!self.table.has_due(through).unwrap());
    }

    fn assert_holds_the_model(&mut self) {
        let mut stored = Model::new();
        let visit = |rows: &[StoredRow<'_>]| {
            for row in rows {
                let key = row.key.bytes.try_into().unwrap();
                stored.entry(key).or_default().push((row.time, row.marked, number_in(row.bytes)));
            }
            Ok::<(), Error>(())
        };
        self.table.scan(visit).unwrap();
        self.model.retain(|_, rows| !rows.is_empty());
        assert_eq!(stored, self.model);
    }

    fn blocks(&self) -> usize {
        let [statuses, blocks] = [&self.table.statuses, &self.table.blocks]
            .map(|table| table.count(0..KEY_GROUPS, i64::MAX).unwrap());
        assert_eq!(statuses, blocks);
        blocks
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..Default::default() })]

    #[test]
    fn rows_equal_the_model_and_leave_no_block_behind(
        steps in steps(),
        on_match in prop::sample::select(vec![OnMatch::Mark, OnMatch::Remove]),
        budget in prop::sample::select(vec![1, 1 << 30]),
    ) {
        static KEYS: std::sync::LazyLock<Vec<KeyBytes>> = std::sync::LazyLock::new(keys);
        let mut fixture = Fixture::new(budget);
        for (batch, step) in (0..).zip(steps) {
            match step {
                Step::Append { rows, repeats, padding } => {
                    let rows = Vec::from_iter(rows.into_iter().map(|(key, time)| (KEYS[key], time)));
                    (0..repeats).for_each(|_| fixture.append(rows.clone(), padding));
                }
                Step::Meet { keys, marks_every } => {
                    fixture.meet(keys.into_iter().map(|key| KEYS[key]).collect(), marks_every, on_match);
                }
                Step::Expire { through } => fixture.expire(through),
                Step::Snapshot => fixture.store.cut_snapshot(BatchId(batch)).unwrap(),
            }
            fixture.assert_holds_the_model();
        }
        fixture.expire(NEVER - 1);
        if on_match == OnMatch::Remove {
            fixture.meet(KEYS.clone(), 1, on_match);
            prop_assert_eq!(fixture.blocks(), 0);
        }
    }
}

#[test]
fn many_keys_are_found_in_order_across_blocks_and_lists() {
    let (mut fixture, keys) = (Fixture::new(1 << 30), Vec::from_iter((0..12_000_u32).map(u32::to_le_bytes)));
    for round in 0..40 {
        fixture.append(keys.iter().skip(round % 7).step_by(7).map(|&key| (key, round as i64)).collect(), 0);
    }
    assert_eq!(fixture.blocks(), 32 * KEY_GROUPS);
    fixture.meet(keys.clone(), 3, OnMatch::Mark);
    fixture.expire(19);
    fixture.meet(keys, 2, OnMatch::Mark);
    fixture.assert_holds_the_model();
    fixture.expire(39);
    assert_eq!(fixture.blocks(), 0);
}

#[test]
fn each_group_has_a_key_of_its_own() {
    assert!((0..KEY_GROUPS).all(|group| Key::of_group(group).group() == group));
}
