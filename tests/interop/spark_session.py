"""Spark with Delta, Kafka and Avro, on loopback."""

from pathlib import Path

import pyspark
from delta import configure_spark_with_delta_pip
from pyspark.sql import SparkSession

PACKAGES = [
    f"org.apache.spark:{name}_2.13:{pyspark.__version__}" for name in ["spark-avro", "spark-sql-kafka-0-10"]
]
Settings = dict[str, bool | float | int | str | None]


def start_spark(warehouse: str, threads: int = 1, more: Settings | None = None) -> SparkSession:
    settings: Settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.jars.ivySettings": str(Path(__file__).with_name("ivysettings.xml")),
        "spark.ui.enabled": False,
        "spark.ui.showConsoleProgress": False,
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": threads,
        "spark.sql.warehouse.dir": warehouse,
        "spark.databricks.delta.snapshotPartitions": threads,
        "spark.sql.extensions": "io.delta.sql.DeltaSparkSessionExtension",
        "spark.sql.catalog.spark_catalog": "org.apache.spark.sql.delta.catalog.DeltaCatalog",
    }
    builder = SparkSession.builder.master(f"local[{threads}]").config(map=settings | (more or {}))
    spark: SparkSession = configure_spark_with_delta_pip(builder, PACKAGES).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    return spark
