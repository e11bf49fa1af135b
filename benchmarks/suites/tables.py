"""Reading tables.

Each file is made from seeded random numbers and read from the page cache. The peer is `pandas.read_csv` with
its default parser, told the dialect where the file needs it; voxlearn is told nothing. Answers agree if the
names, types and values are equal, floats to 1e-12. On plain files voxlearn calls the same parser, and the
difference is its checks on ids, categories and short rows. The refusal is timed in a new process, imports
included, with its data segment capped at 1 GB.
"""

import gzip
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

import voxlearn as vl
from benchmarks.measure import Row, duration, race, run_python, timed

_REFUSE = """
import resource, sys
resource.setrlimit(resource.RLIMIT_DATA, (10**9, 10**9))
import voxlearn as vl
try:
    vl.read_table(sys.argv[1])
except vl.LimitError as error:
    print(error)
"""


def feature_text(columns, megabytes, **dialect):
    """A CSV of ids, labels, ages and features, whose 2,000 distinct rows repeat up to the size."""
    random = np.random.default_rng(0)
    rows = min(2000, megabytes * 50_000 // columns)
    table = pd.DataFrame(random.normal(size=(rows, columns))).add_prefix("feature_")
    table.insert(0, "patient", [f"P{row:05}" for row in range(rows)])
    table.insert(1, "label", random.choice(["benign", "malignant"], rows))
    table.insert(2, "age", random.integers(20, 90, rows))
    header, _, body = table.to_csv(index=False, **dialect).partition("\n")
    return f"{header}\n{body * round(megabytes * 1e6 / len(body))}"


def against_pandas(work, text, **dialect):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.csv")
        path.write_text(text)
        ours = timed(lambda: vl.read_table(path))
        peer = timed(lambda: pd.read_csv(path, **dialect), warm=False)
    found, expected = ours.answer, peer.answer
    floats = expected.select_dtypes(float).columns
    agree = (
        found.dtypes.equals(expected.dtypes)
        and found.drop(columns=floats).equals(expected.drop(columns=floats))
        and np.allclose(found[floats], expected[floats], rtol=1e-12, atol=1e-15, equal_nan=True)
    )
    answers = f"{len(found):,} x {found.shape[1]:,} cells"
    return race(work, ours, "pandas", peer, target=1, agree=agree, answers=answers)


def case_clean():
    yield against_pandas("clean CSV, 100 MB", feature_text(20, 100))
    yield against_pandas("the same with short numbers", feature_text(20, 100, float_format="%.3f"))


def case_wide():
    yield against_pandas("clean CSV of 2,000 features, 100 MB", feature_text(2000, 100))


def case_usual_sizes():
    yield against_pandas("clean CSV of 100 features, 1 MB", feature_text(100, 1))
    yield against_pandas("clean CSV of 1,500 features, 3 MB", feature_text(1500, 3))


def case_decimal_commas():
    dialect = {"sep": ";", "decimal": ","}
    yield against_pandas("semicolons and decimal commas, 100 MB", feature_text(20, 100, **dialect), **dialect)


def case_refusal():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "huge.csv.gz")
        path.write_bytes(gzip.compress(b"0,0\n" * 25_000_000) * 100)
        refusal = timed(lambda: run_python("-c", _REFUSE, path), warm=False)
    met = refusal.seconds < 2 and "limit" in refusal.answer
    yield Row("refusing a .csv.gz that unpacks to 10 GB", duration(refusal.seconds), "", "under 2 s", met)
