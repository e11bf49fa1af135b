"""ComBat as a transformer that drops into scikit-learn code."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from voxlearn.algorithms.arrays import Floats, Indices
from voxlearn.algorithms.combat import FEWEST_CASES, Method, fit_combat, remove_effects, site_effects
from voxlearn.metrics.class_labels import class_places, encode_classes
from voxlearn.runtime.errors import InputError
from voxlearn.runtime.formatting import listed
from voxlearn.tables.columns import as_names


@dataclass(eq=False, repr=False)
class ComBat(TransformerMixin, BaseEstimator):
    """Harmonise features between sites or scanners, by removing each site's shift and scale.

    It takes a DataFrame, and returns one without the site's column. Empty cells stay empty. A site that `fit`
    did not see is adjusted from its own rows, of which there must be at least 10. Put it in a pipeline, so
    that it is fitted inside each fold.

    Parameters
    ----------
    site
        The column that names each row's site or scanner.
    covariates
        Columns whose effect on the features is protected, such as age and sex. They are returned unchanged.
        Numbers are taken as quantities, and anything else as categories. The target is refused.
    reference
        Bring the other sites to this one, instead of all to their mean.
    empirical_bayes
        Shrink a site's effects towards their mean over the features.
    parametric
        Use the normal and inverse gamma priors. Without them, time grows with the square of the features.
    mean_only
        Remove the shifts and leave the scales.

    Attributes
    ----------
    sites_, effects_
        The sites' names, and for each its `shifts` and `scales` in pooled standard deviations.

    References
    ----------
    Johnson, Li and Rabinovic, Biostatistics 8, 2007. Fortin et al., NeuroImage 167, 2018.

    Examples
    --------
    >>> table = pd.DataFrame({"scanner": list("aabb"), "mean": [1.0, 3.0, 11.0, 13.0]})
    >>> ComBat(site="scanner", mean_only=True).fit_transform(table)["mean"].tolist()
    [6.0, 8.0, 6.0, 8.0]
    """

    site: str = "site"
    _: KW_ONLY
    covariates: str | Sequence[str] | None = None
    reference: object = None
    empirical_bayes: bool = True
    parametric: bool = True
    mean_only: bool = False

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Learn each site's effects. `y` is only looked at to refuse it as a covariate."""
        names, codes = self._sites(X, [])
        if (counts := np.bincount(codes)).min() < 2:
            raise InputError(
                f"The site '{names[int(counts.argmin())]}' has one row. Leave it out, or join it to one."
            )
        protected = X[as_names(self.covariates)]
        for name in protected:
            if np.shape(y) == (len(X),) and (protected[name].to_numpy(object) == np.asarray(y, object)).all():
                raise InputError(
                    f"The covariate '{name}' is the target, which would leak into every feature."
                )
        reference = None
        if self.reference is not None:
            reference = int(class_places([str(self.reference)], names)[0])
            if reference < 0:
                raise InputError(f"`reference=` must be among {listed(names)}; got {self.reference!r}.")
        self.feature_names_in_, self.n_features_in_ = X.columns.to_numpy(object), X.shape[1]
        self.harmonised_ = X.columns.drop([self.site, *protected])
        self.categories_ = {
            name: encode_classes(protected[name])[0] for name in protected.select_dtypes(exclude="number")
        }
        self.standard_, self.effects_ = fit_combat(*self._matrices(X), codes, self._method, reference)
        self.sites_ = list(names)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        """The harmonised features and the covariates, in the columns' order at `fit`."""
        check_is_fitted(self)
        names, codes = self._sites(X, self.harmonised_)
        x, covariates = self._matrices(X)
        adjusted = np.empty(x.shape)
        for code, place in enumerate(class_places(names, self.sites_)):
            own = x[codes == code], covariates[codes == code]
            if place >= 0:
                effects = self.effects_[place]
            elif len(own[0]) >= FEWEST_CASES:
                effects = site_effects(*own, self.standard_, self._method)
            else:
                raise InputError(
                    f"ComBat has not seen the site '{names[code]}', and needs {FEWEST_CASES} of its rows to "
                    f"adjust it; got {len(own[0])}. Transform more of them together."
                )
            adjusted[codes == code] = remove_effects(*own, self.standard_, effects)
        table = pd.DataFrame(adjusted, X.index, self.harmonised_, copy=False)
        if not self.covariates:
            return table
        return pd.concat([table, X[as_names(self.covariates)]], axis=1)[self.get_feature_names_out()]

    def get_feature_names_out(self, input_features: object = None) -> NDArray[np.object_]:
        """The columns that `transform` returns."""
        return self.feature_names_in_[self.feature_names_in_ != self.site]

    @property
    def _method(self) -> Method:
        return Method(self.empirical_bayes, self.parametric, self.mean_only)

    def _sites(self, X: pd.DataFrame, features: Sequence[Any]) -> tuple[Sequence[str], Indices]:
        """The sites' names and each row's, once X is known to have the columns that are needed."""
        if not isinstance(X, pd.DataFrame) or X.empty:
            raise InputError(
                f"ComBat needs a DataFrame with rows, whose column '{self.site}' names the sites."
            )
        described = [self.site, *as_names(self.covariates)]
        if len(absent := pd.Index(described).append(pd.Index(features)).difference(X.columns, sort=False)):
            raise InputError(f"X lacks columns that ComBat needs: {listed(list(absent))}.")
        names, (codes,) = encode_classes(X[self.site])
        if (codes < 0).any() or X[described].isna().any(axis=None):
            raise InputError(f"ComBat needs a value of {listed(described)} in every row.")
        return names, codes

    def _matrices(self, X: pd.DataFrame) -> tuple[Floats, Floats]:
        """The features, and the covariates with an indicator for each category but the first."""
        try:
            x = X[self.harmonised_].to_numpy(np.float64, na_value=np.nan)
        except (TypeError, ValueError) as error:
            text = list(X[self.harmonised_].select_dtypes(exclude="number"))
            raise InputError(f"{listed(text)} must be numbers, `covariates=`, or be left out.") from error
        if np.isinf(x).any():
            raise InputError("X holds infinity. Correct it, or mark it as missing with NaN.")
        columns = [np.empty((len(X), 0))]
        for name in as_names(self.covariates):
            if name not in self.categories_:
                columns.append(X[[name]].to_numpy(np.float64))
                continue
            found, (codes,) = encode_classes(X[name])
            places = class_places(found, self.categories_[name])
            if (places < 0).any():
                raise InputError(
                    f"'{name}' holds '{found[places.argmin()]}', which ComBat was not fitted to."
                )
            columns.append(np.eye(len(self.categories_[name]))[places[codes], 1:])
        return x, np.hstack(columns)
