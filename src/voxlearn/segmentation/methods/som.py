"""A self-organising map of the voxels' values, with its units grouped into classes."""

from voxlearn.algorithms.sampling.samples import Samples
from voxlearn.algorithms.som.sheet import Sheet, Topology
from voxlearn.algorithms.som.training import fit_map
from voxlearn.images.voxels import Voxels
from voxlearn.segmentation.methods.equalise import equalised
from voxlearn.segmentation.methods.fit import Fit


def fit(
    voxels: Voxels,
    classes: int,
    seed: int,
    *,
    shape: tuple[int, int] = (10, 10),
    topology: Topology = "rectangular",
) -> Fit:
    """Other channels are scaled to the spread of the first. The fit's model is what `report.som` draws."""
    values, factors = equalised(voxels.values)
    samples = Samples(values)
    trained = fit_map(samples, Sheet(shape, topology))
    survey = trained.survey(samples)
    groups = trained.group_units(survey.hits, classes, seed)
    return Fit(
        groups[survey.winners],
        classes,
        details={
            "quantisation_error": survey.quantisation_error,
            "topographic_error": survey.topographic_error,
        },
        model=trained.chart(survey.hits, groups, trained.units / factors),
    )
