"""Reading, writing and joining tables.

Each file is made from seeded random numbers and read from the page cache. The peer is pandas, told the
dialect where the file needs it; voxlearn is told nothing. Answers agree if the names, types and values are
equal, floats to 1e-12. The refusal is timed in a new process, imports included, with its data segment capped
at 1 GB.

voxlearn parses with pandas too, and aims at no more than twice its time. The rest goes into checking the
encoding, the length of each row, the layout, ids and categories. Some of that takes a few milliseconds in any
file. Both share the parsing of a large file among threads. Columns of ids cost the most, because each
spelling is trimmed and checked.
"""

import gzip
import tempfile
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial.distance import pdist, squareform

import voxlearn as vl
from benchmarks.measure import Row, duration, race, run_python, timed
from voxlearn.io.spreadsheets.matrices import as_dissimilarities
from voxlearn.tables.joins import join_tables

_REFUSE = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
import voxlearn as vl
try:
    vl.read_table(sys.argv[1])
except vl.LimitError as error:
    print(error)
"""


@contextmanager
def scratch(name):
    with tempfile.TemporaryDirectory() as folder:
        yield Path(folder, name)


def features(rows, columns):
    """Ids, labels, ages and features."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("feature_")
    table.insert(0, "patient", [f"P{row:05}" for row in range(rows)])
    table.insert(1, "label", random.choice(["benign", "malignant"], rows))
    table.insert(2, "age", random.integers(20, 90, rows))
    return table


def feature_text(columns, megabytes, **dialect):
    """A CSV whose first rows repeat up to the size."""
    table = features(min(2000, megabytes * 50_000 // columns), columns)
    header, _, body = table.to_csv(index=False, **dialect).partition("\n")
    return f"{header}\n{body * round(megabytes * 1e6 / len(body))}"


def compared(work, ours, peer, found, expected):
    floats = expected.select_dtypes(float).columns
    agree = (
        found.dtypes.equals(expected.dtypes)
        and found.drop(columns=floats).equals(expected.drop(columns=floats))
        and np.allclose(found[floats], expected[floats], rtol=1e-12, atol=1e-15, equal_nan=True)
    )
    answers = f"{len(found):,} x {found.shape[1]:,} cells"
    return race(work, ours, "pandas", peer, target=0.5, agree=agree, answers=answers)


def reading(work, name, save, read):
    with scratch(name) as path:
        save(path)
        ours, peer = timed(lambda: vl.read_table(path)), timed(lambda: read(path))
    return compared(work, ours, peer, ours.answer, peer.answer)


def reading_csv(work, text, **dialect):
    return reading(
        work,
        "table.csv",
        lambda path: path.write_text(text),
        lambda path: pd.read_csv(path, **dialect),
    )


def case_large():
    yield reading_csv("clean CSV, 100 MB", feature_text(20, 100))
    yield reading_csv("the same with short numbers", feature_text(20, 100, float_format="%.3f"))
    yield reading_csv("clean CSV of 2,000 features, 100 MB", feature_text(2000, 100))
    dialect = {"sep": ";", "decimal": ","}
    yield reading_csv("semicolons and decimal commas, 100 MB", feature_text(20, 100, **dialect), **dialect)


def case_usual_sizes():
    yield reading_csv("CSV of 20 rows", features(20, 5).to_csv(index=False))
    yield reading_csv("CSV of 100 features, 1 MB", feature_text(100, 1))
    yield reading_csv("CSV of 100 features, 10 MB", feature_text(100, 10))
    yield reading_csv("CSV of 1,500 features, 3 MB", feature_text(1500, 3))
    counts = pd.DataFrame(np.random.default_rng(0).integers(0, 1000, (50_000, 50))).add_prefix("count_")
    yield reading_csv("CSV of whole numbers, 10 MB", counts.to_csv(index=False))


def case_formats():
    table = features(500, 100)
    formats = {
        ".csv.gz": (table.to_csv, pd.read_csv),
        ".xlsx": (table.to_excel, lambda path: pd.read_excel(path, engine="calamine")),
        ".parquet": (table.to_parquet, pd.read_parquet),
    }
    for ending, (save, read) in formats.items():
        yield reading(f"reading {ending}", f"table{ending}", partial(save, index=False), read)
    for ending, (save, read) in {".csv": formats[".csv.gz"], **formats}.items():
        with scratch(f"table{ending}") as path:
            peer = timed(partial(save, path, index=False), budget=0.5)
            ours = timed(partial(vl.write_table, table, path), budget=0.5)
            yield compared(f"writing {ending}", ours, peer, read(path), table)


def case_join():
    for rows in (200, 200_000):
        table = features(rows, 5)
        labels = table[["patient"]].assign(outcome=np.arange(rows) % 3).sample(frac=1, random_state=0)
        ours = timed(partial(join_tables, table, labels, "patient"))
        peer = timed(partial(table.merge, labels, how="left", on="patient", validate="many_to_one"))
        yield compared(f"joining {rows:,} rows", ours, peer, ours.answer, peer.answer)


def case_matrix():
    names = [f"p{row}" for row in range(1000)]
    distances = squareform(pdist(np.random.default_rng(0).normal(size=(1000, 3))))
    with scratch("matrix.csv") as path:
        vl.write_table(pd.DataFrame(distances, names, names), path)
        ours = timed(lambda: as_dissimilarities(path).values)
        peer = timed(lambda: pd.read_csv(path, index_col=0).to_numpy())
    yield compared("dissimilarity matrix", ours, peer, pd.DataFrame(ours.answer), pd.DataFrame(peer.answer))


def case_refusal():
    with scratch("huge.csv.gz") as path:
        path.write_bytes(gzip.compress(b"0,0\n" * 25_000_000) * 100)
        refusal = timed(lambda: run_python("-c", _REFUSE, path), warm=False)
    met = refusal.seconds < 2 and "limit" in refusal.answer
    yield Row("refusing a .csv.gz that unpacks to 10 GB", duration(refusal.seconds), "", "under 2 s", met)
