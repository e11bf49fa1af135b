from dataclasses import dataclass

import numpy as np
import pandas as pd

import voxlearn as vl
from voxlearn.datasets.fold_steps import STEP_TYPES, Step
from voxlearn.training.search_space import SearchSpace


@dataclass(frozen=True)
class CentreSites(Step):
    """Subtracts each site's training means, or those of its own rows if the site is new."""

    kind = "centre_sites"
    means: dict

    @classmethod
    def fit(cls, training):
        sites = np.unique(training.sites).tolist()
        return cls({site: training.x[training.sites == site].mean(0) for site in sites})

    def apply(self, rows):
        assert not hasattr(rows, "y")
        means = self.fit(rows).means | self.means
        return rows.x - np.array([means[site] for site in rows.sites])


def test_a_step_sees_the_site_in_every_fold_and_is_stored_in_the_model(monkeypatch, tmp_path):
    usual = SearchSpace.steps
    monkeypatch.setattr(SearchSpace, "steps", lambda *given: [CentreSites.fit, *usual(*given)])
    monkeypatch.setitem(STEP_TYPES, CentreSites.kind, CentreSites)
    random = np.random.default_rng(0)
    site, label = np.arange(90) % 3, np.arange(90) % 2
    table = pd.DataFrame({"f": 2 * label + random.normal(size=90), "g": random.normal(size=90)})
    table = table.assign(site=np.array(list("abc"))[site], label=label)
    shifted = table.assign(f=table["f"] + 50 * site)

    plain, moved = (
        vl.train(rows, target="label", site="site", model="logistic") for rows in (table, shifted)
    )
    np.testing.assert_allclose(
        moved.predictions["probability_1"], plain.predictions["probability_1"], atol=1e-6
    )
    assert moved.metrics["auc"].value > 0.85
    moved.save(tmp_path / "m.vxl")
    alone = vl.load_model(tmp_path / "m.vxl").predict(shifted[5:6])["probability_1"]
    np.testing.assert_allclose(alone, plain.model.predict(table)["probability_1"][5], atol=1e-6)
