//! What every benchmark needs: input, repeated trials, the check of their output, and medians.

use std::path::PathBuf;

use serde_json::{Value, json};
use tailrace::{Error, ErrorKind, Result, Session};
use tempfile::TempDir;

use super::digest::Digest;
use super::figures::Figures;
use super::generate::Generator;
use super::print::Printer;
use super::trial::{Feed, Resources, Table, Trial};
use super::workload::Workload;
use super::{BenchArgs, Stop, cannot_write};

pub(super) struct Harness<'a> {
    args: &'a BenchArgs,
    printer: &'a Printer<'a>,
    stop: &'a Stop,
    data: PathBuf,
    _temporary_data: Option<TempDir>,
}

pub(super) struct Measurement {
    pub(super) figures: Figures,
    /// What another engine needs to run the same thing, and to check its own output.
    pub(super) setup: Value,
}

/// One thing to measure.
pub(super) struct Case<'a> {
    pub(super) workload: &'a Workload,
    pub(super) threads: usize,
    pub(super) feed: Feed,
    /// It must leave the query having read all of its input.
    pub(super) once: &'a dyn Fn(&Trial<'_>) -> Result<Figures>,
}

/// A case whose input and right answer are there, and what its trials have given so far.
struct Series<'a> {
    case: Case<'a>,
    tables: Vec<Table<'a>>,
    expected: Digest,
    figures: Vec<Figures>,
    output: Digest,
}

impl<'a> Series<'a> {
    fn new(case: Case<'a>, tables: Vec<Table<'a>>, expected: Digest) -> Self {
        Self { case, tables, expected, figures: Vec::new(), output: Digest::default() }
    }
}

impl<'a> Harness<'a> {
    pub(super) fn new(args: &'a BenchArgs, printer: &'a Printer<'a>, stop: &'a Stop) -> Result<Self> {
        let folder = args.data.clone().unwrap_or_else(|| ".".into());
        let folder = std::fs::create_dir_all(&folder)
            .and_then(|()| folder.canonicalize())
            .map_err(cannot_write(&folder))?;
        let temporary = args.data.is_none().then(|| TempDir::with_prefix_in("tailrace-bench-", &folder));
        let temporary = temporary.transpose().map_err(cannot_write(&folder))?;
        let data = temporary.as_ref().map_or(folder, |temporary| temporary.path().into());
        Ok(Self { args, printer, stop, data, _temporary_data: temporary })
    }

    /// The threads that the user asked for, or else the cores.
    pub(super) fn threads(&self) -> usize {
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        self.args.threads.map_or_else(cores, usize::from)
    }

    /// The case of one process, timed from its start to the end of its backlog.
    pub(super) fn backlog<'w>(&self, workload: &'w Workload) -> Case<'w> {
        Case { workload, threads: self.threads(), feed: Feed::Backlog, once: &whole_backlog }
    }

    /// Prints the medians of a case's figures.
    pub(super) fn measure(&self, name: &str, case: Case<'_>) -> Result<()> {
        let mut series = self.prepare(case)?;
        (0..self.args.repeats).try_for_each(|_| self.repeat(&mut series))?;
        self.printer.measurement(name, &self.medians(&series))
    }

    /// The same for two named cases. They take turns, so that a change in the machine's speed reaches both.
    ///
    /// Each of `ratios` is the name of a further figure, and the figure whose medians it compares: second over first.
    pub(super) fn compare(
        &self,
        cases: [(String, Case<'_>); 2],
        ratios: &[(&'static str, &str)],
    ) -> Result<()> {
        let [(first_name, first), (second_name, second)] = cases;
        let first = self.prepare(first)?;
        let second = if std::ptr::eq(first.case.workload, second.workload) {
            Series::new(second, first.tables.clone(), first.expected.clone())
        } else {
            self.prepare(second)?
        };
        let mut both = [first, second];
        (0..self.args.repeats)
            .try_for_each(|_| both.iter_mut().try_for_each(|series| self.repeat(series)))?;
        let [first, mut second] = both.each_ref().map(|series| self.medians(series));
        ratios.iter().for_each(|(name, figure)| second.figures.compare(name, figure, &first.figures));
        self.printer.measurement(&first_name, &first)?;
        self.printer.measurement(&second_name, &second)
    }

    fn prepare<'w>(&self, case: Case<'w>) -> Result<Series<'w>> {
        let tables = self.tables(case.workload)?;
        let expected = twin(case.workload, &tables)?;
        Ok(Series::new(case, tables, expected))
    }

    fn repeat(&self, series: &mut Series<'_>) -> Result<()> {
        let Case { workload, threads, feed, once } = series.case;
        let resources = Resources { threads, state_memory: self.args.state_memory };
        let trial = Trial::new(workload, &series.tables, feed, &self.data, resources, self.stop.clone())?;
        series.figures.push(once(&trial)?.with("checkpointBytes", trial.checkpoint_bytes()? as f64));
        series.output = check(&trial, workload, &series.expected)?;
        Ok(())
    }

    fn medians(&self, Series { case, tables, expected, figures, output }: &Series<'_>) -> Measurement {
        let setup = json!({
            "scale": self.args.scale.0,
            "seed": self.args.seed,
            "threads": case.threads,
            "stateMemory": self.args.state_memory,
            "repeats": self.args.repeats,
            "tables": Value::from_iter(tables.iter().map(Table::json)),
            "query": case.workload.query,
            "output": output.json(),
            "twin": expected.json(),
        });
        Measurement { figures: Figures::medians(figures), setup }
    }

    fn tables<'w>(&self, workload: &'w Workload) -> Result<Vec<Table<'w>>> {
        let generated = workload.inputs.iter().map(|input| {
            let generator = Generator { input, seed: self.args.seed, stop: self.stop };
            Ok(Table { input, folder: generator.folder_in(&self.data)? })
        });
        generated.collect()
    }
}

fn whole_backlog(trial: &Trial<'_>) -> Result<Figures> {
    // The process itself would count a row once for each time that the query names its table.
    Ok(Figures::for_rows(&trial.run()?, trial.streamed_rows()))
}

/// The right answer, from a batch query, which runs on none of the streaming operators.
fn twin(workload: &Workload, tables: &[Table<'_>]) -> Result<Digest> {
    let declarations: String = tables.iter().map(|table| table.declaration("")).collect();
    Digest::of(&Session::new()?.sql(&(declarations + &workload.twin))?)
}

/// Compares all that the query has to write with its twin's answer. Gives what it had written before it was flushed.
fn check(trial: &Trial<'_>, workload: &Workload, expected: &Digest) -> Result<Digest> {
    let written = trial.answer()?;
    let found =
        if workload.has_watermark() { trial.flush().and_then(|()| trial.answer())? } else { written.clone() };
    if found != *expected {
        let message = format!(
            "the stream's output differs from its batch twin's: it has {found}, and the twin has {expected}; \
             if the input in --data was changed, delete it, and otherwise please report this as a bug"
        );
        return Err(Error::new(ErrorKind::Internal, message));
    }
    Ok(written)
}
