//! A Delta table to read: its options, its columns, and batch reads.

use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use itertools::Itertools;
use parking_lot::Mutex;
use tailrace_engine::connector::{Location, Source, Split, Table, TableRequest};
use tailrace_engine::datasets::{Snapshot, change_columns};
use tailrace_engine::{Error, Result};
use tailrace_sql::catalog::Structure;

use super::history::{changes_between, last_version, version_as_of};
use super::log::{Log, Stamp};
use super::replays::Replays;
use super::scan::Scanner;
use super::snapshot::DeltaSnapshot;
use super::source::{DeltaSource, Loaded, Start, StreamOptions};

pub(super) struct DeltaTable {
    log: Log,
    schema: SchemaRef,
    /// The version that gave the columns, unless the table was declared before it was first written.
    loaded: Option<Loaded>,
    stream_options: StreamOptions,
    /// The version that the options chose, or the last of a change feed.
    pinned: Option<u64>,
    /// The last version found, from which the next search goes on.
    latest: Mutex<Option<(u64, Stamp)>>,
}

impl DeltaTable {
    pub(super) fn new(request: &TableRequest<'_>, replays: &Arc<Replays>) -> Result<Self> {
        let path =
            request.path.ok_or_else(|| Error::invalid("the delta source needs a path; give the table's"))?;
        let log = Log::of(&request.session.locate(path)?)?.reusing(replays);
        let owner =
            if request.streaming { "a stream of a Delta table" } else { "a batch read of a Delta table" };
        let mut options = request.options.reader(owner);
        let of_batches = ["versionAsOf", "timestampAsOf", "endingVersion", "endingTimestamp"];
        options.refuse(if request.streaming { &of_batches } else { &[] })?;
        options.refuse(&["excludeRegex"])?;
        let zone = &request.session.time_zone();
        let stream_options = StreamOptions::new(&mut options, zone)?;
        let pinned = if stream_options.reads_changes {
            last_version(&log, &mut options, zone, ["endingVersion", "endingTimestamp"])?
        } else {
            version_as_of(&log, &mut options, zone)?
        };
        if !request.streaming && stream_options.reads_changes == (stream_options.start == Start::Snapshot) {
            return Err(Error::invalid(
                "a batch read of a change feed needs both 'readChangeFeed' and 'startingVersion' or 'startingTimestamp'",
            ));
        }
        options.finish()?;

        let loaded = log.latest_version()?.map(|_| Loaded::of(&log, &*log.snapshot(pinned)?)).transpose()?;
        let columns = request.schema.as_ref().or(loaded.as_ref().map(|loaded| &loaded.shape.schema));
        let mut fields = columns.ok_or_else(|| log.missing())?.fields().to_vec();
        if stream_options.reads_changes {
            let lacking =
                change_columns().into_iter().filter(|new| fields.iter().all(|it| it.name() != new.name()));
            fields.extend(lacking.map(Arc::new).collect_vec());
        }
        let schema = Arc::new(Schema::new(fields));
        if let Some(loaded) = &loaded {
            Scanner::new(&log, &loaded.shape, Arc::clone(&schema), stream_options.reads_changes)?;
        }
        Ok(Self { log, schema, loaded, stream_options, pinned, latest: Mutex::default() })
    }
}

impl Table for DeltaTable {
    fn description(&self) -> String {
        format!("DeltaSource[{}]", self.log.table)
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn structure(&self) -> Structure {
        self.loaded.as_ref().map_or_else(|| Structure::of(&self.schema), |loaded| loaded.shape.structure())
    }

    fn version(&self) -> Result<String> {
        if let Some(version) = self.pinned {
            return Ok(version.to_string());
        }
        let mut latest = self.latest.lock();
        let mut version = match *latest {
            Some((version, stamp @ Some(_))) if self.log.stamp(version)? == stamp => version,
            _ => self.log.latest_version()?.ok_or_else(|| self.log.missing())?,
        };
        while self.log.stamp(version + 1)?.is_some() {
            version += 1;
        }
        let stamp = self.log.stamp(version)?;
        *latest = Some((version, stamp));
        // The time tells a table from an earlier one at the same path.
        Ok(format!("{version}@{}", stamp.map_or(0, |(_, modified_micros)| modified_micros)))
    }

    fn stored_bytes(&self) -> Result<Option<u64>> {
        self.snapshot()?.map_or(Ok(None), |snapshot| snapshot.rows().stored_bytes())
    }

    fn snapshot(&self) -> Result<Option<Arc<dyn Snapshot>>> {
        if self.stream_options.reads_changes {
            return Ok(None);
        }
        Ok(Some(Arc::new(DeltaSnapshot::new(&self.log, self.pinned, self.schema())?)))
    }

    fn read(&self, columns: &[usize]) -> Result<Vec<Split>> {
        if let Some(snapshot) = self.snapshot()? {
            return snapshot.rows().read(columns);
        }
        let Loaded { shape, version } = Loaded::of(&self.log, &*self.log.snapshot(self.pinned)?)?;
        let scanner = Arc::new(Scanner::new(&self.log, &shape, self.schema.project(columns)?.into(), true)?);
        scanner.all_of(changes_between(&self.log, self.stream_options.start, version)?)
    }

    fn reads_below(&self, folder: &Location) -> bool {
        // Only the files in the log are read, so what lies in a folder of its own is safe.
        *folder == self.log.table
    }

    fn stream(&self) -> Result<Box<dyn Source>> {
        let (log, options) = (self.log.clone(), self.stream_options.clone());
        Ok(Box::new(DeltaSource::new(log, self.schema(), self.loaded.clone(), options)))
    }
}
