"""The tests' Kafka broker, for a script that has Spark."""

import json
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark.sql import SparkSession

SERVICES = Path(__file__).resolve().parents[1] / "services" / "services.py"


@contextmanager
def run_broker(folder: Path) -> Iterator[str]:
    """Gives its address."""
    command: list[str | Path] = [sys.executable, SERVICES, "kafka", folder]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as script:
        assert script.stdout
        yield json.loads(script.stdout.readline())["servers"]


def create_topic(spark: SparkSession, servers: str, name: str, partitions: int) -> None:
    java = spark.sparkContext._jvm
    assert java
    admin = java.org.apache.kafka.clients.admin
    client = admin.Admin.create({"bootstrap.servers": servers})
    topic = admin.NewTopic(name, java.java.util.Optional.of(partitions), java.java.util.Optional.empty())
    client.createTopics([topic]).all().get()
    client.close()
