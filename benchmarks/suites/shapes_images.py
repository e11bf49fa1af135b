"""Image jobs on inputs of many shapes.

But for one weight of 2-D denoising, no default was chosen on inputs like these:
three winding tissues with noise, tiny and large, in 2-D and 3-D, with
1 to 200 channels, of several types and in both memory orders. Calls are warm. A row is met if voxlearn is no
slower than the peer by more than 10% or 1 ms, whichever is larger, and its answer is as good. Purity is the
share of voxels that belong to their supervoxel's main tissue. scikit-image is told the true noise level.
"""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.datasets import make_blobs

import voxlearn as vl
from benchmarks.measure import race, timed
from voxlearn.cluster import SOM, MeanShift
from voxlearn.images.align import align

NOISE = 8.0
LEVELS = np.array([60.0, 120, 170])


def phantom(shape, channels=1, dtype="float32", order="C"):
    """An image, its tissues from 0, and its description."""
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.normal(size=shape), 3)
    tissue = np.digitize(field, np.quantile(field, [0.3, 0.7]))
    values = LEVELS[tissue][..., None] + rng.normal(0, NOISE, (*shape, channels))
    data = (values if channels > 1 else values[..., 0]).astype(dtype, order=order)
    name = f"{' x '.join(map(str, shape))}, {dtype}, {order} order" + f", {channels} channels" * (
        channels > 1
    )
    return vl.Image(data, np.eye(4), multichannel=channels > 1), tissue, name


def level(work, ours, peer_name, peer, judge):
    """A row for two calls. `judge` takes their answers, and says whether ours is as good and why."""
    ours, peer = timed(ours, budget=0.2), timed(peer, budget=0.2)
    agree, answers = judge(ours.answer, peer.answer)
    row = race(work, ours, peer_name, peer, target=1, agree=agree, answers=answers)
    in_time = ours.seconds <= max(1.1 * peer.seconds, peer.seconds + 1e-3)
    return replace(row, target="no slower", met=bool(agree) and in_time)


def by_score(name, score, sign=1):
    """A judge that allows 2% on a score which is better when higher, or with `sign` -1 when lower."""

    def judge(ours, theirs):
        own, other = score(ours), score(theirs)
        return sign * (own - other) >= -0.02 * other, f"{name} {own:.3g} against {other:.3g}"

    return judge


def data_of(answer):
    return answer.labels.data if hasattr(answer, "labels") else answer


def purity(tissue, answer):
    labels = data_of(answer).ravel().astype(int)
    pairs = np.bincount(3 * labels + tissue.ravel(), minlength=3 * labels.max() + 3)
    return pairs.reshape(-1, 3).max(1).sum() / tissue.size


def case_supervoxels():
    from skimage.segmentation import slic

    for form in [
        ((32, 32),),
        ((64, 64), 1, "int16"),
        ((512, 512), 3, "uint8"),
        ((64, 64, 64), 1, "float64", "F"),
        ((48, 48, 48), 8),
        ((96, 96), 200),
    ]:
        image, tissue, name = phantom(*form)
        count, axis = tissue.size // 200, -1 if image.multichannel else None
        ours = partial(vl.supervoxels, image, count)
        peer = partial(slic, image.data, count, 0.1, channel_axis=axis, convert2lab=False)
        yield level(f"SLIC, {name}", ours, "scikit-image", peer, by_score("purity", partial(purity, tissue)))


def case_denoise():
    from skimage.restoration import denoise_nl_means

    def error(tissue, answer):
        return np.std((answer.image.data if hasattr(answer, "image") else answer) - LEVELS[tissue])

    for form in [((64, 64), 1, "int16"), ((512, 512), 1, "float64"), ((48, 48, 48), 1, "float32", "F")]:
        image, tissue, name = phantom(*form)
        peer = partial(denoise_nl_means, image.data, 3, 2, NOISE, sigma=NOISE, preserve_range=True)
        judge = by_score("error", partial(error, tissue), -1)
        yield level(f"denoise, {name}", partial(vl.denoise, image), "scikit-image", peer, judge)


def case_tissue():
    import ants

    def atropos(data):
        scan, mask = (ants.from_numpy(array.astype("float32")) for array in (data, np.ones(data.shape)))
        field = f"[0.2,{'x'.join('1' * data.ndim)}]"
        return ants.atropos(a=scan, x=mask, i="kmeans[3]", m=field, c="[5,0]")["segmentation"].numpy()

    for form in [
        ((32, 32),),
        ((64, 64), 1, "int16"),
        ((256, 256), 1, "float64"),
        ((32, 32, 32), 1, "uint8", "F"),
    ]:
        image, tissue, name = phantom(*form)
        judge = by_score("accuracy", lambda answer, tissue=tissue: np.mean(data_of(answer) == tissue + 1))
        yield level(
            f"tissue, {name}", partial(vl.segment, image), "Atropos", partial(atropos, image.data), judge
        )


def case_mean_shift():
    import mlpack

    def judge(ours, theirs):
        own, other = len(ours.cluster_centers_), len(theirs["centroid"])
        return own == other, f"{own} modes against {other}"

    for count, columns in [(300, 2), (2000, 1), (2000, 8), (50_000, 8)]:
        rows, width = make_blobs(count, columns, centers=4, random_state=0)[0], 2 * columns**0.5
        ours = partial(MeanShift(bandwidth=width).fit, rows)
        peer = partial(mlpack.mean_shift, input_=rows, radius=width, copy_all_inputs=True)
        yield level(f"mean shift, {count:,} x {columns}", ours, "mlpack", peer, judge)


def case_som():
    from xpysom import XPySom

    def train(rows):
        som = XPySom(10, 10, rows.shape[1], random_seed=0, xp=np)
        som.train(rows, 10)
        return som

    for count, columns in [(300, 2), (50_000, 8), (1000, 200), (20_000, 200)]:
        rows = make_blobs(count, columns, centers=4, random_state=0)[0]
        judge = by_score("quantisation error", lambda fitted, rows=rows: fitted.quantization_error(rows), -1)
        yield level(
            f"SOM, {count:,} x {columns}", partial(SOM().fit, rows), "XPySom", partial(train, rows), judge
        )


def case_resampling_and_files():
    import SimpleITK as sitk

    def same_voxels(ours, theirs):
        gap = np.abs(np.nan_to_num(ours.data) - sitk.GetArrayFromImage(theirs).T).max()
        return gap < 1e-3, f"voxels differ by at most {gap:.1g}"

    image, tissue, name = phantom((192, 192, 96), 1, "int16", "F")
    grid = vl.Image(image.data, np.diag([1.037, 1.037, 1.113, 1]))
    for source, labels in [(image, False), (image.with_data((tissue == 2).astype("uint8", order="F")), True)]:
        theirs = sitk.GetImageFromArray(source.data.T)
        way = (
            (sitk.sitkNearestNeighbor, 0, sitk.sitkUInt8)
            if labels
            else (sitk.sitkLinear, 0, sitk.sitkFloat32)
        )
        target = sitk.Image(theirs)
        target.SetSpacing(grid.spacing)
        peer = partial(sitk.Resample, theirs, target, sitk.Transform(), *way)
        ours = partial(align, source, grid, labels=labels)
        yield level(f"align {'a mask' if labels else name}", ours, "SimpleITK", peer, same_voxels)
    with tempfile.TemporaryDirectory() as folder:
        for path in (Path(folder, "scan.nrrd"), Path(folder, "scan.mha")):
            vl.write_image(image, path)
            ours, peer = partial(vl.read_image, path), partial(sitk.ReadImage, path)
            yield level(f"read compressed {path.suffix}, {name}", ours, "SimpleITK", peer, same_voxels)
