//! Expectations. A query works out a verdict for each, and a gate before the table acts on those.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::compute::{and, filter_record_batch, not, or};
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use parking_lot::Mutex;
use tailrace_engine::connector::{BatchId, Output, Rejects, Resume, Run, Sink, Staged};
use tailrace_engine::{DataFrame, Error, ErrorKind, Result};
use tailrace_sql::Column;
use tailrace_sql::display::shortened;
use tailrace_sql::functions::{col, expr, lit};
use tailrace_sql::json::rows_as_json;
use tailrace_sql::pipeline::{Expectation, OnViolation};

use crate::events::{Quality, Tally};
use crate::update::Stopper;

/// How much of a row an error shows.
const SHOWN_CHARACTERS: usize = 300;

/// Rows whose last columns say, for each expectation, whether it holds.
pub(crate) struct Judged {
    pub(crate) rows: DataFrame,
    pub(crate) expectations: Vec<Expectation>,
    /// How many of those are the user's own, and are counted.
    declared: usize,
}

impl Judged {
    pub(crate) fn of(rows: &DataFrame, expectations: &[Expectation]) -> Result<Self> {
        Self::selecting(rows, vec![col("*")], expectations, None)
    }

    /// These columns, and verdicts that may use others. A row for which `exempt` is true meets every expectation.
    pub(crate) fn selecting(
        rows: &DataFrame,
        mut columns: Vec<Column>,
        expectations: &[Expectation],
        exempt: Option<&Column>,
    ) -> Result<Self> {
        for (index, Expectation { name, condition, .. }) in expectations.iter().enumerate() {
            rows.filter(expr(condition))
                .map_err(|error| error.context(format_args!("expectation `{name}`")))?;
            let verdict = exempt.into_iter().fold(expr(condition), |holds, exempt| exempt.clone().or(holds));
            columns.push(verdict.eq_null_safe(lit(true)).alias(&format!("_verdict{index}")));
        }
        Ok(Self {
            rows: rows.select(columns)?,
            expectations: expectations.to_vec(),
            declared: expectations.len(),
        })
    }

    /// With a rule, which fails the update unless `holds` is true of each row that is not dropped.
    pub(crate) fn requiring(mut self, name: &str, condition: &str, holds: Column) -> Result<Self> {
        let dropping = self.expectations.iter().positions(|it| it.on_violation == OnViolation::DropRow);
        let verdict = dropping.fold(holds, |holds, index| expr(&format!("NOT _verdict{index}")).or(holds));
        let column = format!("_verdict{}", self.expectations.len());
        let (name, condition) = (name.to_owned(), condition.to_owned());
        self.expectations.push(Expectation { name, condition, on_violation: OnViolation::FailUpdate });
        Ok(Self { rows: self.rows.with_column(&column, verdict.eq_null_safe(lit(true)))?, ..self })
    }

    pub(crate) fn without_verdicts(&self) -> Result<DataFrame> {
        let width = self.rows.schema().fields().len() - self.expectations.len();
        let own = self.rows.clone().into_relation().select_at(&(0..width).collect_vec())?;
        Ok(self.rows.session().caller().frame(own))
    }

    pub(crate) fn gate(&self, dataset: &str, stopper: &Stopper) -> Result<Gate> {
        Ok(Gate(Arc::new(Rules {
            dataset: dataset.to_owned(),
            expectations: self.expectations.clone(),
            declared: self.declared,
            schema: self.without_verdicts()?.schema(),
            stopper: stopper.clone(),
            counts: Mutex::default(),
        })))
    }
}

/// Takes judged rows, and gives those that are to be written. Clones count together.
#[derive(Clone)]
pub(crate) struct Gate(Arc<Rules>);

struct Rules {
    dataset: String,
    expectations: Vec<Expectation>,
    declared: usize,
    schema: SchemaRef,
    stopper: Stopper,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    seen: u64,
    written: u64,
    /// By expectation.
    failed: Vec<u64>,
    has_refused: bool,
}

impl Gate {
    /// The columns of the rows that it gives.
    pub(crate) fn schema(&self) -> SchemaRef {
        Arc::clone(&self.0.schema)
    }

    pub(crate) fn guard(&self, output: &mut Output) {
        let gate = self.clone();
        output.change(move |rows, rejects| gate.pass(&rows, rejects));
    }

    pub(crate) fn before(&self, sink: Box<dyn Sink>) -> GatedSink {
        GatedSink { gate: self.clone(), sink }
    }

    /// Whether a row has failed the update.
    pub(crate) fn has_refused(&self) -> bool {
        self.0.counts.lock().has_refused
    }

    /// What it has counted since the last call.
    pub(crate) fn take_quality(&self) -> Quality {
        let Counts { seen, written, failed, .. } = std::mem::take(&mut *self.0.counts.lock());
        let tally = |(index, expectation): (usize, &Expectation)| {
            let failed = failed.get(index).copied().unwrap_or(0);
            Tally { name: expectation.name.clone(), passed: seen - failed, failed }
        };
        let expectations = self.0.expectations[..self.0.declared].iter().enumerate().map(tally).collect();
        Quality { rows_written: written, rows_dropped: seen - written, expectations }
    }

    /// The rows that were written when these passed earlier. It counts nothing.
    pub(crate) fn passed_earlier(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let (own, verdicts) = self.split(rows)?;
        self.kept(own, &verdicts, None)
    }

    fn pass(&self, rows: &RecordBatch, rejects: Option<&Rejects>) -> Result<RecordBatch> {
        self.0.stopper.check()?;
        let (own, verdicts) = self.split(rows)?;
        for (Expectation { name, condition, on_violation }, holds) in
            self.0.expectations.iter().zip(&verdicts)
        {
            if *on_violation == OnViolation::FailUpdate
                && holds.false_count() > 0
                && let Some(row) = holds.iter().position(|holds| holds != Some(true))
            {
                self.0.counts.lock().has_refused = true;
                let row =
                    shortened(&rows_as_json(&own.slice(row, 1))?.concat(), SHOWN_CHARACTERS).to_string();
                let message = format!(
                    "the expectation `{name}`, {condition}, does not hold for the row {row}; \
                     change the query or the expectation, and run the update again"
                );
                return Err(Error::new(ErrorKind::Data, message));
            }
        }
        let kept = self.kept(own, &verdicts, rejects)?;
        let counts = &mut *self.0.counts.lock();
        (counts.seen, counts.written) =
            (counts.seen + rows.num_rows() as u64, counts.written + kept.num_rows() as u64);
        counts.failed.resize(verdicts.len(), 0);
        counts
            .failed
            .iter_mut()
            .zip(verdicts)
            .for_each(|(failed, holds)| *failed += holds.false_count() as u64);
        Ok(kept)
    }

    fn split<'a>(&self, rows: &'a RecordBatch) -> Result<(RecordBatch, Vec<&'a BooleanArray>)> {
        let width = self.0.schema.fields().len();
        let verdicts = rows.columns()[width..].iter().map(|column| column.as_boolean()).collect();
        Ok((rows.project(&(0..width).collect_vec())?, verdicts))
    }

    /// A row is rejected once, under the first expectation that drops it.
    fn kept(
        &self,
        rows: RecordBatch,
        verdicts: &[&BooleanArray],
        rejects: Option<&Rejects>,
    ) -> Result<RecordBatch> {
        let mut stays: Option<BooleanArray> = None;
        for (expectation, &holds) in self.0.expectations.iter().zip(verdicts) {
            if expectation.on_violation != OnViolation::DropRow || holds.false_count() == 0 {
                continue;
            }
            if let Some(rejects) = rejects {
                let spared =
                    stays.as_ref().map_or_else(|| Ok(holds.clone()), |stays| or(holds, &not(stays)?))?;
                let detail = format!("`{}` of `{}`", expectation.name, self.0.dataset);
                rejects.all_but(&spared, &rows, "expectation", &detail)?;
            }
            stays = Some(stays.map_or_else(|| Ok(holds.clone()), |stays| and(&stays, holds))?);
        }
        Ok(stays.map_or_else(|| Ok(rows.clone()), |stays| filter_record_batch(&rows, &stays))?)
    }
}

pub(crate) struct GatedSink {
    gate: Gate,
    sink: Box<dyn Sink>,
}

impl Sink for GatedSink {
    fn description(&self) -> String {
        self.sink.description()
    }

    fn open(&mut self, run: &Run<'_>) -> Result<Resume> {
        self.sink.open(run)
    }

    fn stage(&mut self, batch: BatchId, output: &mut Output) -> Result<Staged> {
        self.gate.guard(output);
        self.sink.stage(batch, output)
    }

    fn publish(&mut self, batch: BatchId, staged: &Staged) -> Result<()> {
        self.sink.publish(batch, staged)
    }
}
