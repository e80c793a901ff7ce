#!/usr/bin/env python3
"""Have Spark read each kind of Delta table that Tailrace writes, and have the two exchange Kafka records."""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from broker import create_topic, run_broker
from pyspark.sql import DataFrame, SparkSession
from spark_session import start_spark

FILES, ROWS_PER_FILE = 105, 3
EVENTS = "CREATE TEMP VIEW events (id BIGINT) USING json OPTIONS (maxFilesPerTrigger '{}') LOCATION 'events'"
ALL_TYPES = """
    id, tinyint(id % 100) AS tiny, id % 2 = 0 AS flag, float(id / 4) AS quarter,
    IF(id = 3, double('NaN'), id / 8) AS eighth, cast(id / 4 AS DECIMAL(30, 2)) AS amount,
    IF(id % 5 = 0, NULL, concat('é ', id)) AS text, binary(string(id)) AS bytes,
    date_add(DATE'1500-01-01', int(id) * 1000) AS day, timestamp_micros(id * 1000001) AS at,
    cast(timestamp_micros(id * 1000001) AS TIMESTAMP_NTZ) AS local,
    named_struct('ids', array(id, NULL), 'inner', named_struct('n', id)) AS nested
"""
# Stored as the steps between values. Those of `wild` overflow, after the rows that decide.
STEPS = """
    id, timestamp_millis(IF(id % 40 = 7, NULL, -id)) AS at, cast(timestamp_millis(id) AS TIMESTAMP_NTZ) AS local,
    IF(id < 15000, id, IF(id % 2 = 0, 9223372036854775807 - id, id - 9223372036854775807)) AS wild
"""
PARTS = "id, IF(id % 3 = 0, NULL, concat('a b:%/', id % 3)) AS part, timestamp_seconds(id % 2) AS at"
COUNTS = "SELECT id % 4 AS id, count(*) AS n FROM STREAM events GROUP BY id % 4"
RETENTION_CHECK = "spark.databricks.delta.retentionDurationCheck.enabled"
COPY = "SELECT id FROM STREAM events"
# Each column's statistics must let Spark find these rows.
FILTERS = ["id = 7", "eighth > 1000", "at >= timestamp_micros(314000314)", "text = 'é 7'", "text IS NULL"]


@dataclass(frozen=True)
class Kind:
    query: str
    arguments: str = ""
    files_per_batch: int = 35
    created_as: str = ""  # What follows the name, if Spark creates the table.
    expected: str = ""  # If it is not the query's own result.


KINDS = {
    "types": Kind(f"SELECT {ALL_TYPES} FROM STREAM events"),
    "packed": Kind(
        f"SELECT {STEPS} FROM (SELECT explode(sequence(id * 100, id * 100 + 99)) AS id FROM STREAM events)",
        files_per_batch=FILES,
    ),
    "maps": Kind("SELECT id, map('k', array(id)) AS m FROM STREAM events", "--option compression=zstd"),
    "partitioned": Kind(f"SELECT {PARTS} FROM STREAM events", "--partition-by part,at"),
    "complete": Kind(COUNTS, "--output-mode complete"),
    "upserted": Kind(COUNTS, "--output-mode update --option upsert=true"),
    "compacted_and_checkpointed": Kind(COPY, "--option autoCompact=true", files_per_batch=1),
    "merged": Kind(
        "SELECT id, id + 1 AS next FROM STREAM events",
        "--option mergeSchema=true",
        created_as="(id BIGINT) USING delta",
    ),
    "constrained": Kind(
        COPY,
        created_as="""(id BIGINT NOT NULL) USING delta
            TBLPROPERTIES (delta.enableChangeDataFeed = true, delta.enableDeletionVectors = true)""",
    ),
    "with_rejects": Kind(
        "SELECT id FROM (SELECT id, timestamp_seconds(1000 - id) AS at FROM STREAM events)"
        " WATERMARK at DELAY OF INTERVAL 1 SECOND GROUP BY id, window(at, '1 second')",
        "--rejects rejects --final-flush",
        expected="SELECT id FROM events WHERE id < 210",
    ),
}


# Each engine runs these on a table of its own.
STATEMENTS = [
    "ALTER TABLE {t} SET TBLPROPERTIES (delta.enableChangeDataFeed = true)",
    "ALTER TABLE {t} ADD CONSTRAINT small CHECK (id < 1000)",
    "INSERT INTO {t} SELECT id, IF(id % 3 = 0, NULL, concat('a b:%', id % 3)), 0 FROM range(30)",
    "INSERT INTO {t} (id, n) VALUES (30, 1)",
    "UPDATE {t} SET part = 'moved', n = n + id WHERE id % 5 = 0",
    "DELETE FROM {t} WHERE id % 7 = 0",
    """MERGE INTO {t} t USING (SELECT id, 'new' AS part, 9 AS n FROM range(25, 40)) s ON t.id = s.id
       WHEN MATCHED AND t.n > 0 THEN DELETE WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *
       WHEN NOT MATCHED BY SOURCE AND id < 3 THEN UPDATE SET n = -1""",
]


def check(what: str, found: DataFrame, expected: DataFrame) -> None:
    rows = [sorted(frame.toJSON().collect()) for frame in (found, expected)]
    if rows[0] != rows[1] or found.dtypes != expected.dtypes or not rows[0]:
        raise SystemExit(f"{what}: found {found.dtypes} {rows[0][:5]}, not {expected.dtypes} {rows[1][:5]}")
    print(f"ok: {what}, {len(rows[0])} rows")


def stream(tailrace: Path, name: str, sql: str, arguments: str) -> None:
    common = f"stream --trigger available-now --checkpoint checkpoints/{name} {arguments}".split()
    subprocess.run([tailrace, *common, "-e", sql], check=True)


def exchange_tables(spark: SparkSession, tailrace: Path) -> None:
    for name, kind in KINDS.items():
        table = Path(name).resolve()
        if kind.created_as:
            spark.sql(f"CREATE TABLE delta.`{table}` {kind.created_as}")
        sql = f"{EVENTS.format(kind.files_per_batch)}; {kind.query}"
        stream(tailrace, name, sql, f"--format delta --path {name} {kind.arguments}")
        found = spark.read.format("delta").load(str(table))
        expected = spark.sql(kind.expected or kind.query.replace("STREAM ", ""))
        check(name, found, expected)
        for condition in FILTERS if name == "types" else []:
            check(f"{name} where {condition}", found.where(condition), expected.where(condition))
        # Spark must also find our files under its own spelling of their paths.
        spark.sql(f"DELETE FROM delta.`{table}` WHERE id = 1")
        check(
            f"{name} after a delete", spark.read.format("delta").load(str(table)), expected.where("id != 1")
        )
    rejects = spark.read.format("delta").load(str(Path("rejects").resolve()))
    check("rejects", rejects.selectExpr("count(*) AS n"), spark.sql("SELECT 105L AS n"))


def compare_statements(spark: SparkSession, tailrace: Path) -> None:
    ours, sparks = (f"delta.`{Path(name).resolve()}`" for name in ["changed_by_us", "changed_by_spark"])

    def run(statement: str) -> None:
        subprocess.run([tailrace, "sql", "-e", statement], check=True, stdout=subprocess.DEVNULL)

    for table in ours, sparks:
        spark.sql(f"CREATE TABLE {table} (id BIGINT, part STRING, n INT) USING delta PARTITIONED BY (part)")
    for statement in STATEMENTS:
        run(statement.format(t=ours))
        spark.sql(statement.format(t=sparks))
    changes = "SELECT id, part, n, _change_type, _commit_version FROM table_changes('{}', 1)"
    check("changes by statements", spark.sql(changes.format(ours)), spark.sql(changes.format(sparks)))
    run(f"OPTIMIZE {ours}")
    check("statements", spark.table(ours), spark.table(sparks))
    run(f"RESTORE {ours} TO VERSION AS OF 5; SET {RETENTION_CHECK} = false; VACUUM {ours} RETAIN 0 HOURS")
    check("restored and vacuumed", spark.table(ours), spark.sql(f"SELECT * FROM {sparks} VERSION AS OF 5"))


def share_rules(spark: SparkSession, tailrace: Path) -> None:
    create = """CREATE TABLE orders (id BIGINT NOT NULL, code VARCHAR(2), total DECIMAL(10,2),
                    tax DECIMAL(10,2) GENERATED ALWAYS AS (total * 0.08), CONSTRAINT positive CHECK (total > 0))
                CLUSTER BY (id);
                INSERT INTO orders (id, total) VALUES (1, 19.99); DESCRIBE DETAIL orders"""

    def last_rows(statements: str) -> list[dict[str, str]]:
        lines = subprocess.check_output([tailrace, "sql", "--json", "-e", statements]).splitlines()
        return list(json.loads(lines[-1])["rows"])

    path = last_rows(create)[0]["location"]

    def append(row: str) -> None:
        spark.sql(f"SELECT {row}").write.format("delta").mode("append").save(path)

    append("2L AS id, 100.00::DECIMAL(10,2) AS total")
    broken = {
        "CAST(NULL AS BIGINT) AS id, 1.00::DECIMAL(10,2) AS total": "NOT NULL",
        "3L AS id, -1.00::DECIMAL(10,2) AS total": "positive",
        "3L AS id, 1.00::DECIMAL(10,2) AS total, 5.00::DECIMAL(10,2) AS tax": "Generated Column",
        "3L AS id, 1.00::DECIMAL(10,2) AS total, 'abc' AS code": "length",
    }
    for row, rule in broken.items():
        try:
            append(row)
        except Exception as error:
            if rule not in str(error):
                raise
            print(f"ok: Spark enforces {rule}")
        else:
            raise SystemExit(f"Spark wrote {row}")
    expected = spark.sql("SELECT * FROM VALUES ('1.60'), ('8.00') AS t(tax)")
    check("a managed table", spark.sql(f"SELECT string(tax) FROM delta.`{path}`"), expected)
    if (ours := last_rows("SELECT tax FROM orders ORDER BY id")) != [{"tax": "1.60"}, {"tax": "8.00"}]:
        raise SystemExit(f"after Spark's write we read {ours}")


def exchange_records(spark: SparkSession, tailrace: Path, servers: str) -> None:
    record = """string(id) AS key, to_avro(struct(id, 'x' AS tag)) AS value,
                IF(id % 2 = 0, NULL, array(named_struct('key', 'h', 'value', binary(string(id))))) AS headers"""
    for topic in ["of_spark", "of_tailrace"]:
        create_topic(spark, servers, topic, 3)
    brokers = {"kafka.bootstrap.servers": servers}
    spark.sql(f"SELECT {record} FROM events").write.format("kafka").options(
        **brokers, topic="of_spark"
    ).save()
    sink = f"--option kafka.bootstrap.servers={servers} --option topic=of_tailrace --option exactlyOnce=true"
    stream(
        tailrace,
        "to_kafka",
        f"{EVENTS.format(35)}; SELECT {record} FROM STREAM events",
        f"--format kafka {sink}",
    )

    def read(topic: str) -> DataFrame:
        options = {"subscribe": topic, "includeHeaders": "true", "kafka.isolation.level": "read_committed"}
        return spark.read.format("kafka").options(**brokers, **options).load()

    placed = ["key", "value", "partition", "headers"]
    check("records and their partitions", read("of_tailrace").select(placed), read("of_spark").select(placed))

    options = {"subscribe": "of_spark", "startingOffsets": "earliest", "maxOffsetsPerTrigger": "100"}
    named = ", ".join(f"`{name}` => '{value}'" for name, value in (brokers | options).items())
    sql = f"SELECT * FROM STREAM read_kafka({named}, includeHeaders => true)"
    stream(tailrace, "from_kafka", sql, "--format delta --path from_kafka")
    check(
        "the source's columns",
        spark.read.format("delta").load(str(Path("from_kafka").resolve())),
        read("of_spark"),
    )

    writer = spark.readStream.format("kafka").options(**brokers, **options).load().writeStream
    query = writer.format("noop").trigger(availableNow=True).start()
    query.awaitTermination()
    ends = [json.loads(batch.json)["sources"][0]["endOffset"] for batch in query.recentProgress]
    plans = sorted(Path("checkpoints/from_kafka/offsets").iterdir(), key=lambda plan: int(plan.name))
    ours = [json.loads(plan.read_text().splitlines()[1])["sources"][0]["offset"] for plan in plans]
    if ours != ends:
        raise SystemExit(f"batches end at {ours}, and Spark's at {ends}")
    print(f"ok: the ends of {len(ends)} batches")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tailrace", type=Path, help="the program")
    tailrace = parser.parse_args().tailrace.resolve()
    with TemporaryDirectory() as scratch:
        os.chdir(scratch)
        Path("events").mkdir()
        for file in range(FILES):
            ids = range(file * ROWS_PER_FILE, (file + 1) * ROWS_PER_FILE)
            Path(f"events/{file:03}.json").write_text("".join(f'{{"id": {number}}}\n' for number in ids))
        # A file that Spark did not write says nothing of its calendar.
        spark = start_spark(scratch, more={"spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED"})
        spark.read.schema("id BIGINT").json(f"{scratch}/events").createTempView("events")
        exchange_tables(spark, tailrace)
        compare_statements(spark, tailrace)
        share_rules(spark, tailrace)
        with run_broker(Path(scratch, "broker")) as servers:
            exchange_records(spark, tailrace, servers)


if __name__ == "__main__":
    main()
