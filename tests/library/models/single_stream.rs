//! Sessions, deduplication, `LIMIT`, and a window over a window or over a deduplication.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use serde_json::json;
use tailrace::OutputMode;
use tailrace::functions::col;

use super::{Query, Round, Row, cases, hot_key_scripts, scripts, window_end};

struct OpenSession {
    key: Option<i64>,
    start: i64,
    end: i64,
    ids: Vec<i64>,
}

/// A row's gap is `gaps[id % 2]`.
fn check_sessions(
    gaps: [i64; 2],
    delay: i64,
    mode: OutputMode,
    script: &[Round],
) -> Result<(), TestCaseError> {
    let appends = mode == OutputMode::Append;
    let query = Query { mode, follows_watermark: appends, ..Query::new(1, delay) };
    let gap = match gaps {
        [even, odd] if even == odd => format!("'{even} seconds'"),
        [even, odd] => format!("CASE WHEN id % 2 = 0 THEN '{even} seconds' ELSE '{odd} seconds' END"),
    };
    let frame = query.sql(&format!(
        "SELECT k, CAST(session_window.start AS BIGINT) AS s, CAST(session_window.end AS BIGINT) AS e, \
         count(*) AS n, sum(id) AS total FROM a GROUP BY k, session_window(ts, {gap})"
    ));
    let mut open = Vec::<OpenSession>::new();
    query.check(&frame, script, |rows, watermarks| {
        for &Row { time, key, id, .. } in rows {
            let Some(start) = time else { continue };
            let end = start + gaps[id as usize % 2];
            if end <= watermarks.late {
                continue;
            }
            let mut merged = OpenSession { key, start, end, ids: vec![id] };
            for other in open.extract_if(.., |it| it.key == key && it.start <= end && start <= it.end) {
                (merged.start, merged.end) = (merged.start.min(other.start), merged.end.max(other.end));
                merged.ids.extend(other.ids);
            }
            open.push(merged);
        }
        let output = open.iter().filter(|it| !appends || it.end <= watermarks.current).map(|it| {
            json!({"k": it.key, "s": it.start, "e": it.end, "n": it.ids.len(), "total": it.ids.iter().sum::<i64>()})
        });
        let output = output.collect();
        open.retain(|it| !appends || it.end > watermarks.current);
        output
    })
}

#[derive(Clone, Copy, Debug)]
enum Duplicates {
    OfKey,
    OfKeyAndTime,
    WithinWatermark,
}

fn check_deduplication(kind: Duplicates, delay: i64, script: &[Round]) -> Result<(), TestCaseError> {
    let query = Query { keeps_order: true, ..Query::new(1, delay) };
    let input = query.sql("SELECT * FROM a");
    let frame = match kind {
        Duplicates::OfKey => input.drop_duplicates(["k"]),
        Duplicates::OfKeyAndTime => input.drop_duplicates(["k", "ts"]),
        Duplicates::WithinWatermark => input.drop_duplicates_within_watermark(["k"]),
    };
    let mut forget_at = BTreeMap::new();
    // The event time is selected, since one that nothing uses drops no row.
    let selected = frame.unwrap().select([col("id"), col("ts").cast("BIGINT").alias("t")]).unwrap();
    query.check(&selected, script, |rows, watermarks| {
        let mut output = Vec::new();
        for row in rows.iter().filter(|row| row.time.is_none_or(|time| time > watermarks.late)) {
            let (time_in_key, expiry) = match kind {
                Duplicates::OfKey => (None, None),
                Duplicates::OfKeyAndTime => (row.time, row.time),
                Duplicates::WithinWatermark => (None, Some(row.time.unwrap_or(0) + delay)),
            };
            forget_at.entry((row.key, time_in_key)).or_insert_with(|| {
                output.push(json!({"id": row.id, "t": row.time}));
                expiry
            });
        }
        forget_at.retain(|_, expiry| expiry.is_none_or(|expiry| expiry > watermarks.current));
        output
    })
}

fn modes() -> impl Strategy<Value = OutputMode> {
    prop_oneof![3 => Just(OutputMode::Append), 1 => Just(OutputMode::Complete)]
}

proptest! {
    #![proptest_config(cases(16))]

    #[test]
    fn sessions_with_a_fixed_gap(gap in 1..6_i64, delay in 0..15_i64, mode in modes(), script in scripts(1)) {
        check_sessions([gap; 2], delay, mode, &script)?;
    }

    #[test]
    fn sessions_with_a_gap_for_each_row(
        gaps in [1..3_i64, 3..9_i64], delay in 0..15_i64, mode in modes(), script in scripts(1),
    ) {
        check_sessions(gaps, delay, mode, &script)?;
    }

    #[test]
    fn duplicates_of_a_key(delay in 0..15_i64, script in scripts(1)) {
        check_deduplication(Duplicates::OfKey, delay, &script)?;
    }

    #[test]
    fn duplicates_of_a_key_and_its_event_time(delay in 0..15_i64, script in scripts(1)) {
        check_deduplication(Duplicates::OfKeyAndTime, delay, &script)?;
    }

    #[test]
    fn duplicates_within_the_watermark(delay in 0..15_i64, script in scripts(1)) {
        check_deduplication(Duplicates::WithinWatermark, delay, &script)?;
    }

    #[test]
    fn a_limit_passes_the_first_rows(limit in 1..80_usize, script in scripts(1)) {
        let query = Query { keeps_order: true, follows_watermark: false, ..Query::new(1, 0) };
        let mut left = limit;
        query.check(&query.sql(&format!("SELECT id FROM a LIMIT {limit}")), &script, |rows, _| {
            let output = Vec::from_iter(rows.iter().take(left).map(|row| json!({"id": row.id})));
            left -= output.len();
            output
        })?;
    }

    #[test]
    fn a_window_over_a_deduplication(delay in 0..15_i64, script in scripts(1)) {
        let query = Query::new(1, delay);
        query.sql("SELECT * FROM a").drop_duplicates(["k", "ts"]).unwrap().create_or_replace_temp_view("firsts");
        let frame = query.sql(
            "SELECT CAST(window.end AS BIGINT) AS e, sum(id) AS total FROM firsts GROUP BY window(ts, '5 seconds')",
        );
        let (mut seen, mut totals) = (BTreeSet::new(), BTreeMap::<_, i64>::new());
        query.check(&frame, &script, |rows, watermarks| {
            for row in rows {
                if let Some(time) = row.time.filter(|&time| time > watermarks.late && seen.insert((row.key, time))) {
                    *totals.entry(window_end(time, 5)).or_default() += row.id;
                }
            }
            let closed = totals.extract_if(.., |end, _| *end <= watermarks.current);
            closed.map(|(end, total)| json!({"e": end, "total": total})).collect()
        })?;
    }

    #[test]
    fn a_window_over_a_window(delay in 0..15_i64, script in scripts(1)) {
        let query = Query::new(1, delay);
        let frame = query.sql(
            "SELECT CAST(window.end AS BIGINT) AS e, count(*) AS groups, sum(n) AS total \
             FROM (SELECT window AS small, count(*) AS n FROM a GROUP BY window(ts, '5 seconds'), k) \
             GROUP BY window(small, '10 seconds')",
        );
        let (mut small, mut large) = (BTreeMap::<_, i64>::new(), BTreeMap::<_, Vec<i64>>::new());
        query.check(&frame, &script, |rows, watermarks| {
            for row in rows {
                if let Some(end) = row.time.map(|time| window_end(time, 5)).filter(|&end| end > watermarks.late) {
                    *small.entry((end, row.key)).or_default() += 1;
                }
            }
            for ((end, _), count) in small.extract_if(.., |(end, _), _| *end <= watermarks.current) {
                large.entry(window_end(end - 1, 10)).or_default().push(count);
            }
            let closed = large.extract_if(.., |end, _| *end <= watermarks.current);
            closed.map(|(end, counts)| json!({"e": end, "groups": counts.len(), "total": counts.iter().sum::<i64>()})).collect()
        })?;
    }
}

proptest! {
    #![proptest_config(cases(4))]

    #[test]
    fn sessions_of_a_hot_key(delay in 1000..2500_i64, mode in modes(), script in hot_key_scripts(1)) {
        check_sessions([1, 3], delay, mode, &script)?;
    }
}
