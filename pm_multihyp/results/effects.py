"""What a fit says of each of its terms."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between, check_count
from pm_multihyp.data.columns import as_floats, as_series, look_up
from pm_multihyp.data.intake import beside_x, read_query
from pm_multihyp.likelihoods.links import IDENTITY
from pm_multihyp.model.terms import Covariates, Design, PreparedTerm, Terms
from pm_multihyp.results import predictive
from pm_multihyp.results.answers import MAX_DRAWN
from pm_multihyp.results.mixture import Mixture, band_of_draws
from pm_multihyp.results.predictive import Places
from pm_multihyp.results.record import Record
from pm_multihyp.results.summary import Summary
from pm_multihyp.seeds import generator_for

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_RATIOS = {"log": "ratio", "logit": "odds ratio"}


@dataclass(frozen=True, repr=False)
class FittedTerm:
    """One of ``fit.terms``. Its values are what it adds to the curve, on the link scale."""

    _record: Record
    _part: PreparedTerm

    def predict(self, at: Any = None, *, data: Any = None, prob: float = 0.95) -> pd.DataFrame:
        """Return x, mean, sd, lower and upper of the term, by default at the data's rows.

        Parameters
        ----------
        at
            Values of the term's column or, if it has none, of x. The table's x holds these. A
            subject's level is then that at the data's mean x.
        data
            Whole rows instead, with x and the term's column.
        """
        check_between("prob", prob, 0, 1)
        given, places = self._places(at, data)
        band = predictive.in_pieces(
            self._record.posterior, places, lambda some: self._mixture(some.design).band(prob)
        )
        return pd.DataFrame({"x": given.reset_index(drop=True), **band})

    def draw(
        self, at: Any = None, *, data: Any = None, draws: int = 1000, random_seed: Any = None
    ) -> np.ndarray:
        """Return joint draws of the same, with one row a draw."""
        places, rng = (
            self._places(at, data)[1],
            generator_for(self._record.spec.readings.y, random_seed),
        )
        check_count("draws", draws, 1, MAX_DRAWN // max(len(places.x), 1))
        drawn = self._record.posterior.draws(places.x, draws, rng, design=places.design)
        return np.array([states[:, 0] for states, _ in drawn])

    @cached_property
    def effects(self) -> pd.DataFrame:
        """Mean, sd and 95% interval of its slope, categories or subjects, or else of its range."""
        named = self._part.term.effects(self._part.learned, self._part.levels)
        if not named:
            shown = self._places(self._shown, None)[1].design
            assert shown
            mean, own = self._mixture(shown).mean, shown.columns[:, self._terms.span_of(self._part)]
            named = {"highest less lowest": own[mean.argmax()] - own[mean.argmin()]}
        band = self._mixture(self._among_all(Design.of(np.array([*named.values()])))).band(0.95)
        return pd.DataFrame(band, pd.Index(named, name="effect"))

    def summary(self) -> Summary:
        """Return the effects in the data's units, or for a sample of subjects, their spread."""
        term, link = self._part.term, self._record.spec.link
        if term.is_sample:
            table = self._spreads().rename(
                lambda name: name + f" ({link.name})" * (link is not IDENTITY)
            )
        elif link is IDENTITY:
            table = self.effects
        else:
            table = np.exp(self.effects).assign(sd=np.nan)
            table = table.rename(lambda name: f"{name} ({_RATIOS[link.name]})")
        return Summary(f"{type(term).__name__} {term.name}", {}, table, [])

    def plot(self, *, prob: float = 0.95, ax: Axes | None = None) -> Figure:
        """Plot the term: over one period, along its column, or for each label."""
        from pm_multihyp.results.term_plot import plot_term  # Matplotlib is slow to import.

        return plot_term(self._record, self._part, self.predict(self._shown, prob=prob), ax)

    @property
    def _terms(self) -> Terms:
        assert self._record.spec.terms
        return self._record.spec.terms

    @property
    def _shown(self) -> Any:
        part, data = self._part, self._record.observations
        if part.levels is not None:
            return part.levels
        if part.term.reads is None:
            return data.axis.from_numbers(part.term.shown(data.x[data.rows], part.learned))
        values = data.covariates[str(part.term.reads)].iloc[data.rows]
        if pd.api.types.infer_dtype(values) == "boolean":
            return [False, True]
        return part.term.shown(as_floats(values), part.learned)

    def _places(self, at: Any, data: Any) -> tuple[pd.Series, Places]:
        old, column = self._record.observations, self._part.term.reads
        given, x, covariates = old.given_x, old.x, dict[str, pd.Series](old.covariates)
        if data is not None and at is not None:
            raise ValueError("at= and data= both say where to predict. Drop one.")
        if data is not None:
            given, x = read_query(given_x := look_up("x", old.axis.label, data), old.axis)
            covariates = beside_x(given_x, [] if column is None else [column], data)
        elif at is not None and column is None:
            given, x = read_query(at, old.axis, "at")
        elif at is not None:
            covariates[str(column)] = as_series(str(column), at if np.ndim(at) else [at])[0]
            x = np.full(len(covariates[str(column)]), old.x[old.rows].mean())
        return given if column is None else covariates[str(column)], self._rows(x, covariates)

    def _rows(self, x: Floats, covariates: Covariates) -> Places:
        design = self._among_all(self._part.design(x, covariates))
        return Places.at(np.full(len(x), self._record.spec.spline.nodes[0]), design=design)

    def _among_all(self, design: Design) -> Design:
        """Return the rows that see nothing of the curve or of the other terms."""
        own = self._terms.span_of(self._part)
        beside = own.start, len(self._terms.source) - own.stop
        return design.padded(columns=beside)._replace(with_curve=False)

    def _mixture(self, design: Design | None) -> Mixture:
        assert design
        anywhere = np.full(len(design.columns), self._record.spec.spline.nodes[0])
        return self._record.posterior.mixture(anywhere, design=design)

    def _spreads(self) -> pd.DataFrame:
        part, points = self._part, self._record.posterior.points
        roots = (self._terms.amplitude * part.root(point) for point in points)
        draws = pd.DataFrame([part.term.spreads(root, part.learned) for root in roots])
        table = pd.DataFrame(band_of_draws(draws.to_numpy(), 0.95), draws.columns)
        return table if len(points) > 1 else table[["mean"]]

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


class FittedTerms(dict[str, FittedTerm]):
    """A fit's terms by name. A name that was given as a number may be asked for as one."""

    @classmethod
    def of(cls, record: Record) -> FittedTerms:
        """Return those of a fit."""
        parts = record.spec.terms.parts if record.spec.terms else ()
        return cls({part.term.name: FittedTerm(record, part) for part in parts})

    def __missing__(self, name: Any) -> FittedTerm:
        if str(name) not in self:
            raise KeyError(f"The fit has no term {name!r}. Use one of {list(self)}.")
        return self[str(name)]
