#!/usr/bin/env python3
"""Time the refresh of a materialized view, and a whole pipeline beside Spark's, and print a line of JSON for each.

docs/benchmarks.md has the method.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from arguments import common_parser
from spark_query import TUNING

FILES = 50
SALES = """SELECT id, int(pmod(xxhash64(id, 's'), 1000)) AS shop, pmod(xxhash64(id, 'a'), 10000) AS amount,
    date_add(DATE'2024-01-01', int(pmod(xxhash64(id, 'd'), 365))) AS day FROM range({start}, {end})"""
VIEW = """SELECT region, day, count(*) AS n, sum(amount) AS total, avg(amount) AS mean
    FROM sales JOIN shops USING (shop) GROUP BY region, day"""

EVENTS = """SELECT i AS id, make_timestamp(1700000000000000 + i * 100000)::TIMESTAMPTZ AS ts,
    'dev-' || hash(i, 'd') % 10000 AS device, ['view', 'click', 'buy', 'ping'][1 + (hash(i, 'k') % 4)::INT] AS kind,
    (hash(i, 'v') % 1000)::BIGINT AS v FROM range({start}, {end}) t(i)"""
LANDING = """CREATE TABLE landing (id BIGINT, ts TIMESTAMP, device STRING, kind STRING, v BIGINT)
    USING parquet LOCATION '{}'"""
MEDALLION = """
CREATE STREAMING TABLE bronze AS SELECT * FROM STREAM landing;
CREATE STREAMING TABLE silver AS
    SELECT id, to_date(ts) AS day, device, kind, v FROM STREAM bronze WHERE kind <> 'ping';
CREATE MATERIALIZED VIEW gold AS SELECT day, kind, count(*) AS n, sum(v) AS total FROM silver GROUP BY day, kind;
"""


class Tailrace:
    def __init__(self, program: Path, folder: Path) -> None:
        self.program, self.folder = program.resolve(), folder

    def run(self, *arguments: str) -> tuple[float, list[dict]]:
        """The seconds of the whole process, and its lines."""
        began = time.perf_counter()
        done = subprocess.run(
            [self.program, *arguments, "--json"], cwd=self.folder, capture_output=True, text=True, check=False
        )
        seconds = time.perf_counter() - began
        if done.returncode:
            raise SystemExit(done.stderr)
        return seconds, [json.loads(line) for line in done.stdout.splitlines()]

    def rows(self, sql: str) -> list[tuple]:
        return sorted(tuple(row.values()) for row in self.run("sql", "-e", sql)[1][-1]["rows"])


def report(name: str, runs: dict[str, list[float]], slow: str, fast: str) -> None:
    medians = {key: statistics.median_low(seconds) for key, seconds in runs.items()}
    print(
        json.dumps({"name": name, "ratio": medians[slow] / medians[fast], **medians, "runs": runs}),
        flush=True,
    )


def refresh(tailrace: Tailrace, args: argparse.Namespace) -> None:
    rows = int(50_000_000 * args.scale)
    few, each = rows // 1000, rows // FILES
    shops = "SELECT int(id) AS shop, concat('r', id % 20) AS region FROM range(1000)"
    loads = [f"INSERT INTO sales {SALES.format(start=at, end=at + each)}" for at in range(0, rows, each)]
    empty = f"CREATE TABLE shops AS {shops}; CREATE TABLE sales AS {SALES.format(start=0, end=0)}"
    tailrace.run("sql", "-e", ";".join([empty, *loads, f"CREATE MATERIALIZED VIEW v AS {VIEW}"]))
    changes = {
        "append": lambda at: f"INSERT INTO sales {SALES.format(start=rows + at, end=rows + at + few)}",
        "update_together": lambda at: (
            f"UPDATE sales SET amount = amount + 1 WHERE id >= {at} AND id < {at + few}"
        ),
        "update_scattered": lambda at: f"UPDATE sales SET amount = amount + 1 WHERE id % 1000 = {at // few}",
    }
    for name, change in changes.items():
        runs: dict[str, list[float]] = {"refresh": [], "recompute": []}
        for repeat in range(args.repeats):
            tailrace.run("sql", "-e", change(repeat * few))
            runs["refresh"].append(tailrace.run("sql", "-e", "REFRESH MATERIALIZED VIEW v")[0])
            runs["recompute"].append(tailrace.run("sql", "-e", f"CREATE OR REPLACE TABLE plain AS {VIEW}")[0])
            if tailrace.rows("TABLE v") != tailrace.rows("TABLE plain"):
                raise SystemExit(f"after {name}, the view differs from its query")
        report(f"refresh/{name}", runs, "recompute", "refresh")


def on_spark(folder: Path, landing: Path) -> tuple[float, list[tuple]]:
    """From the first event of the run to its last, so without the start of the JVM."""
    folder.mkdir()
    (folder / "medallion.sql").write_text(MEDALLION)
    spec = {
        "name": "p",
        "storage": (folder / "storage").as_uri(),
        "libraries": [{"glob": {"include": "medallion.sql"}}],
    }
    (folder / "spark-pipeline.yml").write_text(json.dumps(spec))
    tools = Path(sys.executable).parent
    own = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.sql.catalogImplementation": "hive",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": os.cpu_count(),
        "spark.ui.enabled": False,
    }
    settings = [word for key, value in (TUNING | own).items() for word in ("--conf", f"{key}={value}")]
    environment = os.environ | {"PATH": f"{tools}:{os.environ['PATH']}", "SPARK_LOCAL_IP": "127.0.0.1"}

    def run(*command: str) -> str:
        done = subprocess.run(
            command, cwd=folder, env=environment, capture_output=True, text=True, check=False
        )
        if done.returncode:
            raise SystemExit(done.stdout + done.stderr)
        return done.stdout

    run("spark-sql", *settings, "-e", LANDING.format(landing))
    lines = [
        line
        for line in run("spark-pipelines", *settings, "run").splitlines()
        if ": Flow " in line or ": Run " in line
    ]
    first, last = (datetime.fromisoformat(line[:19]) for line in (lines[0], lines[-1]))
    gold = duckdb.sql(f"SELECT day::VARCHAR, kind, n, total FROM '{folder}/spark-warehouse/gold/*.parquet'")
    return (last - first).total_seconds(), sorted(gold.fetchall())


def medallion(tailrace: Tailrace, args: argparse.Namespace) -> None:
    each, landing = int(20_000_000 * args.scale) // FILES, tailrace.folder / "landing"
    landing.mkdir()
    for file in range(FILES):
        events = EVENTS.format(start=file * each, end=(file + 1) * each)
        duckdb.sql(f"COPY ({events}) TO '{landing}/{file:03}.parquet'")
    (tailrace.folder / "medallion.sql").write_text(MEDALLION)
    runs: dict[str, list[float]] = {"tailrace": [], "spark": []}
    for _ in range(args.repeats):
        for old in ("warehouse", "spark"):
            shutil.rmtree(tailrace.folder / old, ignore_errors=True)
        seconds, expected = on_spark(tailrace.folder / "spark", landing)
        runs["spark"].append(seconds)
        tailrace.run("sql", "-e", LANDING.format(landing))
        runs["tailrace"].append(tailrace.run("pipeline", "run", "medallion.sql")[0])
        if tailrace.rows("TABLE gold") != expected:
            raise SystemExit("the two pipelines give different rows")
    report("medallion", runs, "spark", "tailrace")


def main() -> None:
    benchmarks = {"refresh": refresh, "medallion": medallion}
    parser = common_parser(__doc__)
    parser.add_argument("name", choices=benchmarks)
    args = parser.parse_args()
    args.data.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.data.resolve()) as scratch:
        benchmarks[args.name](Tailrace(args.tailrace, Path(scratch)), args)


if __name__ == "__main__":
    main()
