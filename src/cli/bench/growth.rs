//! Whether a batch costs only what its input does, however many rows, batches, keys or files came before it, and
//! whether memory stays flat however large its file is.

use std::ops::Range;

use tailrace::Result;

use super::catalog::Benchmark;
use super::figures::{Figures, millis, percentile};
use super::harness::{Case, Harness};
use super::process::Run;
use super::standard::{Readings, totals};
use super::trial::{Feed, Trial};
use super::workload::{Format, Input, START_MICROS, Scale, Sink, Workload, pick};

pub(super) fn benchmarks(scale: Scale) -> Vec<Benchmark> {
    vec![
        Benchmark::new(
            "growth/rows",
            "Time and memory for 4 million rows, and for 40 million",
            move |harness, name| rows(harness, name, scale),
        ),
        Benchmark::new(
            "growth/batches",
            "The cost of batch 100 into Delta, and of batch 10,000",
            move |harness, name| batches(harness, name, scale),
        ),
        Benchmark::new(
            "growth/keys",
            "A batch that touches 1,000 keys, of 100,000 stored and of 10 million",
            move |harness, name| keys(harness, name, scale),
        ),
        Benchmark::new(
            "growth/files",
            "A batch of one file after 100,000, and a listing of their folder",
            move |harness, name| files(harness, name, scale),
        ),
        Benchmark::new(
            "growth/json_file",
            "Memory for one JSON file of 2 million rows, and for one of 20 million",
            move |harness, name| file_size(harness, name, Format::Json, scale.of(2_000_000)),
        ),
        Benchmark::new(
            "growth/parquet_file",
            "Memory for one Parquet file of 4 million rows, and for one of 40 million",
            move |harness, name| file_size(harness, name, Format::Parquet, scale.of(4_000_000)),
        ),
    ]
}

/// The longer stream has ten times the batches, each like those of the shorter.
fn rows(harness: &Harness<'_>, name: &str, scale: Scale) -> Result<()> {
    let over = |files| {
        let readings = Readings { files, rows_per_file: 200_000, keys: 100_000, micros_per_row: 100 };
        totals(readings.at(scale), "'1 minute'")
    };
    tenfold(harness, name, &over(20), &over(200))
}

/// Each batch closes a window, and so adds a file to the table. The scale is on the number of batches.
fn batches(harness: &Harness<'_>, name: &str, scale: Scale) -> Result<()> {
    let files = scale.of(10_000).max(10);
    let readings = Readings { files, rows_per_file: 100, keys: 10, micros_per_row: 100_000 };
    let workload = totals(readings.at(Scale::ONE), "'10 seconds'").into_sink(Sink::Delta);
    // At scale 1, each stretch holds one snapshot of the state.
    let (last, stretch) = (files as usize, files.div_ceil(100) as usize);
    let once = &|trial: &Trial<'_>| {
        let run = trial.run()?;
        let (early, late) = (Cost::of(&run, stretch..2 * stretch), Cost::of(&run, last - stretch..last));
        let ratio = |late: Option<f64>, early| Some(late? / early?);
        Ok(Figures::of(&run)
            .with("earlyP50Ms", early.median_millis)
            .with("lateP50Ms", late.median_millis)
            .with("p50Ratio", ratio(late.median_millis, early.median_millis))
            .with("earlyMeanMs", early.mean_millis)
            .with("lateMeanMs", late.mean_millis)
            .with("meanRatio", ratio(late.mean_millis, early.mean_millis)))
    };
    harness.measure(name, Case { once, ..harness.backlog(&workload) })
}

/// The first batches store every key, in a window that stays open. Each of the others touches a few, at random.
fn keys(harness: &Harness<'_>, name: &str, scale: Scale) -> Result<()> {
    const STORING: usize = 20;
    let touching = scale.of(200).clamp(10, 200) as usize;
    let among = |keys: u64| {
        let keys_per_file = scale.of(keys / STORING as u64);
        let keys = keys_per_file * STORING as u64;
        let select = [
            &format!("timestamp_micros({START_MICROS} + i) AS ts"),
            &format!("'dev-' || if(i < {keys}, i, {}) AS k", pick("k", keys)),
            &format!("{} AS v", pick("v", 1000)),
        ];
        let (schema, select) = ("ts TIMESTAMP, k STRING, v BIGINT", select.map(String::as_str));
        let mut input = Input::new("events", schema, &select, STORING as u64, keys_per_file);
        input.files.resize(STORING + touching, scale.of(1000).min(1000));
        totals(input, "'1 day'")
    };
    let once = &|trial: &Trial<'_>| {
        let run = trial.run()?;
        let cost = Cost::of(&run, STORING..STORING + touching);
        Ok(Figures::of(&run).with("touchP50Ms", cost.median_millis).with("touchMeanMs", cost.mean_millis))
    };
    let (few, many) = (among(100_000), among(10_000_000));
    let case = |label, workload| (format!("{name}:{label}"), Case { once, ..harness.backlog(workload) });
    harness.compare(
        [case("1x", &few), case("100x", &many)],
        &[("p50Ratio", "touchP50Ms"), ("meanRatio", "touchMeanMs")],
    )
}

/// The first batch reads all the files but a few, which then land one at a time. The scale is on their number.
fn files(harness: &Harness<'_>, name: &str, scale: Scale) -> Result<()> {
    const LATER: usize = 15;
    let read = scale.of(100_000) as usize;
    let input = Input::new("events", "id BIGINT", &["i AS id"], (read + LATER) as u64, 1);
    let workload = Workload::new([input], "SELECT * FROM STREAM events");
    let once = &|trial: &Trial<'_>| {
        trial.land(0..read)?;
        let (mut process, mut listings) = (trial.start()?.wait_for_rows(read as u64)?, Vec::new());
        for number in read..read + LATER {
            listings.push(millis(trial.time_listing()?));
            trial.land(number..number + 1)?;
            process = process.wait_for_rows(number as u64 + 1)?;
        }
        let run = process.kill();
        let (batch, listing) = (Cost::of(&run, 1..1 + LATER).median_millis, percentile(&listings, 50));
        Ok(Figures::of(&run)
            .with("lateP50Ms", batch)
            .with("listingP50Ms", listing)
            .with("p50Ratio", batch.zip(listing).map(|(batch, listing)| batch / listing)))
    };
    harness.measure(name, Case { feed: Feed::Live, once, ..harness.backlog(&workload) })
}

/// One file is copied to Parquet in one batch.
fn file_size(harness: &Harness<'_>, name: &str, format: Format, rows: u64) -> Result<()> {
    let of = |rows_per_file| {
        let readings =
            Readings { files: 1, rows_per_file, keys: 100_000, micros_per_row: 100 }.at(Scale::ONE);
        Workload::new([Input { format, ..readings }], "SELECT * FROM STREAM events")
    };
    tenfold(harness, name, &of(rows), &of(10 * rows))
}

fn tenfold(harness: &Harness<'_>, name: &str, short: &Workload, long: &Workload) -> Result<()> {
    harness.compare(
        [(format!("{name}:1x"), harness.backlog(short)), (format!("{name}:10x"), harness.backlog(long))],
        &[("timeRatio", "seconds"), ("memoryRatio", "peakMemoryBytes")],
    )
}

/// The cost of a batch in a stretch of a backlog.
struct Cost {
    median_millis: Option<f64>,
    /// With what happens between batches, such as cutting a snapshot.
    mean_millis: Option<f64>,
}

impl Cost {
    /// The stretch must not start at the first batch.
    fn of(run: &Run, stretch: Range<usize>) -> Self {
        let batches = run.batches.get(stretch.clone()).unwrap_or_default();
        let times = Vec::from_iter(batches.iter().map(|batch| millis(batch.duration)));
        let ends = run.batches.get(stretch.start - 1).zip(batches.last());
        Self {
            median_millis: percentile(&times, 50),
            mean_millis: ends
                .map(|(before, last)| millis(last.reported - before.reported) / times.len() as f64),
        }
    }
}
