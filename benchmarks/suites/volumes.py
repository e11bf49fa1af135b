"""Supervoxels, mean shift, self-organising maps, denoising and anomalies.

The scan is the simulated one: 197 x 233 x 189 voxels of 1 mm, 1.9M of them in the brain. Times are for warm
calls on loaded arrays; slow peers run once. Purity is the share of brain voxels that belong to their
supervoxel's main tissue. A mode's drift is the length of one exact mean shift step from it, in bandwidths: 0
for a true mode. PSNR is taken inside the brain against the template's maximum, and DIPY is told the true
sigma while voxlearn estimates it. Memory is the peak of a whole process, imports included.
"""

import tempfile
from pathlib import Path

import numpy as np

import voxlearn as vl
from benchmarks.data import scan, scan_path, standard_voxels
from benchmarks.measure import Row, peak_megabytes, race, timed


def purity(labels):
    inside = scan("mask").data > 0
    owners = labels[inside].astype(int)
    pairs = np.bincount(4 * owners + scan("labels").data[inside], minlength=4 * owners.max() + 4)
    return pairs.reshape(-1, 4).max(1).sum() / len(owners)


def slic_row(work, count, mask, peer_name, peer, theirs, target):
    ours = timed(lambda: vl.supervoxels(scan("t1"), count, mask))
    found, pure, peer_pure = ours.answer.count, purity(ours.answer.labels.data), purity(theirs)
    answers = (
        f"{found:,} against {len(np.unique(theirs[theirs > 0])):,}; purity {pure:.3f} against {peer_pure:.3f}"
    )
    agree = abs(found / count - 1) < 0.15 and pure >= peer_pure
    return race(work, ours, peer_name, peer, target=target, agree=agree, answers=answers)


def case_slic_whole():
    import SimpleITK as sitk

    image = sitk.GetImageFromArray(scan("t1").data.T)
    peer = timed(lambda: sitk.SLIC(image, [12] * 3, maximumNumberOfIterations=10), warm=False)
    theirs = sitk.GetArrayFromImage(peer.answer).T + 1
    yield slic_row("SLIC, whole volume, 5,000", 5000, "none", "SimpleITK", peer, theirs, 4)


def case_slic_masked():
    from skimage.segmentation import slic

    image, mask = scan("t1").data, scan("mask").data > 0
    peer = timed(lambda: slic(image, 2000, compactness=0.1, mask=mask, channel_axis=None), warm=False)
    yield slic_row("SLIC in the brain, 2,000", 2000, scan("mask"), "scikit-image", peer, peer.answer, 100)


def drift(modes, rows, bandwidth):
    near = (np.linalg.norm(rows - mode, axis=1) <= bandwidth for mode in modes)
    means = np.array([rows[within].mean(0, dtype=np.float64) for within in near])
    return np.linalg.norm(means - modes, axis=1).max() / bandwidth


def case_mean_shift():
    import mlpack

    some = standard_voxels(100_000)
    peer = timed(lambda: mlpack.mean_shift(input_=some.astype(np.float64), radius=0.6), warm=False)
    theirs = peer.answer["centroid"]
    peer_answers = f"mlpack {len(theirs)}, drift {drift(theirs, some, 0.6):.4f}"
    for rows, target in ((some, 20), (standard_voxels(), 1)):
        ours = timed(lambda rows=rows: vl.cluster.MeanShift(bandwidth=0.6).fit(rows))
        modes = ours.answer.cluster_centers_
        moved = drift(modes, rows, 0.6)
        answers = f"{len(modes)} modes, drift {moved:.4f}; {peer_answers}"
        work = f"mean shift, {len(rows):,} x 3, bandwidth 0.6"
        yield race(work, ours, "mlpack on 100,000", peer, target=target, agree=moved < 0.002, answers=answers)


def som_row(work, model, peer_name, peer, target):
    from scipy.spatial import KDTree

    rows = standard_voxels(100_000)
    ours = timed(lambda: model.fit(rows).weights_)
    error, peer_error = (KDTree(fit.answer.reshape(-1, 3)).query(rows)[0].mean() for fit in (ours, peer))
    answers = f"quantisation error {error:.3f} against {peer_error:.3f}"
    return race(work, ours, peer_name, peer, target=target, agree=error <= peer_error, answers=answers)


def case_som():
    from minisom import MiniSom
    from xpysom import XPySom

    rows = standard_voxels(100_000)

    def trained(som, steps):
        som.train(rows, steps)
        return som.get_weights()

    peer = timed(lambda: trained(XPySom(10, 10, 3, random_seed=0), 10))
    yield som_row("SOM 10 x 10, 100,000 x 3, 10 epochs", vl.cluster.SOM((10, 10), 10), "XPySom", peer, 5)
    peer = timed(lambda: trained(MiniSom(10, 10, 3, random_seed=0), len(rows)), warm=False)
    yield som_row(
        "SOM, online, one pass", vl.cluster.SOM((10, 10), 1, algorithm="online"), "MiniSom", peer, 30
    )


def case_denoise():
    from dipy.denoise.nlmeans import nlmeans
    from nilearn.datasets import load_mni152_template

    clean = load_mni152_template(resolution=1).get_fdata(dtype=np.float32)
    inside, sigma = clean > 0, 0.05 * float(clean.max())
    real, imaginary = sigma * np.random.default_rng(0).standard_normal((2, *clean.shape), np.float32)

    def row(work, noisy, mask, rician):
        ours = timed(lambda: vl.denoise(noisy, mask).image.data)
        peer = timed(lambda: nlmeans(noisy, sigma, mask=mask, rician=rician), warm=False)
        errors = (np.sqrt(np.square(fit.answer - clean)[inside].mean()) for fit in (ours, peer))
        psnr, peer_psnr = (20 * np.log10(clean.max() / error) for error in errors)
        answers = f"PSNR {psnr:.1f} dB against {peer_psnr:.1f} dB"
        return race(work, ours, "DIPY", peer, target=1, agree=psnr > peer_psnr, answers=answers)

    yield row("denoise MNI152, 5% Gaussian, in the brain", clean + real, inside, False)
    yield row("denoise MNI152, 5% Rician, whole volume", np.hypot(clean + real, imaginary), None, True)


def case_anomalies():
    scans = [scan("t1"), scan("t2"), scan("pd"), [scan("t1"), scan("t2"), scan("pd")]]
    runs = [(one, way) for one in scans for way in ("bright", "dark", "both")]
    worst = max(vl.anomalies(one, scan("mask"), direction=way).summary()["fraction"] for one, way in runs)
    tried = "the worst of T1, T2, PD and all three; bright, dark and both"
    yield Row("anomalies in the healthy scan", f"{worst:.3%} marked", "", "under 0.2%", worst < 0.002, tried)


def case_memory():
    channels = [scan_path(name) for name in ("t1", "t2", "pd")]
    commands = {
        "supervoxels, whole volume, 3 channels": ["supervoxels", *channels, "--mask", "none"],
        "denoise, whole volume": ["denoise", channels[0], "--mask", "none"],
        "anomalies, 3 channels": ["anomalies", *channels],
        "segment by mean shift, 3 channels": ["segment", *channels, "--method", "meanshift"],
        "segment by SOM, 3 channels": ["segment", *channels, "--method", "som"],
    }
    with tempfile.TemporaryDirectory() as folder:
        for work, arguments in commands.items():
            peak = peak_megabytes("-m", "voxlearn", *arguments, "-o", Path(folder, "out.nii.gz"))
            yield Row(f"memory: {work}", f"{peak:.0f} MB", "", "under 1 GB", peak < 1000)
