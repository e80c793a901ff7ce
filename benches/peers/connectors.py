#!/usr/bin/env python3
"""Time Kafka to Delta and Delta to Delta on Tailrace and on Spark, and print a line of JSON for each.

The ratio is Spark's time over Tailrace's, of the medians. docs/benchmarks.md has the method.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.sql import DataFrame, SparkSession

# Spark and the broker are set up as for the tests against them.
sys.path.append(str(Path(__file__).resolve().parents[2] / "tests" / "interop"))
from arguments import common_parser
from broker import create_topic, run_broker
from spark_query import TUNING
from spark_session import start_spark

BATCHES = 20
PARTITIONS = 4
COLUMNS = "id BIGINT, ts TIMESTAMP, device STRING, kind STRING, v BIGINT"
EVENT = [
    "id",
    "timestamp_millis(1700000000000 + id) AS ts",
    "concat('dev-', pmod(xxhash64(id, 'd'), 100000)) AS device",
    "element_at(array('view', 'click', 'buy', 'ping'), int(pmod(xxhash64(id, 'k'), 4)) + 1) AS kind",
    "pmod(xxhash64(id, 'v'), 1000) AS v",
]


@dataclass(frozen=True)
class Stream:
    rows: int
    format: str
    options: dict[str, str]
    query: str  # over `{input}`

    def on_spark(self, spark: SparkSession, folder: Path) -> None:
        source = spark.readStream.format(self.format).options(**self.options).load()
        writer = self.over(source).writeStream.format("delta").trigger(availableNow=True)
        writer.start(str(folder / "output"), checkpointLocation=str(folder / "checkpoint")).awaitTermination()

    def on_tailrace(self, program: Path, threads: int, folder: Path) -> None:
        options = ", ".join(f"'{name}' '{value}'" for name, value in self.options.items())
        sql = f"CREATE TABLE t USING {self.format} OPTIONS ({options}); {self.query.format(input='STREAM t')}"
        stream = [
            "stream",
            "--trigger=available-now",
            "--checkpoint=checkpoint",
            "--format=delta",
            "--path=output",
        ]
        command: list[str | Path] = [program, *stream, f"--conf=tailrace.threads={threads}", "-e", sql]
        subprocess.run(command, cwd=folder, check=True)

    def over(self, source: DataFrame) -> DataFrame:
        source.createOrReplaceTempView("t")
        return source.sparkSession.sql(self.query.format(input="t"))


def checksum(rows: DataFrame) -> list[int]:
    return list(rows.selectExpr("count(*)", "sum(id)", "sum(pmod(xxhash64(*), 1000000))").collect()[0])


def kafka_to_delta(spark: SparkSession, servers: str, scale: float) -> Stream:
    rows, brokers = int(10_000_000 * scale), {"kafka.bootstrap.servers": servers}
    create_topic(spark, servers, "events", PARTITIONS)
    records = spark.range(rows).selectExpr(*EVENT)
    records = records.selectExpr("to_json(struct(*)) AS value", f"int(id % {PARTITIONS}) AS partition")
    batching = {"kafka.batch.size": "262144", "kafka.linger.ms": "50", "kafka.compression.type": "lz4"}
    records.write.format("kafka").options(**brokers, **batching, topic="events").save()
    options = {
        "subscribe": "events",
        "startingOffsets": "earliest",
        "maxOffsetsPerTrigger": str(rows // BATCHES),
    }
    parsed = f"SELECT from_json(CAST(value AS STRING), '{COLUMNS}') AS e FROM {{input}}"
    return Stream(rows, "kafka", brokers | options, f"SELECT e.* FROM ({parsed}) WHERE e.kind != 'ping'")


def delta_to_delta(spark: SparkSession, table: Path, scale: float) -> Stream:
    rows = int(20_000_000 * scale)
    spark.range(rows, numPartitions=2 * BATCHES).selectExpr(*EVENT).write.format("delta").save(str(table))
    query = "SELECT *, v * 2 AS twice FROM {input} WHERE kind != 'ping'"
    return Stream(rows, "delta", {"path": str(table), "maxFilesPerTrigger": "2"}, query)


def compare(name: str, stream: Stream, spark: SparkSession, args: argparse.Namespace) -> None:
    expected = checksum(stream.over(spark.read.format(stream.format).options(**stream.options).load()))

    def timed(engine: str) -> float:
        with TemporaryDirectory(dir=args.data) as scratch:
            began, folder = time.perf_counter(), Path(scratch).resolve()
            if engine == "spark":
                stream.on_spark(spark, folder)
            else:
                stream.on_tailrace(args.tailrace.resolve(), args.threads, folder)
            seconds = time.perf_counter() - began
            if (found := checksum(spark.read.format("delta").load(str(folder / "output")))) != expected:
                raise SystemExit(f"{engine} wrote {found}, where {expected} is right")
            return seconds

    timed("spark")
    runs: dict[str, list[float]] = {"tailrace": [], "spark": []}
    for _ in range(args.repeats):
        for engine, seconds in runs.items():
            seconds.append(timed(engine))
    medians = {engine: statistics.median_low(seconds) for engine, seconds in runs.items()}
    ratio = medians["spark"] / medians["tailrace"]
    print(
        json.dumps({"name": name, "rows": stream.rows, "ratio": ratio, **medians, "runs": runs}), flush=True
    )


def main() -> None:
    parser = common_parser(__doc__)
    parser.add_argument(
        "--threads", default=os.cpu_count(), type=int, help="of each engine; default: the cores"
    )
    args = parser.parse_args()
    args.data.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=args.data.resolve()) as scratch:
        spark = start_spark(scratch, args.threads, TUNING)
        compare("delta_to_delta", delta_to_delta(spark, Path(scratch, "input"), args.scale), spark, args)
        with run_broker(Path(scratch, "broker")) as servers:
            compare("kafka_to_delta", kafka_to_delta(spark, servers, args.scale), spark, args)


if __name__ == "__main__":
    main()
