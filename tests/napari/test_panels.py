import threading

import numpy as np
import pandas as pd
import pytest
from scipy import ndimage

import voxlearn as vl
from voxlearn.runtime.progress import track


def text(panel):
    return panel.output.toPlainText()


def saved(layer, folder):
    layer.save(str(folder / "layer.nii.gz"))
    return vl.read_image(folder / "layer.nii.gz").data


@pytest.fixture
def teaching(user, viewer, scan):
    """The Teach panel, after a stroke on each side of slice 4."""
    user.open(scan)
    viewer.dims.set_current_step(0, 4)
    panel = user.run("Teach", names="bright, dark")
    user.drag(panel.strokes, 1, (4, 4, 10), (4, 30, 10))
    user.wait()
    assert "teaching needs two" in text(panel)
    user.drag(panel.strokes, 2, (4, 4, 30), (4, 30, 30))
    user.wait()
    return panel


def test_the_prediction_follows_strokes_slices_and_undoing(user, viewer, teaching):
    prediction, uncertainty = viewer.layers["prediction"], viewer.layers["uncertainty"]
    assert (prediction.data[4, :, :17] == 1).all()
    assert (prediction.data[4, :, 23:] == 2).all()
    assert uncertainty.data[4, :, 18:22].mean() > uncertainty.data[4, :, 8:12].mean()
    assert not prediction.data[6].any()
    viewer.dims.set_current_step(0, 6)
    user.wait()
    assert prediction.data[[4, 6]].all()

    user.drag(teaching.strokes, 3, (6, 4, 19), (6, 30, 19))
    user.wait()
    assert 3 in prediction.data[6]
    assert not prediction.data[4].any()
    teaching.strokes.undo()
    user.wait()
    assert set(prediction.data[6].flat) == {1, 2}

    teaching.strokes.paint((6, 18, 19), 5)
    user.wait()
    assert 5 in teaching.result.model.labels

    viewer.dims.order = (2, 0, 1)
    user.wait()
    assert prediction.data[:, :, viewer.dims.current_step[2]].all()
    viewer.dims.order = (0, 1, 2)


def test_the_saved_model_gives_what_was_seen(user, viewer, teaching, scan, tmp_path):
    seen = [viewer.layers[name].data[4].copy() for name in ("prediction", "uncertainty")]
    user.save(teaching, "model", model := tmp_path / "model.vxl")
    teaching.volume_button.click()
    user.wait()
    assert np.array_equal(seen, [viewer.layers[name].data[4] for name in ("t1 labels", "t1 uncertainty")])
    expected = vl.segment(scan, model=model)
    assert expected.table["name"].tolist() == ["bright", "dark"]
    assert np.array_equal(saved(viewer.layers["t1 labels"], tmp_path), expected.labels.data)
    again = vl.teach(scan, saved(teaching.strokes, tmp_path)).model
    assert np.array_equal(vl.segment(scan, model=again).uncertainty.data, expected.uncertainty.data)
    user.run("Apply a model", model=model)
    assert np.array_equal(viewer.layers[-1].data, viewer.layers["t1 labels"].data)


def test_a_stroke_during_a_job_is_learnt_and_leaves_corrections_alone(user, viewer, teaching):
    teaching.volume_button.click()
    user.wait()
    viewer.layers["t1 labels"].data[0] = 7
    gate = threading.Event()
    teaching.start(gate.wait, lambda _: None)
    try:
        user.drag(teaching.strokes, 3, (4, 4, 19), (4, 30, 19))
    finally:
        gate.set()
    user.wait()
    assert viewer.layers["prediction"].visible
    assert 3 in viewer.layers["prediction"].data[4]
    assert (viewer.layers["t1 labels"].data[0] == 7).all()


@pytest.mark.parametrize("how", ["button", "layer", "panel"])
def test_teaching_stops_and_leaves_no_preview(user, viewer, teaching, how):
    teaching.volume_button.click()
    if how == "button":
        teaching.run_button.click()
    elif how == "layer":
        viewer.layers.remove("prediction")
    else:
        viewer.window.remove_dock_widget(teaching)
    user.wait()
    if how == "panel":
        user.panels.remove(teaching)
    assert [layer.name for layer in viewer.layers] == ["t1", "t1 strokes"]
    assert teaching.run_button.text() == "Start"


def test_a_colour_picture_that_napari_opened_is_taught_on_the_user_s_own_layer(user, viewer):
    pixels = np.random.default_rng(0).integers(0, 60, (40, 50, 4), np.uint8) | np.uint8([0, 0, 0, 255])
    pixels[20:, :, 1] += 150
    viewer.add_image(pixels, rgb=True, scale=(0.5, 0.5), translate=(7, 9))
    strokes = viewer.add_labels(np.zeros((40, 50), np.int32), scale=(0.5, 0.5), translate=(7, 9))
    user.run("Teach", strokes=strokes)
    for label, row in ((1, 8), (2, 32)):
        user.drag(strokes, label, (row, 8), (row, 40))
    user.wait()
    prediction = viewer.layers["prediction"]
    assert (prediction.data[[0, -1]].T == [1, 2]).all()
    assert np.array_equal(prediction.extent.world, strokes.extent.world)


def test_segment_refine_and_measure_give_what_the_functions_give(user, viewer, scan, tmp_path):
    user.open(scan)
    panel = user.run("Segment", method="kmeans", classes="2")
    labels = vl.segment(scan, method="kmeans", classes=2).labels
    assert np.array_equal(saved(viewer.layers["t1 labels"], tmp_path), labels.data)
    assert "volume_ml" in text(panel)

    viewer.layers["t1 labels"].data[0] = labels.data[:, -1] = 0
    panel = user.run("Refine", keep="2", largest="1")
    refined = vl.refine(labels, keep=2, largest=1)
    user.save(panel, "table", tmp_path / "objects.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "objects.csv"), refined.table, check_dtype=False)

    panel = user.run("Measure", mask=viewer.layers["t1 labels refined"], families=("intensity",))
    user.save(panel, "table", tmp_path / "features.csv")
    mean = vl.read_image(scan).data[refined.labels.data > 0].mean()
    assert pd.read_csv(tmp_path / "features.csv")["stat_mean"].item() == pytest.approx(mean)
    user.save(panel, "report", tmp_path / "features.html")
    assert (tmp_path / "features.html").exists()


def test_a_channel_and_a_mask_on_other_grids_are_used_where_they_are_seen(user, viewer, scan, tmp_path):
    fine = vl.read_image(scan)
    wide = vl.Image(np.zeros((36, 10, 21), np.float32), fine.affine * [1, 1, 2, 1])
    vl.write_image(wide.with_data(wide.data + np.arange(21) + fine.data[..., :21] / 1e3), tmp_path / "t2.nii")
    wide.data[:18] = 1
    vl.write_image(wide, tmp_path / "mask.nii")
    _, second, mask = user.open(scan, tmp_path / "t2.nii", tmp_path / "mask.nii")
    panel = user.run("Segment", channels=[second], mask=mask, method="kmeans", classes="2")
    assert panel.result.voxels.channel_count == 2
    assert np.array_equal(viewer.layers[-1].data.any(axis=(0, 2)), np.arange(36) < 18)
    assert "mask.nii was resampled" in text(panel)


def test_channels_keep_the_order_of_the_layers_whatever_was_clicked(user, viewer):
    first, second, third = (viewer.add_image(np.zeros((4, 4)), name=name) for name in "abc")
    panel = user.panel("Segment", scan=first, channels=[third])
    user.panel("Segment", scan=third, channels=[second, first])
    viewer.add_labels(np.zeros((4, 4), int))
    assert [each.name for each in panel.values()["channels"]] == ["a", "b"]


def test_register(user, viewer, tmp_path):
    texture = ndimage.gaussian_filter(np.random.default_rng(0).random((140, 128)), 3)
    for name, values in (("fixed", texture[:128]), ("moving", texture[6:134])):
        np.save(tmp_path / f"{name}.npy", values)
    fixed, _ = user.open(tmp_path / "fixed.npy", tmp_path / "moving.npy")
    panel = user.run("Register")
    assert np.allclose(
        viewer.layers["moving registered"].data[10:-4, 4:-4], fixed.data[10:-4, 4:-4], atol=2e-3
    )
    user.save(panel, "transform", tmp_path / "shift.tfm")
    assert np.linalg.norm(vl.read_transform(tmp_path / "shift.tfm").matrix[:3, 3]) == pytest.approx(
        6, abs=0.1
    )


def test_errors_are_messages(user, scan):
    assert "no layer to choose as scan" in text(user.run("Segment"))
    user.open(scan)
    assert "classes takes a whole number, not 'few'" in text(user.run("Segment", classes="few"))
    panel = user.run("Apply a model", model=scan)
    assert "t1.nii.gz" in text(panel)
    assert panel.run_button.isEnabled()
    assert not panel.save_buttons["table"].isEnabled()


def test_a_job_leaves_the_window_free_shows_its_progress_and_can_be_cancelled(user, viewer, scan):
    gate, steps = threading.Event(), []

    def work(**_):
        for step in track(range(10), "Counting"):
            steps.append(step)
            if step == 3:
                gate.wait()

    user.open(scan)
    panel = user.panel("Segment")
    panel.work = work
    panel.run_button.click()
    try:
        user.wait(lambda: panel.progress.value() == 3)
        assert (panel.status.text(), panel.progress.maximum()) == ("Counting…", 10)
        panel.cancel_button.click()
    finally:
        gate.set()
    user.wait()
    assert (steps, panel.status.text(), len(viewer.layers)) == ([0, 1, 2, 3], "Cancelled.", 1)
    assert panel.run_button.isEnabled()
