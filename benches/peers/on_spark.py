"""Spark's side. Each figure is that of the best of the given state stores."""

import json
import math
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime
from pathlib import Path

import duckdb
import spark_query
from results import Figures, Setup
from spark_query import Job

WARM_UP_SECONDS = 10
ROWS_PER_SECOND = 100_000
# By benchmark. Only the first repeat tries each store, since the slower takes most of the time.
BETTER_STORE: dict[str, str] = {}


def backlog(stores: list[str], setup: Setup) -> Figures:
    """From `start()` to the query's end, in a JVM that has already run it."""

    def once(store: str, scratch: Path) -> Figures:
        warm_up = job(setup, store, scratch / "warm-up").start()
        warm_up.awaitTermination(WARM_UP_SECONDS)
        warm_up.stop()
        timed = job(setup, store, scratch)
        for statement in timed.declarations:
            spark_query.session(setup.threads).sql(statement)
        began = time.perf_counter()
        replace(timed, declarations=[]).start().awaitTermination()
        return {"seconds": time.perf_counter() - began}

    return with_better_store(setup, "seconds", once, stores)


def startup(stores: list[str], setup: Setup) -> Figures:
    """A whole process that resumes a finished query."""

    def once(store: str, scratch: Path) -> Figures:
        finished = job(setup, store, scratch)
        finished.start().awaitTermination()
        began = time.perf_counter()
        command = [sys.executable, spark_query.__file__, json.dumps(asdict(finished))]
        done = subprocess.run(command, stdout=subprocess.DEVNULL, check=False)
        if done.returncode:
            raise SystemExit("Spark's restart failed")
        return {"seconds": time.perf_counter() - began}

    # With nothing to do, Spark opens no state store.
    return with_better_store(setup, "seconds", once, stores[-1:])


def latency(stores: list[str], setup: Setup) -> Figures:
    """From a file's landing to the end of its batch, in a JVM that has already run the query.

    Delta 4.4 does not support Spark 4.3, so Spark writes Parquet with its own file sink, which does less.
    """
    files = setup.tables[0].files()
    rows_per_file = duckdb.read_parquet(str(files[0])).shape[0]

    def once(store: str, scratch: Path) -> Figures:
        warm_up = files[: WARM_UP_SECONDS * ROWS_PER_SECOND // rows_per_file]
        feed(setup, store, scratch / "warm-up", warm_up, rows_per_file)
        waits = sorted(feed(setup, store, scratch, files, rows_per_file))
        percents = {"latencyP50Ms": 50, "latencyP99Ms": 99, "latencyMaxMs": 100}
        return {name: 1000 * waits[math.ceil(len(waits) * p / 100) - 1] for name, p in percents.items()}

    return with_better_store(setup, "latencyP99Ms", once, stores)


def feed(setup: Setup, store: str, folder: Path, files: list[Path], rows_per_file: int) -> list[float]:
    """Lands files as `tailrace bench latency` does, and gives the seconds that each but the first waited."""
    landing = folder / "landing"
    landing.mkdir(parents=True)
    os.link(files[0], landing / files[0].name)
    live = replace(setup, tables=[replace(setup.tables[0], path=str(landing))])
    query = job(live, store, folder, options="").start(available_now=False)
    query.processAllAvailable()
    due, arrivals = time.time(), []
    for file in files[1:]:
        due += rows_per_file / ROWS_PER_SECOND
        time.sleep(max(0, due - time.time()))
        arrivals.append(time.time())
        os.link(file, landing / file.name)
    query.processAllAvailable()
    query.stop()
    commits = []
    for batch in query.recentProgress:
        ended = datetime.fromisoformat(batch.timestamp).timestamp() + batch.batchDuration / 1000
        commits += [ended] * (batch.numInputRows // rows_per_file)
    return [commit - arrival for commit, arrival in zip(commits[1:], arrivals, strict=True)]


def job(setup: Setup, store: str, folder: Path, options: str = "OPTIONS (maxFilesPerTrigger '1')") -> Job:
    declarations = []
    for table in setup.tables:
        path = table.path.replace("\\", "\\\\").replace("'", "\\'")
        declarations += [
            f"DROP TABLE IF EXISTS {table.name}",
            f"CREATE TABLE {table.name} ({table.schema}) USING {table.format} {options} LOCATION '{path}'",
        ]
    return Job(setup.threads, declarations, setup.query, store, str(folder))


def with_better_store(
    setup: Setup, figure: str, once: Callable[[str, Path], Figures], stores: list[str]
) -> Figures:
    by_store = {}
    for store in [BETTER_STORE[setup.name]] if setup.name in BETTER_STORE else stores:
        with setup.scratch() as scratch:
            by_store[store] = once(store, scratch)
            setup.output.check("Spark", scratch / "output")
    BETTER_STORE[setup.name] = min(by_store, key=lambda store: by_store[store][figure])
    return by_store[BETTER_STORE[setup.name]]
