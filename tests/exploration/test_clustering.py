import re

import numpy as np
import pandas as pd
import pytest
from scipy.cluster import hierarchy
from sklearn import metrics
from sklearn.datasets import make_blobs

import voxlearn as vl
from voxlearn.exploration.clustering_methods import METHODS
from voxlearn.report.write import render


def patients(count=90):
    """Three groups, in columns of very different units."""
    points, group = make_blobs(count, centers=9 * np.eye(3), random_state=0)
    table = pd.DataFrame(points * [1000, 1, 0.01] + [5e4, 60, 0], columns=["volume", "age", "ratio"])
    return table.assign(patient=[f"P{i:03}" for i in range(count)], kind=np.array(["a", "b", "c"])[group])


def test_countries_fall_into_the_published_groups(command, data):
    path = data / "tables" / "countries" / "countries.csv"
    found = command("cluster", path, "--distances", "-o", "out.csv", "--json").json
    assert (found["clusters"], found["medoids"]) == (3, ["CUB", "USA", "ZAI"])
    assert found["cost"] == pytest.approx(30.08)
    groups = {" ".join(names) for _, names in pd.read_csv("out.csv").groupby("cluster")["country"]}
    assert groups == {"CHI CUB USS YUG", "BEL EGY FRA ISR USA", "BRA IND ZAI"}


@pytest.mark.parametrize("scale", ["none", "zscore", "minmax"])
def test_old_faithful_is_reported_in_minutes_whatever_the_scaling(command, data, scale):
    options = "--columns waiting --method gmm --covariance tied -o out.csv --json --scale".split()  # noqa: SIM905
    found = command("cluster", data / "tables" / "faithful" / "faithful.csv", *options, scale).json
    assert found["weights"] == pytest.approx([0.3608494, 0.6391506], abs=1e-6)
    assert np.ravel(found["centres"]) == pytest.approx([54.613626, 80.090304], abs=1e-5)
    assert np.sqrt(found["covariances"]).ravel() == pytest.approx([5.869091] * 2, abs=1e-5)
    assert found["log_likelihood"] == pytest.approx(-1034.001760, abs=1e-5)
    assert pd.read_csv("out.csv")["row"].tolist() == list(range(1, 273))


@pytest.mark.parametrize("method", METHODS)
def test_every_method_finds_the_groups_by_itself_and_places_new_rows(command, method):
    table = patients(150)
    table[:120].to_csv("old.csv", index=False)
    table[120:].iloc[:, ::-1].to_csv("new.csv", index=False)
    extra = ["--eps", 0.8] if method == "dbscan" else []
    options = ["--method", method, "--label", "kind", "--save", "m.vxl", "--report", "r.html", *extra]
    found = command("cluster", "old.csv", "-o", "out.csv", "--json", *options).json
    assert (found["clusters"], found["accuracy"], found["settings"]["scale"]) == (3, 1, "zscore")
    assert list(pd.read_csv("out.csv")) == ["patient", "cluster", *["role"] * (method == "dbscan")]
    assert command("predict", "m.vxl", "new.csv", "-o", "new_out.csv").status == 0
    class_of = {row["cluster"]: row["class"] for row in found["table"]}
    assert pd.read_csv("new_out.csv")["prediction"].map(class_of).tolist() == table["kind"][120:].tolist()


@pytest.mark.parametrize(
    "options", [{"scale": "softmax"}, {"embed": "pca"}, {"embed": "mds"}, {"scale": "robust"}]
)
@pytest.mark.parametrize("method", ["kmeans", "gmm"])
def test_centres_and_covariances_are_in_the_inputs_units(method, options):
    table = patients()
    found = vl.find_clusters(table, method=method, clusters=3, **options)
    groups = table[["volume", "age", "ratio"]].groupby(found.labels)
    np.testing.assert_allclose(found.centres, groups.mean(), rtol=1e-4)
    if method == "gmm":
        np.testing.assert_allclose(found.mixture.matrices.reshape(9, 3), groups.cov(ddof=0), rtol=1e-3)


def test_quality_equals_scikit_learns_and_noise_is_wrong():
    points, truth = make_blobs(200, cluster_std=1.5, random_state=2)
    found = vl.find_clusters(
        pd.DataFrame(points, columns=["x", "y"]).assign(truth=truth), label="truth", method="dbscan", eps=0.8
    )
    scores, kept = found.scores(), found.labels > 0
    assert 0 < scores["noise"] == np.count_nonzero(~kept) == np.count_nonzero(found.table["role"] == "noise")
    assert scores["accuracy"] <= kept.mean()
    assert scores["silhouette"] == pytest.approx(metrics.silhouette_score(points[kept], found.labels[kept]))
    assert scores["adjusted_rand"] == pytest.approx(metrics.adjusted_rand_score(truth, found.labels))
    assert scores["compactness"] + scores["separation"] == pytest.approx(
        points[kept].var(0).sum() * kept.sum()
    )


def test_a_cluster_is_not_named_for_a_class_that_it_lacks():
    table = pd.DataFrame({"x": [0] * 6 + [5] * 3 + [9] * 2, "truth": list("aaaabbccccc")})
    assert [row["class"] for row in vl.find_clusters(table, label="truth", clusters=3).rows()] == [
        "a",
        "c",
        None,
    ]


def test_long_numeric_classes_keep_their_own_names():
    table = pd.DataFrame({"x": [0, 0, 1, 9, 9, 8], "code": [1000001.0] * 3 + [1000002.0] * 3})
    assert vl.find_clusters(table, label="code", clusters=2).agreement.classes == ["1000001", "1000002"]


def test_a_tree_is_cut_by_height_as_scipy_cuts_it():
    points = np.random.default_rng(0).normal(size=(300, 2))
    found = vl.find_clusters(points, method="hierarchical", linkage="complete", height=2.5)
    expected = hierarchy.fcluster(hierarchy.linkage(points, "complete"), 2.5, "distance")
    assert metrics.adjusted_rand_score(expected, found.labels) == 1
    assert "top 60 branches" in render(found)


def test_covariances_are_compared(command):
    patients().to_csv("in.csv", index=False)
    options = ["--method", "gmm", "--clusters", 3, "--covariance", "full", "diag", "--probabilities"]
    full, diag = command("cluster", "in.csv", "-o", "out.csv", "--json", *options).json["mixtures"]
    assert (full["parameters"], diag["parameters"], diag["kept"], full["agreement"]) == (29, 20, True, 1)
    assert full["log_likelihood"] > diag["log_likelihood"]
    assert diag["bic"] == pytest.approx(20 * np.log(90) - 2 * diag["log_likelihood"])
    np.testing.assert_allclose(pd.read_csv("out.csv").filter(like="probability_").sum(axis=1), 1)


def test_without_an_elbow_it_says_so_and_gives_the_curve():
    found = vl.find_clusters(np.random.default_rng(0).normal(size=(200, 4)), max_clusters=8)
    assert "no distinct groups" in found.warnings[0]
    assert [row["clusters"] for row in found.summary()["curve"]] == list(range(1, 9))
    assert vl.find_clusters(np.ones((9, 3))).n_clusters == 1


def test_columns_may_be_the_observations(command):
    np.savetxt(
        "points.txt", make_blobs(80, centers=[(0, 0), (20, 0), (0, 20), (20, 20)], random_state=0)[0].T
    )
    assert command("cluster", "points.txt", "--transpose", "-o", "out.csv", "--json").json["clusters"] == 4
    assert "--transpose" in command("cluster", "points.txt", "-o", "out.csv").err


@pytest.mark.parametrize(
    ("columns", "scale"),
    [(["volume", "age"], "zscore"), (["x", "y"], "none"), (["pixel0", "pixel1"], "none"), ([0, 1], "none")],
)
def test_only_named_measurements_are_scaled(columns, scale):
    found = vl.find_clusters(patients()[["volume", "age"]].set_axis(columns, axis=1), clusters=2)
    assert found.settings["scale"] == scale
    assert ("z-scored" if scale == "zscore" else "not scaled") in found.notes[1]


@pytest.mark.parametrize("scale", ["auto", "none", "minmax", "softmax", "robust"])
def test_units_do_not_matter(scale):
    table = patients()[["volume", "age", "ratio"]].assign(flag=np.arange(90) // 80, fixed=0.1)
    first, *others = (
        vl.find_clusters(table * unit, clusters=4, scale=scale).labels for unit in (1, 1e-9, 1e9)
    )
    np.testing.assert_array_equal(others, [first, first])


def test_ids_text_and_outcomes_are_never_features():
    table = patients().assign(record_id=np.arange(90) * 7, Target=np.arange(90) % 2, grade=np.arange(90) % 3)
    assert vl.find_clusters(table, label="grade", clusters=3).summary()["columns"] == [
        "volume",
        "age",
        "ratio",
    ]


def test_missing_values_are_counted_and_every_row_is_kept():
    table = patients().assign(rare=[1.5] + [np.nan] * 89)
    table.loc[[3, 4], "age"] = table.loc[7, ["volume", "age", "ratio"]] = np.nan
    table.loc[9, "kind"] = None
    found = vl.find_clusters(table, clusters=3, label="kind", method="gmm")
    said = " ".join(found.warnings)
    assert re.search(r"left out: 'rare'\..*left out: 1\. 2 missing values in 2 of 89 rows .* age \(2\)", said)
    assert np.flatnonzero(found.labels == 0).tolist() == [7]
    assert found.agreement.confusion.counts.sum() == 88
    np.testing.assert_array_equal(found.model.predict(table)["prediction"], found.labels)


def test_an_anonymous_report_and_model_hold_no_names(command, tmp_path):
    points = make_blobs(12, random_state=0)[0]
    for prefix in ("Smith", "Jones"):
        names = [f"{prefix}{number}" for number in range(12)]
        pd.DataFrame(metrics.pairwise_distances(points), names, names).to_csv("in.csv")
        options = ["--method", "hierarchical", "--report", f"{prefix}.html", "--save", f"{prefix}.vxl"]
        assert (
            command("cluster", "in.csv", "--distances", "-o", "out.csv", "--anonymous", *options).status == 0
        )
    for ending in ("html", "vxl"):
        assert (tmp_path / f"Smith.{ending}").read_bytes() == (tmp_path / f"Jones.{ending}").read_bytes()
    placed = vl.load_model("Jones.vxl").predict("in.csv")["prediction"]
    assert placed.tolist() == pd.read_csv("out.csv")["cluster"].tolist()


def write_discs():
    """Six scans with masks, small and smooth or large and noisy by turns, as the rows of a case list."""
    rng, cases = np.random.default_rng(0), []
    for number, radius in enumerate([4, 12] * 3):
        disc = np.hypot(*np.mgrid[-16:16, -16:16]) < radius
        vl.write_image(vl.Image(rng.normal(100, radius, disc.shape), np.eye(4)), f"scan{number}.nii")
        vl.write_image(vl.Image(disc.astype(np.uint8), np.eye(4)), f"mask{number}.nii")
        cases.append({"image": f"scan{number}.nii", "mask": f"mask{number}.nii", "size": radius})
    return [case | {"modality": "MR"} for case in cases]


def test_a_case_list_is_measured_and_a_bad_case_is_named(command):
    cases = [*write_discs(), {"image": "gone.nii", "mask": "mask0.nii"}]
    pd.DataFrame(cases).to_csv("cases.csv", index=False)
    outcome = command("cluster", "cases.csv", "--clusters", 2, "-o", "out.csv", "--save", "m.vxl")
    assert (outcome.status, "gone.nii" in outcome.err) == (1, True)
    clusters = pd.read_csv("out.csv")["cluster"].tolist()
    assert clusters in ([1, 2] * 3, [2, 1] * 3)
    assert vl.load_model("m.vxl").predict("cases.csv")["prediction"].tolist() == clusters


@pytest.mark.parametrize("job", ["cluster", "embed"])
def test_workers_give_the_same_file(command, tmp_path, job):
    pytest.importorskip("distributed")
    pd.DataFrame(write_discs()).to_csv("cases.csv", index=False)
    assert command(job, "cases.csv", "-o", "here.csv").status == 0
    assert command(job, "cases.csv", "-o", "there.csv", "--workers", 1).status == 0
    assert (tmp_path / "here.csv").read_bytes() == (tmp_path / "there.csv").read_bytes()


def test_a_list_without_masks_is_measured_unless_it_has_numbers_of_its_own(command):
    cases = pd.DataFrame(write_discs()).drop(columns="mask")
    cases.to_csv("cases.csv", index=False)
    options = ["-o", "out.csv", "--json", "--clusters", 2]
    assert command("cluster", "cases.csv", *options).json["columns"] == ["size"]
    options += ["--label", "size", "--as-scanned", "--columns", "stat_var"]
    variances = np.sort(command("cluster", "cases.csv", *options).json["centres"], axis=None)
    assert variances == pytest.approx([4**2, 12**2], rel=0.1)


def test_supervoxels_are_clustered_by_their_means(command):
    stripes = np.tile(np.repeat([10.0, 20.0], 16), (96, 3))
    noisy = stripes + np.random.default_rng(0).normal(0, 0.5, stripes.shape)
    vl.write_image(vl.Image(noisy, np.eye(4)), "scan.nii")
    command("supervoxels", "scan.nii", "-o", "labels.nii", "--count", 36, "--table", "regions.csv")
    found = command("cluster", "regions.csv", "-o", "out.csv", "--clusters", 2, "--json").json
    assert found["columns"] == ["mean"]
    regions = pd.read_csv("out.csv").merge(pd.read_csv("regions.csv"), on="label")
    assert (regions["cluster"] == 1 + (regions["mean"] > 15)).all()
    assert command("embed", "regions.csv", "-o", "map.csv", "--json").json["columns"] == ["mean", "sd"]


def test_users_text_stays_text_in_the_report():
    table = patients(30).rename(columns={"age": "<b>$\\bad{$"}).replace({"a": "<script>_x"})
    page = render(vl.find_clusters(table, label="kind", clusters=3))
    assert "<b>$" not in page
    assert "&lt;script&gt;_x" in page


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--clusters 91", "90 rows, which cannot make 91 clusters"),
        ("--label knid", "Did you mean 'kind'"),
        ("--eps 1", "belongs to --method dbscan"),
        ("--method dbscan --clusters 2", "finds the number of clusters itself"),
        ("--method gmm --metric cosine", "needs measurements and Euclidean"),
        ("--method gmm --criterion elbow", "--criterion is bic"),
        ("--components 2", "--embed pca"),
        ("--embed pca --components 4", "3 columns cannot give 4"),
        ("--embed isomap --save m.vxl", "cannot be saved"),
        ("--range 0 5", "--scale minmax"),
        ("--exclude volume age ratio", "no column of measurements"),
        ("--metric precomputed", "give --distances"),
        ("--distances", "--distances out"),
    ],
)
def test_mistakes_are_named_and_write_nothing(command, tmp_path, options, message):
    patients().to_csv("in.csv", index=False)
    outcome = command("cluster", "in.csv", "-o", "out.csv", *options.split())
    assert outcome.status == 2
    assert message in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == ["in.csv"]


def test_ids_named_like_an_output_column_are_kept():
    table = patients().rename(columns={"patient": "cluster"}).drop(columns="kind")
    written = vl.find_clusters(table, clusters=3).table
    assert list(written) == ["input_cluster", "cluster"]
    assert written["input_cluster"].tolist() == table["cluster"].tolist()


@pytest.mark.parametrize(
    ("spelling", "name"),
    [("z-score", "zscore"), ("standard", "zscore"), ("Min-Max", "minmax"), ("unit range", "unit")],
)
def test_scalings_go_by_their_usual_spellings(spelling, name):
    assert vl.find_clusters(patients(), clusters=3, scale=spelling).settings["scale"] == name


@pytest.mark.parametrize("job", ["find_clusters", "embed_table"])
def test_a_value_too_large_to_square_is_refused(job):
    table = patients()
    table.loc[4, "age"] = -1.7e308
    with pytest.raises(vl.VoxlearnError, match=r"'age'.* too large"):
        getattr(vl, job)(table)


def test_columns_are_chosen_by_pattern_and_named_in_a_note():
    table = patients().rename(columns={"age": "mean[a]", "ratio": "mean[b]"})
    for choice in ({"columns": "mean[*"}, {"exclude": "vol*"}):
        result = vl.find_clusters(table, clusters=3, **choice)
        assert list(result.centres) == ["mean[a]", "mean[b]"]
        assert any(re.search(r"2 columns used: .*mean\[a\].*mean\[b\]", note) for note in result.notes)
    with pytest.raises(vl.VoxlearnError, match=r"no column 'std\*'"):
        vl.find_clusters(table, columns="std*")


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
def test_medoids_of_many_rows_find_their_count(metric):
    found = vl.find_clusters(patients(240), method="kmedoids", metric=metric, label="kind", max_clusters=8)
    assert (found.n_clusters, found.scores()["accuracy"]) == (3, 1)


def test_rows_of_one_direction_are_one_sample_under_the_cosine_metric():
    rows = np.tile(np.eye(2), (8, 1)) * np.arange(1, 17)[:, None]
    assert vl.find_clusters(rows, metric="cosine").labels.tolist() in ([1, 2] * 8, [2, 1] * 8)


@pytest.mark.parametrize("width", [3, 40])
def test_the_curve_equals_scikit_learns_scores_of_scipys_cuts(width):
    points = make_blobs(150, width, random_state=0)[0]
    merges = hierarchy.linkage(points, "ward")
    for row in vl.find_clusters(points, method="hierarchical", max_clusters=5).summary()["curve"][1:]:
        count = row["clusters"]
        labels = hierarchy.fcluster(merges, count, "maxclust")
        ratio = row["between"] / (count - 1) / (row["within"] / (150 - count))
        assert ratio == pytest.approx(metrics.calinski_harabasz_score(points, labels))
        assert row["silhouette"] == pytest.approx(metrics.silhouette_score(points, labels))


def test_gaps_are_filled_with_the_median_of_an_odd_or_even_count():
    rows = np.random.default_rng(0).normal(size=(9, 3))
    rows[2, 1] = rows[4:6, 2] = np.nan
    found = vl.find_clusters(rows, clusters=2)
    np.testing.assert_allclose(found.data.values, np.where(np.isnan(rows), np.nanmedian(rows, axis=0), rows))


@pytest.mark.parametrize("method", ["kmeans", "kmedoids", "hierarchical"])
@pytest.mark.parametrize(("noise", "shape"), [("normal", (100, 5)), ("uniform", (80, 2))])
def test_noise_is_one_cluster(method, noise, shape):
    rows = getattr(np.random.default_rng(3), noise)(size=shape)
    assert vl.find_clusters(rows, method=method).n_clusters == 1


def test_two_groups_without_an_elbow_are_still_found():
    from sklearn.datasets import load_iris

    assert vl.find_clusters(load_iris().data).n_clusters == 2


def test_distances_are_not_taken_for_measurements_unless_told():
    places = np.arange(6.0) ** 2
    matrix = np.abs(places - places[:, None])
    with pytest.raises(vl.InputError, match="`distances=True`"):
        vl.find_clusters(matrix, clusters=2)
    assert vl.find_clusters(matrix, clusters=2, columns="*").n_clusters == 2
