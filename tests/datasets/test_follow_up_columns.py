import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes

import voxlearn as vl
from voxlearn.datasets.follow_up_columns import find_survival, refuse_unnamed_follow_up
from voxlearn.datasets.quantity_outcome import Quantity


def followed(time="months", event="died", labels=(0, 1), seed=0):
    """Three noise features. About two thirds of the rows are censored."""
    random = np.random.default_rng(seed)
    times, ends = random.exponential(160, 200), random.uniform(30, 100, 200)
    columns = {time: np.minimum(times, ends).round(1), event: np.array(labels)[(times <= ends) * 1]}
    return pd.DataFrame(random.normal(size=(200, 3)), columns=["a", "b", "c"]).assign(**columns)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("time", "event", "labels"),
    [
        ("months", "died", (0, 1)),
        ("v4", "v5", (0, 1)),
        ("Nachbeobachtung", "verstorben", ("no", "yes")),
        ("fu", "censored", (1, 0)),
        ("v4", "v5", (False, True)),
    ],
)
def test_half_a_follow_up_is_no_target_under_any_names(time, event, labels, seed):
    for target in (time, event):
        with pytest.raises(vl.InputError, match=f"`target='{time}'` and `event='{event}'`"):
            vl.train(followed(time, event, labels, seed), target=target)


def test_evaluate_stops_at_a_censored_time_too():
    with pytest.raises(vl.InputError, match="event='died'"):
        vl.evaluate(followed(), target="months", prediction="a")


@pytest.mark.parametrize(
    "options",
    [
        {"target": "died", "drop": "months"},
        {"target": "died", "allow": "months"},
        {"target": "months", "task": "regression"},
    ],
)
def test_the_ways_out_work(options):
    assert vl.train(followed(), model="lasso", folds=2, repeats=1, **options).metrics


def test_measurements_are_not_taken_for_a_follow_up():
    random = np.random.default_rng(0)
    ill = random.integers(2, size=300)
    made = {"volume": random.lognormal(2 + ill), "adc": random.normal(1200 - 400 * ill, 200), "target": ill}
    made |= {"age_years": random.normal(65 - 10 * ill, 10), "time_to_peak": random.normal(200 - 60 * ill, 30)}
    made |= {"marker": random.lognormal(2 - ill)}
    tables = [load(as_frame=True).frame for load in (load_breast_cancer, load_diabetes)]
    for table in [*tables, pd.DataFrame(made)]:
        for target in table:
            others = list(table.columns.drop(target))
            refuse_unnamed_follow_up(table, Quantity(target), others, others)


@pytest.mark.parametrize(
    "labels",
    [(0, 1), (False, True), ("No", "Yes"), ("alive", "Dead"), ("0:LIVING", "1:DECEASED"), (0.0, 1.0)],
)
def test_plain_codings_are_understood(labels):
    table = followed(labels=labels)
    y = find_survival(table, "months", "died", None, None).read(table)[1]
    assert (y["event"] == followed()["died"]).all()


@pytest.mark.parametrize(("name", "labels"), [("status", (1, 2)), ("status", (2, 1)), ("censored", (1, 0))])
def test_other_codings_are_asked_about(name, labels):
    table = followed(event=name, labels=labels)
    with pytest.raises(vl.InputError, match="`positive=`"):
        find_survival(table, "months", name, None, None)
    y = find_survival(table, "months", name, labels[1], None).read(table)[1]
    assert (y["event"] == followed()["died"]).all()


@pytest.mark.parametrize(("event", "labels"), [("outcome", ("NED", "DOD", "AWD")), ("status", (0, 1, 2))])
def test_a_status_may_have_more_than_two_values(event, labels):
    table = followed(event=event, labels=labels)
    table.loc[::7, event] = labels[2]
    for target in ("months", event):
        with pytest.raises(vl.InputError, match=f"`event='{event}'`"):
            vl.train(table, target=target)


@pytest.mark.parametrize(
    "later",
    [
        lambda table: np.where(table["died"], "tot", "lebt"),
        lambda table: table["a"].where(table["died"] == 1),
        lambda table: table["months"] > 24,
        lambda table: (table["age"] + table["months"] / 12).round(1),
    ],
    ids=["status", "known for the dead", "alive at two years", "age at last contact"],
)
def test_what_is_recorded_at_the_end_of_follow_up_is_no_feature(later):
    table = followed().assign(age=np.random.default_rng(1).uniform(40, 80, 200))
    with pytest.raises(vl.InputError, match=r"`drop=\['x'\]`"):
        vl.train(table.assign(x=later), target="months", event="died")


def test_the_median_follow_up_is_by_reverse_kaplan_meier():
    # Censoring at 5, 6, 7, 8 and 9 leaves 4/5, 3/5 and then 2/5. The plain median is 5.
    table = pd.DataFrame({"days": range(1, 10), "died": [1] * 4 + [0] * 5, "score": range(9, 0, -1)})
    table["days"] = pd.to_timedelta(table["days"], "D")
    cohort = vl.evaluate(table, target="days", event="died", score="score").cohort
    assert cohort[-1] == {"characteristic": "median follow-up (reverse Kaplan-Meier)", "all": "7"}
