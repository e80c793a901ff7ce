#!/usr/bin/env python3
"""Have Spark write the same few rows as an Avro file with each of its codecs."""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from spark_session import start_spark

ROWS = """
    SELECT id, concat('row ', id) AS name, timestamp_seconds(id) AS at, cast(id / 4 AS DECIMAL(9, 2)) AS amount,
           IF(id = 1, NULL, named_struct('tags', array('x', NULL), 'counts', map('k', id))) AS more
    FROM range(3)
"""
CODECS = ["uncompressed", "deflate", "snappy", "zstandard", "bzip2", "xz"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as scratch:
        spark = start_spark(scratch)
        for codec in CODECS:
            spark.sql(ROWS).write.format("avro").option("compression", codec).save(f"{scratch}/{codec}")
            shutil.copy(next(Path(scratch, codec).glob("part-*")), folder / f"{codec}.avro")


if __name__ == "__main__":
    main()
