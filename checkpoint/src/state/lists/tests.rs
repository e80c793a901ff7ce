//! Lists against a map of vectors.

use std::collections::BTreeMap;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::state::{StateStore, TableId};
use crate::{BatchId, Storage};

/// A time, a mark, and a number that no other item has.
type Plain = (i64, bool, u32);
type Model = BTreeMap<u8, Vec<Plain>>;

#[derive(Clone, Debug)]
enum Step {
    /// Adds items at these times, with the list's pages loaded or not.
    Push {
        key: u8,
        times: Vec<i64>,
        loads_pages: bool,
    },
    Mark {
        key: u8,
        every: usize,
    },
    Remove {
        key: u8,
        times: Range<i64>,
    },
    Expire {
        through: i64,
    },
    Snapshot,
}

fn steps() -> impl Strategy<Value = Vec<Step>> {
    // Runs of equal times empty whole pages at once.
    let runs = prop::collection::vec((prop_oneof![9 => -5..50_i64, 1 => Just(NEVER)], 1..150_usize), 0..4);
    let step = prop_oneof![
        4 => (0..3_u8, runs, any::<bool>()).prop_map(|(key, runs, loads_pages)| {
            let times = runs.into_iter().flat_map(|(time, count)| vec![time; count]).collect();
            Step::Push { key, times, loads_pages }
        }),
        1 => (0..3_u8, 1..200_usize).prop_map(|(key, every)| Step::Mark { key, every }),
        2 => (0..3_u8, -5..50_i64, 1..40_i64).prop_map(|(key, from, span)| Step::Remove { key, times: from..from + span }),
        2 => (-5..50_i64).prop_map(|through| Step::Expire { through }),
        1 => Just(Step::Snapshot),
    ];
    prop::collection::vec(step, 1..30)
}

fn only(key: u8) -> Keys {
    let mut keys = Keys::default();
    keys.push(0, &[key]);
    keys
}

fn gather(into: &mut Model) -> impl FnMut(&[StoredRow<'_>]) -> Result<()> {
    |rows| {
        for row in rows {
            let number = u32::from_le_bytes(row.bytes.try_into().unwrap());
            into.entry(row.key.bytes[0]).or_default().push((row.time, row.marked, number));
        }
        Ok(())
    }
}

fn update(table: &ListTable, key: u8, mut change: impl FnMut(&mut Lists)) {
    let change = |_, lists: &mut Lists| {
        change(lists);
        Ok::<(), Error>(())
    };
    table.update(&only(key), change).unwrap();
}

fn without_empty_lists(mut model: Model) -> Model {
    model.retain(|_, items| !items.is_empty());
    model
}

fn entries(table: &StateTable) -> usize {
    let mut count = 0;
    let visit = |keys: &Keys, _: &Rows| {
        count += keys.len();
        Ok::<(), Error>(())
    };
    table.scan(0..KEY_GROUPS, i64::MAX, visit).unwrap();
    count
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Default::default() })]

    #[test]
    fn lists_equal_the_model_and_leave_nothing_behind(steps in steps(), budget in prop::sample::select(vec![1, 1 << 30])) {
        let folder = tempfile::tempdir().unwrap();
        let changes = Storage::new().unwrap().locate(folder.path().to_str().unwrap()).unwrap();
        let store = StateStore::new(folder.path().join("cache"), changes, 1, budget).unwrap();
        let table = ListTable::new([0, 1, 2].map(|number| store.scratch_table(TableId::operator(0, number)).unwrap()));
        let (mut model, mut numbers) = (Model::new(), 0_u32..);

        for (batch, step) in (0..).zip(steps) {
            match step {
                Step::Push { key, times, loads_pages } => {
                    let new = Vec::from_iter(times.into_iter().zip(&mut numbers).map(|(time, number)| (time, false, number)));
                    let push = |lists: &mut Lists| {
                        new.iter().for_each(|&(time, marked, number)| lists.push(0, time, marked, &number.to_le_bytes()));
                    };
                    if loads_pages {
                        update(&table, key, push);
                    } else {
                        table.append(&only(key), |_, lists| push(lists)).unwrap();
                    }
                    model.entry(key).or_default().extend(new);
                }
                Step::Mark { key, every } => update(&table, key, |lists| {
                    for (position, item) in model.entry(key).or_default().iter_mut().enumerate().step_by(every) {
                        assert_eq!(lists.mark(0, position), !std::mem::replace(&mut item.1, true));
                    }
                }),
                Step::Remove { key, times } => update(&table, key, |lists| {
                    let removed = model.entry(key).or_default().extract_if(.., |item| times.contains(&item.0)).count();
                    assert_eq!(lists.remove(0, |item| times.contains(&item.time)), removed);
                }),
                Step::Expire { through } => {
                    let due = model.iter_mut().map(|(&key, items)| (key, items.extract_if(.., |item| item.0 <= through).collect()));
                    let mut expired = Model::new();
                    table.expire(0..KEY_GROUPS, through, gather(&mut expired)).unwrap();
                    prop_assert_eq!(expired, without_empty_lists(due.collect()));
                }
                Step::Snapshot => store.cut_snapshot(BatchId(batch)).unwrap(),
            }
            let mut stored = Model::new();
            table.scan(0..KEY_GROUPS, gather(&mut stored)).unwrap();
            model = without_empty_lists(model);
            prop_assert_eq!(&stored, &model);
            prop_assert_eq!(entries(&table.heads), model.len());
            prop_assert!(entries(&table.alarms) <= model.len());
        }

        (0..3).for_each(|key| update(&table, key, |lists| _ = lists.remove(0, |_| true)));
        prop_assert_eq!([&table.heads, &table.pages, &table.alarms].map(entries), [0; 3]);
    }
}
