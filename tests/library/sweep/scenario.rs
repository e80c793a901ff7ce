//! A query with its input and its sink, and one such for each operator, output mode and exactly-once sink.

use serde::{Deserialize, Serialize};
use serde_json::json;
use tailrace::OutputMode::{self, Append, Complete, Update};
use tailrace::processor::{Context, Processor, TimeMode, Transform, ValueState};
use tailrace::testing::{Sweep, Trial};
use tailrace::{Result, StreamWriter};

use crate::library::support::Scratch;

/// The query reads the streams `a` and `b`, both `(ts, k, v)` with a watermark, or one of these views of `a`:
/// `firsts`, deduplicated within the watermark, and `totals`, from custom state. `names` is a static table.
#[derive(Clone, Debug)]
pub(super) struct Scenario {
    pub(super) query: String,
    pub(super) mode: OutputMode,
    pub(super) format: &'static str,
    pub(super) is_partitioned: bool,
    pub(super) has_rejects: bool,
    /// Whether the Delta table is there before, with a log checkpoint at every other version. It has `v INT`.
    pub(super) has_log_checkpoints: bool,
    pub(super) delay_seconds: usize,
    pub(super) settings: Vec<(&'static str, String)>,
    /// The files of `a` and of `b`, each a batch.
    pub(super) inputs: [Vec<Vec<Row>>; 2],
}

pub(super) const SNAPSHOT_INTERVAL: &str = "spark.sql.streaming.stateStore.minDeltasForSnapshot";

/// Its second, its key and its value.
pub(super) type Row = [usize; 3];

pub(super) fn join(kind: &str, left: &str, reach_seconds: usize) -> String {
    let right_value = if kind == "LEFT SEMI" { "0" } else { "coalesce(b.v, -1)" };
    format!(
        "SELECT l.ts, l.k, coalesce(l.v, -1) * 100 + {right_value} AS v FROM {left} l {kind} JOIN b \
         ON l.k = b.k AND b.ts BETWEEN l.ts AND l.ts + INTERVAL {reach_seconds} SECONDS"
    )
}

impl Scenario {
    /// Rows that repeat, match, come late and close windows in each batch.
    pub(super) fn new(query: &str, mode: OutputMode, format: &'static str) -> Self {
        let files = |files: [[usize; 5]; 3]| {
            files.map(|seconds| seconds.map(|second| [second, second % 3, second % 7]).to_vec()).to_vec()
        };
        let a = files([[1, 2, 2, 13, 17], [13, 14, 25, 11, 37], [3, 37, 38, 50, 90]]);
        let b = files([[4, 5, 9, 12, 16], [17, 20, 21, 28, 36], [2, 40, 41, 60, 91]]);
        Self {
            query: query.into(),
            mode,
            format,
            is_partitioned: false,
            has_rejects: false,
            has_log_checkpoints: false,
            delay_seconds: 2,
            settings: Vec::new(),
            inputs: [a, b],
        }
    }

    pub(super) fn all() -> Vec<Self> {
        let grouped = |by: &str| format!("SELECT {by}.start, {by}.end, k, count(*) AS n, sum(v) AS v FROM a");
        let windows = grouped("window") + " GROUP BY window(ts, '10 seconds'), k";
        let sliding = grouped("window") + " GROUP BY window(ts, '10 seconds', '5 seconds'), k";
        let sessions = grouped("session_window") + " GROUP BY session_window(ts, '13 seconds'), k";
        let chain = "SELECT window.start, sum(n) AS n FROM (SELECT window AS w, count(*) AS n FROM a \
            GROUP BY window(ts, '5 seconds'), k) GROUP BY window(w, '20 seconds')";
        let (keyed, global) =
            ("SELECT k, collect_list(v) AS v FROM a GROUP BY k", "SELECT avg(v) AS v FROM a");
        let appended = [
            windows.as_str(),
            &sliding,
            &sessions,
            chain,
            "SELECT ts, k, v, name FROM a JOIN names USING (k)",
            "SELECT DISTINCT * FROM a",
            "SELECT * FROM firsts",
            "SELECT * FROM a LIMIT 12",
            "SELECT * FROM totals",
            &join("INNER", "a", 5),
            &join("FULL", "a", 5),
        ];
        let with_files = appended.iter().zip(["parquet", "json", "csv"].into_iter().cycle());
        let mut all: Vec<_> = with_files
            .flat_map(|(query, files)| ["delta", files].map(|format| Self::new(query, Append, format)))
            .collect();
        all.extend([&windows, keyed, global].map(|query| Self::new(query, Update, "delta")));
        all.extend([&windows, &sessions, keyed].map(|query| Self::new(query, Complete, "delta")));
        all.extend([
            Self::new("SELECT to_json(struct(*)) FROM a", Append, "text"),
            Self { is_partitioned: true, ..Self::new(&windows, Append, "parquet") },
            Self { is_partitioned: true, ..Self::new(&windows, Update, "delta") },
            Self { has_log_checkpoints: true, ..Self::new("SELECT v FROM a", Append, "delta") },
            // The file sink compacts its log at the tenth batch.
            Self {
                inputs: [(0..11).map(|v| vec![[0, 0, v]]).collect(), Vec::new()],
                settings: vec![(SNAPSHOT_INTERVAL, "100".into())],
                ..Self::new("SELECT v FROM a", Append, "json")
            },
            Self { has_rejects: true, ..Self::new(&windows, Append, "delta") },
            Self {
                settings: vec![("tailrace.state.memory", "1k".into())],
                ..Self::new(&sessions, Append, "delta")
            },
        ]);
        all
    }

    /// Writes the input, and gives `work` a sweep of the query.
    pub(super) fn with_sweep<T>(&self, work: impl FnOnce(Sweep<'_>) -> T) -> T {
        let input = self.write_input();
        work(Sweep::new(|trial| self.writer(trial, &input)))
    }

    pub(super) fn write_input(&self) -> Scratch {
        let input = Scratch::new();
        for (name, files) in ["a", "b"].into_iter().zip(&self.inputs) {
            let spell = |[ts, k, v]: &Row| json!({"ts": ts, "k": k, "v": v});
            files.iter().for_each(|rows| input.land(name, &rows.iter().map(spell).collect::<Vec<_>>()));
        }
        input
    }

    pub(super) fn frame(&self, trial: &Trial, input: &Scratch) -> Result<tailrace::DataFrame> {
        let session = trial.session();
        self.settings.iter().try_for_each(|(name, value)| session.set(name, value))?;
        let stream = |name| {
            let reader = session.read_stream().format("json").option("maxFilesPerTrigger", 1);
            let rows = reader.schema("ts TIMESTAMP, k INT, v INT").load(input.path(name))?;
            rows.with_watermark("ts", &format!("{} seconds", self.delay_seconds))
        };
        let (a, reads) = (stream("a")?, |view| self.query.contains(view));
        a.create_or_replace_temp_view("a");
        if reads("JOIN b") {
            stream("b")?.create_or_replace_temp_view("b");
        }
        if reads("names") {
            session
                .sql("VALUES (0, 'zero'), (1, 'one') AS t (k, name)")?
                .create_or_replace_temp_view("names");
        }
        if reads("firsts") {
            a.drop_duplicates_within_watermark(["k"])?.create_or_replace_temp_view("firsts");
        }
        if reads("totals") {
            let totals = Transform::new(Totals, "k INT, v INT").time_mode(TimeMode::EventTime);
            a.group_by(["k"]).transform_with_state(totals)?.create_or_replace_temp_view("totals");
        }
        session.sql(&self.query)
    }

    fn writer(&self, trial: &Trial, input: &Scratch) -> Result<StreamWriter> {
        let mut writer = self.frame(trial, input)?.write_stream().output_mode(self.mode).format(self.format);
        if self.mode == Update {
            writer = writer.option("upsert", true);
        }
        if self.has_log_checkpoints && !trial.folder().join("out").exists() {
            make_table_with_log_checkpoints(&trial.folder().join("out/_delta_log"));
        }
        if self.format == "csv" {
            writer = writer.option("header", true);
        }
        if self.is_partitioned {
            writer = writer.partition_by(["k"]);
        }
        Ok(if self.has_rejects { writer.rejects_table("rejects") } else { writer })
    }
}

fn make_table_with_log_checkpoints(log: &std::path::Path) {
    let schema = json!({"type": "struct", "fields": [{"name": "v", "type": "integer", "nullable": true, "metadata": {}}]});
    let protocol = json!({"protocol": {"minReaderVersion": 1, "minWriterVersion": 2}});
    let table = json!({"metaData": {
        "id": "t", "format": {"provider": "parquet", "options": {}}, "schemaString": schema.to_string(),
        "partitionColumns": [], "configuration": {"delta.checkpointInterval": "2"},
    }});
    std::fs::create_dir_all(log).unwrap();
    std::fs::write(log.join(format!("{:020}.json", 0)), format!("{protocol}\n{table}")).unwrap();
}

const TOTAL: ValueState<i32> = ValueState::new("total");

#[derive(Deserialize)]
struct Event {
    ts: i64,
    v: i32,
}

#[derive(Serialize)]
struct Total {
    k: i32,
    v: i32,
}

/// Gives each key's total so far, ten seconds after each of its rows.
struct Totals;

impl Processor for Totals {
    type Key = i32;
    type Input = Event;
    type Output = Total;

    fn on_rows(&self, _: &i32, events: Vec<Event>, state: &mut Context<'_, Total>) -> Result<()> {
        let total = TOTAL.get(state)?.unwrap_or(0) + events.iter().map(|event| event.v).sum::<i32>();
        TOTAL.set(state, &total)?;
        events.iter().try_for_each(|event| state.set_timer(event.ts + 10_000_000))
    }

    fn on_timer(&self, &k: &i32, _: i64, state: &mut Context<'_, Total>) -> Result<()> {
        let v = TOTAL.get(state)?.unwrap_or(0);
        state.emit(Total { k, v });
        Ok(())
    }
}
