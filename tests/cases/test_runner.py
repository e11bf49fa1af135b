import numpy as np
import pytest

from voxlearn import InputError
from voxlearn.cases.case_lists import Case
from voxlearn.cases.checkpoints import Checkpoint
from voxlearn.cases.runner import Runner, run_cases
from voxlearn.runtime.messages import gather_messages, note


def squares(case):
    number = int(case.images[0].read_text())
    note(f"Read {number}.")
    return np.arange(number, dtype=np.float32) ** 2


def cases_with(folder, **texts):
    folder.mkdir(exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
    return [Case(name, (folder / name,)) for name in texts]


def test_values_failures_and_messages_are_gathered_by_name(tmp_path):
    with gather_messages(private=True) as messages:
        results = run_cases(squares, cases_with(tmp_path, a="2", b="x", c="3"), "Squaring")
        results.announce(if_none="None.", if_failed="failed:")
    assert {name: value.tolist() for name, value in results.values.items()} == {"a": [0, 1], "c": [0, 1, 4]}
    assert messages.notes == ["a: Read 2. Likewise c."]
    assert messages.warnings == [f"b failed: {results.failures['b']}"]
    assert all(warning in messages.marked for warning in messages.warnings)


def test_a_run_in_which_no_case_finishes_is_an_error(tmp_path):
    results = run_cases(squares, cases_with(tmp_path, a="x"), "Squaring")
    with pytest.raises(InputError, match=r"None\.\na: ValueError"):
        results.announce(if_none="None.", if_failed="failed:")


def test_steps_resume_apart_even_where_their_cases_share_names(tmp_path):
    runner = Runner(checkpoint=Checkpoint.beside(tmp_path / "model.vxl"))
    lists = {"train": cases_with(tmp_path / "train", a="2"), "test": cases_with(tmp_path / "test", a="3")}
    for resumed in (0, 1):
        for step, length in (("train", 2), ("test", 3)):
            results = run_cases(squares, lists[step], "Squaring", runner.step(step), restore=np.asarray)
            assert (results.resumed, results.messages["a"].notes) == (resumed, [f"Read {length}."])
            np.testing.assert_array_equal(results.values["a"], np.float32([0, 1, 4])[:length], strict=True)
