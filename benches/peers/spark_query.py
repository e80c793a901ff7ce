"""Spark's settings, and starting a query with them.

As a program that takes the JSON of a Job, it is the whole process of the start-up benchmark.
"""

import json
import sys
from dataclasses import dataclass
from functools import cache
from tempfile import TemporaryDirectory

from pyspark.sql import SparkSession
from pyspark.sql.streaming import StreamingQuery

STATE = "org.apache.spark.sql.execution.streaming.state."
STORES = {"rocksdb": STATE + "RocksDBStateStoreProvider", "heap": STATE + "HDFSBackedStateStoreProvider"}
FILE_MANAGER = "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
WAREHOUSE = TemporaryDirectory()
TUNING: dict[str, bool | float | int | str | None] = {
    "spark.driver.memory": "8g",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    # Otherwise a batch of more than 32 files starts a job to list them.
    "spark.sql.sources.parallelPartitionDiscovery.threshold": 1_000_000,
    # On a local disk the default one starts several processes for each file that it writes.
    "spark.sql.streaming.checkpointFileManagerClass": FILE_MANAGER,
    "spark.sql.streaming.numRecentProgressUpdates": 1_000_000,
    "spark.sql.streaming.stateStore.rocksdb.changelogCheckpointing.enabled": True,
    "spark.sql.streaming.stateStore.rocksdb.trackTotalNumberOfRows": False,
}


@cache
def session(threads: int) -> SparkSession:
    settings: dict[str, bool | float | int | str | None] = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": threads,
        "spark.sql.warehouse.dir": WAREHOUSE.name,
    }
    spark = SparkSession.builder.master(f"local[{threads}]").config(map=settings | TUNING).getOrCreate()
    spark.sparkContext.setLogLevel("ERROR")
    return spark


@dataclass(frozen=True)
class Job:
    threads: int
    declarations: list[str]
    query: str
    store: str
    folder: str  # gets `checkpoint` and `output`

    def start(self, available_now: bool = True) -> StreamingQuery:
        spark = session(self.threads)
        spark.conf.set("spark.sql.streaming.stateStore.providerClass", STORES[self.store])
        for statement in self.declarations:
            spark.sql(statement)
        writer = spark.sql(self.query).writeStream.option("checkpointLocation", f"{self.folder}/checkpoint")
        if available_now:
            writer = writer.trigger(availableNow=True)
        return writer.start(f"{self.folder}/output", format="parquet")


if __name__ == "__main__":
    Job(**json.loads(sys.argv[1])).start().awaitTermination()
