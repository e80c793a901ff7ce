#!/usr/bin/env python3
"""Have delta-spark write small tables, stream them, and record what it read.

The folder gets a table for each of TABLES, and `streams.json` with the batches or the error of each of STREAMS.
"""

import argparse
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from pyspark.errors import StreamingQueryException
from pyspark.sql import DataFrame, SparkSession
from spark_session import start_spark

FEED = "'delta.enableChangeDataFeed' = 'true'"
VECTORS = "'delta.enableDeletionVectors' = 'true'"
NESTED = "id INT, who STRUCT<name: STRING, age: INT>, tags ARRAY<STRUCT<tag: STRING>>, day DATE, note STRING"
MAPPED = [
    "INSERT INTO t VALUES (1, struct('ann', 30), array(struct('x')), DATE'2024-05-01', 'a')",
    "INSERT INTO t VALUES (2, struct('bob', 40), array(), NULL, 'b')",
    "ALTER TABLE t RENAME COLUMN who.name TO `first name`",
    "ALTER TABLE t DROP COLUMN note",
    "ALTER TABLE t RENAME COLUMN day TO since",
    "ALTER TABLE t ADD COLUMN note STRING",
    "INSERT INTO t VALUES (3, NULL, array(struct('y'), NULL), DATE'2024-05-02', 'c')",
]

# The statement at index N makes version N.
TABLES = {
    "rewritten": [
        f"CREATE TABLE t (id INT, v STRING, part STRING) USING delta PARTITIONED BY (part) TBLPROPERTIES ({FEED})",
        "INSERT INTO t VALUES (1, 'a', 'x y:%'), (2, 'b', 'x y:%'), (3, 'c', NULL), (4, 'd', 'z')",
        "INSERT INTO t VALUES (5, 'e', 'x y:%')",
        "OPTIMIZE t",
        "DELETE FROM t WHERE part = 'z'",
        "INSERT INTO t VALUES (6, 'f', 'z')",
        "UPDATE t SET v = 'A' WHERE id = 1",
        """MERGE INTO t USING (SELECT * FROM VALUES (2, 'B', 'x y:%'), (7, 'g', 'z') AS s (id, v, part)) s
           ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *""",
        "INSERT INTO t VALUES (8, 'h', 'z')",
    ],
    "vectors": [
        f"CREATE TABLE t (id INT, at TIMESTAMP) USING delta TBLPROPERTIES ({FEED}, {VECTORS})",
        "INSERT INTO t SELECT id, timestamp_seconds(id) FROM range(8)",
        "DELETE FROM t WHERE id = 1",
        "DELETE FROM t WHERE id IN (0, 7)",
        "UPDATE t SET at = NULL WHERE id = 4",
        "RESTORE TABLE t TO VERSION AS OF 2",
        "DELETE FROM t WHERE id = 5",
    ],
    **{
        f"mapped_by_{mode}": [
            f"""CREATE TABLE t ({NESTED}) USING delta PARTITIONED BY (day)
                TBLPROPERTIES ('delta.columnMapping.mode' = '{mode}')""",
            *MAPPED,
        ]
        for mode in ["name", "id"]
    },
}

STREAMS: list[tuple[str, dict[str, str]]] = [
    *((table, {}) for table in TABLES),
    *((table, {"maxFilesPerTrigger": "2"}) for table in TABLES),
    ("rewritten", {"maxBytesPerTrigger": "1"}),
    *(
        (table, {"startingVersion": "0", "maxFilesPerTrigger": "2"} | dict.fromkeys(flags, "true"))
        for table in ["rewritten", "vectors"]
        for flags in [[], ["ignoreDeletes"], ["ignoreChanges"], ["skipChangeCommits"]]
    ),
    *(
        (table, {"readChangeFeed": "true"} | start)
        for table in ["rewritten", "vectors"]
        for start in [{}, {"startingVersion": "0"}, {"startingVersion": "3"}]
    ),
    ("rewritten", {"startingVersion": "8"}),
    ("rewritten", {"startingVersion": "latest"}),
    ("mapped_by_name", {"startingVersion": "1"}),
    ("mapped_by_name", {"startingVersion": "7"}),
    ("mapped_by_name", {"readChangeFeed": "true"}),
]


def stream(spark: SparkSession, table: Path, options: dict[str, str]) -> dict[str, object]:
    """The rows of each batch that has any. A commit's time is left out, since git does not keep a file's."""
    batches = []

    def keep(rows: DataFrame, _: int) -> None:
        lines = rows.drop("_commit_timestamp").toJSON().collect()
        batches.append([json.loads(line) for line in lines])

    with TemporaryDirectory() as checkpoint:
        writer = spark.readStream.format("delta").options(**options).load(str(table)).writeStream
        writer = writer.foreachBatch(keep).trigger(availableNow=True).option("checkpointLocation", checkpoint)
        try:
            writer.start().awaitTermination()
        except StreamingQueryException:
            return {"fails": True}
    return {"batches": list(filter(None, batches))}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="made anew")
    folder = parser.parse_args().folder.resolve()
    with TemporaryDirectory() as warehouse:
        spark = start_spark(warehouse)
        for name, statements in TABLES.items():
            for statement in statements:
                spark.sql(statement).collect()
            shutil.rmtree(folder / name, ignore_errors=True)
            shutil.copytree(Path(warehouse, "t"), folder / name, ignore=shutil.ignore_patterns("*.crc"))
            spark.sql("DROP TABLE t")
        cases = [{"table": name, "options": it} | stream(spark, folder / name, it) for name, it in STREAMS]
    (folder / "streams.json").write_text("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]\n")


if __name__ == "__main__":
    main()
