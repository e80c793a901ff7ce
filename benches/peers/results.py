"""What the engines have in common: the description of a run, its figures, and the check of its output."""

import statistics
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb

Figures = dict[str, float]


@dataclass(frozen=True)
class Table:
    name: str
    schema: str  # Spark's DDL
    format: str
    path: str

    def files(self) -> list[Path]:
        """In the order in which a stream reads them."""
        return sorted(Path(self.path).glob(f"*.{self.format}"))


@dataclass(frozen=True)
class Checksum:
    rows: int
    sums: dict[str, int]

    def measure(self, relation: duckdb.DuckDBPyRelation) -> "Checksum":
        """The same sums of other rows."""
        # Tailrace's sums wrap around as 64-bit integers.
        rows, *sums = relation.aggregate(
            ", ".join(["count(*)", *(f'coalesce(sum("{column}"), 0)' for column in self.sums)])
        ).fetchall()[0]
        wrapped = ((int(total) + 2**63) % 2**64 - 2**63 for total in sums)
        return Checksum(rows, dict(zip(self.sums, wrapped, strict=True)))

    def check(self, engine: str, output: Path) -> None:
        """Ends the program unless the Parquet files at or below `output` have this checksum."""
        files = [output] if output.is_file() else [path for path in output.rglob("part-*") if path.is_file()]
        found = Checksum(0, dict.fromkeys(self.sums, 0))
        if files:
            found = self.measure(duckdb.read_parquet([str(file) for file in files]))
        if found != self:
            raise SystemExit(f"{engine} wrote {found}, where {self} is right")


@dataclass(frozen=True)
class Setup:
    """A benchmark as `tailrace bench` ran it."""

    name: str
    threads: int
    tables: list[Table]
    query: str
    output: Checksum  # what a stream writes, which leaves out the windows that are still open
    twin: Checksum  # the whole answer

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """A temporary folder on the same disk as the input."""
        with TemporaryDirectory(dir=Path(self.tables[0].path).parent, prefix="peer-") as folder:
            yield Path(folder)


def medians(runs: list[Figures]) -> Figures:
    """A run may lack a figure: a process that ends at once has no peak of memory."""
    return {name: statistics.median_low(run[name] for run in runs if name in run) for name in runs[0]}
