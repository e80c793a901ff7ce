"""Pipelines that are declared in Python."""

import json
import os
import subprocess
import sys

import pytest
from common import Landing, rows

from jobs import Project


class Pipeline(Project):
    def __init__(self, folder):
        super().__init__(folder)
        self.landing = Landing(folder, "id INT, city STRING, op STRING, at INT")
        (folder / "sources").mkdir()

    def source(self, name, text):
        (self.folder / "sources" / name).write_text(text)

    def command(self, verb="run"):
        return self.tailrace("pipeline", verb, "sources", "--param=landing=landing")

    def update(self):
        ended = self.command()
        assert ended.returncode == 0, ended.stderr


@pytest.fixture
def project(tmp_path):
    return Pipeline(tmp_path)


DECORATED = """
from pyspark import pipelines as dp
from pyspark.sql import SparkSession, functions as F

spark = SparkSession.active()

@dp.materialized_view(comment="by city")
def cities():
    return spark.read.table("shouted").groupBy("city").count()

@dp.temporary_view
def shouted():
    return spark.read.table("events").withColumn("city", F.udf(lambda city: city.upper())("city"))

@dp.table
def raw():
    return spark.readStream.schema("id INT, city STRING").json(spark.conf.get("landing"))

dp.create_streaming_table("events")

@dp.append_flow(target="events")
def copy():
    return spark.readStream.table("raw")
"""


def test_python_and_sql_files_make_one_pipeline(project):
    project.source("a.py", DECORATED)
    project.source("b.sql", "CREATE MATERIALIZED VIEW total AS SELECT sum(count) AS n FROM cities")
    project.source(
        "c.py",
        "import dlt\n@dlt.table\ndef names(): return spark.range(1).selectExpr(repr(dlt.read('total').columns[0]))",
    )
    for number in (1, 2):
        project.landing.add([number, "oslo"])
        project.update()
        found = project.rows("SELECT * FROM cities, total, names AS names(name)")
        assert found == [("OSLO", number, number, "n")]


def test_pysparks_own_runner_declares_one_to_the_server(server, spark, project):
    project.source("a.py", DECORATED)
    project.landing.add([1, "oslo"])
    spec = {
        "name": "remote",
        "storage": (project.folder / "storage").as_uri(),
        "database": spark.catalog.currentDatabase(),
        "configuration": {"landing": str(project.landing.folder)},
        "libraries": [{"glob": {"include": "sources/**"}}],
    }
    (project.folder / "spark-pipeline.yml").write_text(json.dumps(spec))
    environment = os.environ | {"SPARK_REMOTE": server.remote}
    subprocess.run(
        [sys.executable, "-m", "pyspark.pipelines.cli", "run"],
        cwd=project.folder,
        env=environment,
        check=True,
    )
    assert rows(spark.table("cities")) == [("OSLO", 1)]


def test_dlt_has_expectations_flows_and_auto_cdc(project):
    project.source(
        "all.py",
        """
import dlt
from pyspark.sql import SparkSession
from pyspark.sql.functions import col

@dlt.view
def landed():
    return SparkSession.builder.getOrCreate().readStream.schema("id INT, city STRING, op STRING, at INT").json("landing")

@dlt.expect("has_city", "city IS NOT NULL")
@dlt.table(name="changes", table_properties={"quality": "bronze"})
@dlt.expect_or_drop("has_id", "id IS NOT NULL")
@dlt.expect_all_or_fail({"is_timed": "at > 0"})
def _():
    return dlt.read_stream("landed")

@dlt.append_flow(target="changes", once=True)
def backfill():
    return spark.createDataFrame([(9, "rome", "put", 1)], "id INT, city STRING, op STRING, at INT")

dlt.create_streaming_table("latest")
dlt.create_auto_cdc_flow(
    "latest", "changes", ["id"], col("at"), ignore_null_updates=True,
    apply_as_deletes=col("op") == "it's gone", except_column_list=["op", "at"],
)
dlt.create_streaming_table("history")
dlt.apply_changes(target="history", source="changes", keys=["id"], sequence_by="at", column_list=["id", "city"], stored_as_scd_type=2)
""",
    )
    project.landing.add(
        [1, None, "put", 3], [1, "oslo", "put", 2], [None, "lost", "put", 1], [2, "bern", "put", 1]
    )
    project.update()
    project.landing.add([2, "bern", "it's gone", 2])
    project.update()
    assert project.rows("TABLE latest") == [(1, "oslo"), (9, "rome")]
    assert project.rows("SELECT city, __START_AT, __END_AT FROM history WHERE id = 1") == [
        ("oslo", 2, 3),
        (None, 3, None),
    ]
    project.landing.add([3, "kyiv", "put", 0])
    assert "is_timed" in project.command().stderr
    assert project.rows("SELECT count(*) FROM changes") == [(5,)]


@pytest.mark.parametrize(
    "text, words",
    [
        ("import dlt\ndef (", ["bad.py", "line 2", "SyntaxError"]),
        ("import dlt\n@dlt.table\ndef t():\n    return {}['key']", ["bad.py", "line 4", "KeyError"]),
        ("import dlt\n@dlt.table\ndef t(): pass", ["`t`", "must return a DataFrame"]),
        ("import dlt\n@dlt.table(nothing=1)\ndef t(): return spark.range(1)", ["nothing"]),
        (
            "import dlt\n@dlt.table\ndef t(): return dlt.read('u')\n@dlt.table\ndef u(): return dlt.read('t')",
            ["cycle"],
        ),
        (
            "import dlt\n@dlt.table\ndef t(): return spark.range(dlt.read('good').count())",
            ["line 3", "`good` has no rows while its pipeline is planned"],
        ),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(project, text, words):
    project.source("bad.py", text)
    project.source("good.sql", "CREATE MATERIALIZED VIEW good AS SELECT 1 AS v")
    for verb in ("validate", "run"):
        ended = project.command(verb)
        assert ended.returncode != 0 and all(word in ended.stderr for word in words), ended.stderr
    assert project.rows("SHOW TABLES") == []
