"""The flags that the comparisons of connectors and of pipelines share."""

import argparse
from pathlib import Path


def common_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--data", required=True, type=Path, metavar="DIR", help="a folder on the disk to measure")
    add(
        "--tailrace",
        default="target/release/tailrace",
        type=Path,
        metavar="PATH",
        help="default: %(default)s",
    )
    add("--repeats", default=3, type=int, help="default: %(default)s")
    add("--scale", default=1, type=float, help="a factor on the rows")
    return parser
