"""Image jobs on inputs of other shapes.

The inputs are three winding tissues with noise, in 2-D and 3-D, of several types and in both memory orders.
One weight of 2-D denoising was chosen on such inputs, and no other default. Calls are warm. A row is met if
voxlearn's answer is as good as the peer's to within 2%.

Purity is the share of voxels that belong to their supervoxel's main tissue. For denoising, scikit-image is
told the true noise level and compares each pixel with 24 neighbours, where voxlearn compares it with 120.
`segment` also looks for padding and NaN and tabulates its classes, which the peers' thresholds do not.
With three classes it first checks whether a volume shows a head, which takes most of the time.
SciPy's surface distances use one distance transform of each label's box.
"""

from functools import partial

import numpy as np
from scipy import ndimage

import voxlearn as vl
from benchmarks.measure import race, timed
from voxlearn.metrics import dice

NOISE = 8.0
LEVELS = np.array([60.0, 120, 170])


def phantom(shape, channels=1, dtype="float32", order="C"):
    """An image, its tissues from 0, and its description."""
    rng = np.random.default_rng(0)
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), 3)
    tissue = np.digitize(field, np.quantile(field, [0.3, 0.7])).astype(np.uint8)
    values = LEVELS[tissue][..., None] + rng.normal(0, NOISE, (*shape, channels))
    data = (values if channels > 1 else values[..., 0]).astype(dtype, order=order)
    name = f"{' x '.join(map(str, shape))}, {dtype}, {order} order"
    name += f", {channels} channels" * (channels > 1)
    return vl.Image(data, np.eye(4), multichannel=channels > 1), tissue, name


def scored_race(work, ours, peer_name, peer, measure, score, sign=1):
    """A row for two calls whose arrays are judged by `score`: the higher the better, or with -1 the lower."""
    ours, peer = timed(ours, budget=0.2), timed(peer, budget=0.2)
    result = ours.answer
    own, other = (
        score((result.labels if hasattr(result, "labels") else result.image).data),
        score(peer.answer),
    )
    agree = sign * (own - other) >= -0.02 * other
    return race(work, ours, peer_name, peer, agree=agree, answers=f"{measure} {own:.3g} against {other:.3g}")


def purity(tissue, labels):
    labels = labels.ravel().astype(int)
    pairs = np.bincount(3 * labels + tissue.ravel(), minlength=3 * labels.max() + 3)
    return pairs.reshape(-1, 3).max(1).sum() / tissue.size


def case_supervoxels():
    from skimage.segmentation import slic

    for count, *form in [
        (1300, (512, 512), 3, "uint8"),
        (30_000, (512, 512)),
        (2000, (1600, 1600)),
        (1300, (64, 64, 64), 1, "float64", "F"),
        (550, (48, 48, 48), 8),
    ]:
        image, tissue, name = phantom(*form)
        ours = partial(vl.supervoxels, image, count)
        axis = -1 if image.multichannel else None
        peer = partial(slic, image.data, count, 0.1, channel_axis=axis, convert2lab=False)
        work = f"SLIC, {count:,} in {name}"
        yield scored_race(work, ours, "scikit-image", peer, "purity", partial(purity, tissue))


def case_denoise():
    from skimage.restoration import denoise_nl_means

    def error(tissue, clean):
        return np.std(clean.T - LEVELS[tissue].T)

    for form in [
        ((512, 512), 1, "float64"),
        ((48, 48, 48), 1, "float32", "F"),
    ]:
        image, tissue, name = phantom(*form)
        ours = partial(vl.denoise, image)
        peer = partial(denoise_nl_means, image.data, 3, 2, NOISE, sigma=NOISE, preserve_range=True)
        yield scored_race(f"denoise, {name}", ours, "scikit-image", peer, "error", partial(error, tissue), -1)


def segment_rows(work, options, peer_name, peer, forms):
    for form in forms:
        image, tissue, name = phantom(*form)
        ours, theirs = partial(vl.segment, image, **options), partial(peer, image.data)
        yield scored_race(f"{work}, {name}", ours, peer_name, theirs, "purity", partial(purity, tissue))


def case_thresholds():
    from skimage.filters import threshold_multiotsu, threshold_otsu

    def two_classes(data):
        return data > threshold_otsu(data)

    def three_classes(data):
        return np.digitize(data, threshold_multiotsu(data))

    forms = [((128,) * 3, 1, "int16", "F"), ((200,) * 3,)]
    for classes, peer in ((2, two_classes), (3, three_classes)):
        options = {"method": "threshold", "rule": "otsu", "classes": classes}
        yield from segment_rows(f"Otsu, {classes} classes", options, "scikit-image", peer, forms)


def hd95_by_scipy(found, true):
    scores = []
    for label, boxes in enumerate(zip(*map(ndimage.find_objects, (found, true)), strict=True), 1):
        box = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in zip(*boxes, strict=True))
        one, other = (
            part & ~ndimage.binary_erosion(part) for part in (found[box] == label, true[box] == label)
        )
        distances = [ndimage.distance_transform_edt(~to)[start] for start, to in ((one, other), (other, one))]
        scores.append(np.percentile(np.concatenate(distances), 95))
    return scores


def case_compare():
    import SimpleITK as sitk

    cube = np.pad(np.ones((20, 20, 20), np.uint8), 125)
    cells = np.arange(1, 513, dtype=np.uint16).reshape(8, 8, 8).repeat(15, 0).repeat(15, 1).repeat(15, 2)
    for name, true, shift in [
        ("one small label in 270 x 270 x 270", cube, 2),
        ("512 labels in 136 x 136 x 136, 2 voxels off", np.pad(cells, 8), 2),
        ("512 labels in 136 x 136 x 136, 8 voxels off", np.pad(cells, 8), 8),
    ]:
        found = np.roll(true, shift, 0)
        ours, peer = (timed(partial(call, found, true), budget=0.2) for call in (vl.compare, hd95_by_scipy))
        agree = np.allclose(ours.answer.table["hd95_mm"], peer.answer)
        yield race(f"compare, {name}", ours, "SciPy", peer, agree=agree, answers="equal HD95")

    found, overlap = np.roll(cube, 2, 0), sitk.LabelOverlapMeasuresImageFilter()
    pair = [sitk.GetImageFromArray(labels) for labels in (found, cube)]
    ours, peer = timed(lambda: dice(cube, found, 1)), timed(lambda: overlap.Execute(*pair))
    agree = np.isclose(ours.answer, overlap.GetDiceCoefficient(1))
    yield race("`dice`, 270 x 270 x 270", ours, "SimpleITK", peer, agree=agree, answers="equal Dice")
