"""A fit's terms, prepared for its data: the chain's columns, and their coefficients' prior."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from scipy import linalg

from pm_multihyp.arrays import Floats, Integers, Point
from pm_multihyp.data.columns import as_floats, refuse_first
from pm_multihyp.data.intake import Observations
from pm_multihyp.data.levels import Levels
from pm_multihyp.kernel import Chain
from pm_multihyp.model.algebra import Values, library_of
from pm_multihyp.model.lifting import OutsideGraph, Structure
from pm_multihyp.terms.term import Context, Term, is_spanned, refuse_if_curve_spans

MAX_COLUMNS, MAX_ENTRIES = 500, 50_000_000
Covariates = Mapping[str, pd.Series]


class Design(NamedTuple):
    """What some rows, old or new, see of the terms. All arrays have one column a coefficient.

    Attributes
    ----------
    columns
        What they see of the fitted coefficients.
    unseen, stranger
        For a row of a new subject, its features in the first subject's columns; and for each entry,
        which of the new subjects that is.
    with_curve
        Whether they see the curve too.
    known
        A function of the hyperparameters that gives a further addend for each row.
    """

    columns: Floats
    unseen: Floats
    stranger: Integers
    with_curve: bool = True
    known: Callable[[Point], Floats] | None = None

    @classmethod
    def of(cls, columns: Floats, with_curve: bool = True) -> Design:
        """Return rows that have no new subject."""
        return cls(columns, np.zeros(columns.shape), np.zeros(columns.shape, int), with_curve)

    def take(self, rows: Any) -> Design:
        """Return some of the rows."""
        arrays, known = (own[rows] for own in self[:3]), self.known
        return Design._make([*arrays, self.with_curve, known and (lambda at: known(at)[rows])])

    def padded(self, rows: tuple[int, int] = (0, 0), columns: tuple[int, int] = (0, 0)) -> Design:
        """Return it with so many rows and columns of zeros before and after."""
        arrays: Any = (np.pad(own, (rows, columns)) for own in self[:3])
        return Design._make([*arrays, self.with_curve, None])

    def unseen_variance(self, prior_root: Floats) -> Any:
        """Return the variance that new subjects add to each row."""
        return np.sum((self.unseen @ prior_root) ** 2, axis=1) if self.unseen.any() else 0.0

    def draw_unseen(self, prior_root: Floats, rng: np.random.Generator) -> Any:
        """Draw what they add. The rows of one subject share its coefficients."""
        if not self.unseen.any():
            return 0.0
        normals = rng.standard_normal((self.stranger.max() + 1, len(prior_root)))
        return np.sum(self.unseen @ prior_root * np.take_along_axis(normals, self.stranger, 0), 1)


@dataclass(frozen=True)
class PreparedTerm:
    """A term with what it has learned of the data, its groups if any, and its columns' average."""

    term: Structure[Term]
    learned: dict[str, Any]
    levels: OutsideGraph[pd.Index | None]
    average: OutsideGraph[Floats]

    @property
    def groups(self) -> int:
        """How many sets of coefficients it has."""
        return 1 if self.levels is None else len(self.levels)

    def design(self, x: Floats, covariates: Covariates) -> Design:
        """Return its part of these rows' design."""
        term, column = self.term, _column_of(self.term, covariates)
        if self.levels is None:
            values = None if column is None else as_floats(column)
            return Design.of(term.features(x, values, self.learned) - self.average)
        assert column is not None
        features, code = term.features(x, None, self.learned), self.levels.get_indexer(column)
        is_new = code < 0
        if is_new.any() and not term.is_sample:
            Levels(str(term.reads), self.levels).read(column[is_new])
        columns, unseen = np.zeros((2, len(x), self.groups, features.shape[1]))
        columns[~is_new, code[~is_new]], unseen[is_new, 0] = features[~is_new], features[is_new]
        stranger = np.zeros((len(x), len(self.average)), int)
        stranger[is_new] = pd.factorize(column[is_new])[0][:, None]
        shape = stranger.shape
        return Design(columns.reshape(shape) - self.average, unseen.reshape(shape), stranger)

    def root(self, point: Values) -> Any:
        """Return the root of one group's prior covariance, in amplitudes."""
        own = {name: point[self.term.prefix + name] for name in self.term.priors}
        library = library_of(*own.values(), *self.learned.values())
        root = self.term.root(library, own, self.learned)
        return library_of(root).diag(root) if root.ndim == 1 else root


@dataclass(frozen=True)
class Terms:
    """All the terms of a fit.

    Attributes
    ----------
    columns
        One row a reading, and one column a coefficient.
    source
        Where each entry of the prior's root lies, among a zero and then the terms' roots' entries.
    hint
        For sampling them, about the precision and the pull that the data give the coefficients.
    are_richer
        Whether the search has put richer terms in the place of those that were asked for.
    """

    parts: tuple[PreparedTerm, ...]
    columns: Floats
    source: Integers
    amplitude: float
    hint: tuple[Floats, Floats] | None = None
    are_richer: OutsideGraph[bool] = False

    @classmethod
    def of(
        cls, terms: Sequence[Term], data: Observations, rows: Integers, y: Floats, amplitude: float
    ) -> Terms:
        """Prepare them for these rows of the data, where y is about as given."""
        x, covariates = (
            data.x[rows],
            {name: own.iloc[rows] for name, own in data.covariates.items()},
        )
        parts = []
        for term in terms:
            others = tuple(other for other in terms if other is not term)
            parts.append(_prepare(term, Context(x, data.axis, None, y, others), covariates))
        _check_size(parts, len(x))
        blocks = [part.design(x, covariates).columns for part in parts]
        parts = [
            part if part.term.is_sample else replace(part, average=block.mean(axis=0))
            for part, block in zip(parts, blocks, strict=True)
        ]
        blocks = [block - part.average for part, block in zip(parts, blocks, strict=True)]
        _check_distinct(parts, blocks, x)
        return cls(tuple(parts), np.hstack(blocks), _lay_out(parts), amplitude)

    @property
    def priors(self) -> dict[str, tuple[float, float]]:
        """The mean and sd of each hyperparameter's normal prior, by its full name."""
        terms = [part.term for part in self.parts]
        return {own.prefix + name: prior for own in terms for name, prior in own.priors.items()}

    @property
    def least_order(self) -> int:
        """The least order of the curve that suits them all."""
        return max(part.term.least_order for part in self.parts)

    def start(self) -> Point:
        """Return values of the hyperparameters to climb from."""
        return {name: np.array(float(mean)) for name, (mean, _) in self.priors.items()}

    def declare(self) -> None:
        """Add them to the model in context."""
        for name, prior in self.priors.items():
            pm.Normal(name, *prior)

    def prior_root(self, point: Values) -> Any:
        """Return a root of the coefficients' prior covariance."""
        roots = [part.root(point).ravel() for part in self.parts]
        entries = library_of(*roots, self.source).concatenate([np.zeros(1), *roots])
        return (self.amplitude * entries)[self.source]

    def added_to(self, chain: Chain, point: Values) -> Chain:
        """Return the chain with these columns."""
        return chain._replace(columns=self.columns, prior_root=self.prior_root(point))

    def design(self, x: Floats, covariates: Covariates) -> Design:
        """Return what rows with these x and covariates see."""
        if len(x) * len(self.source) > MAX_ENTRIES:
            raise ValueError(
                f"{len(x):,} rows times {len(self.source)} columns of terms is over the limit of "
                f"{MAX_ENTRIES:,}. Ask for fewer rows at a time."
            )
        designs = [part.design(x, covariates)[:3] for part in self.parts]
        return Design(*(np.hstack(own) for own in zip(*designs, strict=True)))  # type: ignore[arg-type]

    def span_of(self, part: PreparedTerm) -> slice:
        """Return where one term's coefficients lie among them all."""
        stops = np.cumsum([len(own.average) for own in self.parts])
        stop = stops[[own is part for own in self.parts].index(True)]
        return slice(stop - len(part.average), stop)


def _column_of(term: Term, covariates: Covariates) -> pd.Series | None:
    if term.reads is None:
        return None
    column = covariates[str(term.reads)]
    refuse_first(column, column.isna(), "but its term needs a value there. Fill or drop that row")
    return column


def _prepare(term: Term, context: Context, covariates: Covariates) -> PreparedTerm:
    column, levels = _column_of(term, covariates), None
    if column is not None and term.is_grouped_by(column):
        levels = pd.Index(pd.factorize(column, sort=True)[1].tolist(), tupleize_cols=False)
        if not 1 < len(levels) < len(column):
            rival = "noise" if len(levels) > 1 else "curve"
            raise ValueError(
                f"'{column.name}' has {len(levels):,} distinct labels in {len(column):,} rows, so "
                f"the term {term.name!r} cannot be told from the {rival}. Drop the term."
            )
    elif column is not None:
        context = context._replace(values=as_floats(column))
    learned = {name: np.asarray(own, float) for name, own in term.learn(context).items()}
    first = term.features(
        context.x[:2], None if context.values is None else context.values[:2], learned
    )
    prepared = PreparedTerm(term, learned, levels, np.zeros(0))
    root = prepared.root(
        {term.prefix + name: np.array(at) for name, (at, _) in term.priors.items()}
    )
    if first.shape != (2, len(root)):
        raise ValueError(
            f"The term {term.name!r} gives features of shape {first.shape} for 2 rows, and a root "
            f"for {len(root)} features. Return one row a row, and one column a feature."
        )
    return PreparedTerm(term, learned, levels, np.zeros(prepared.groups * len(root)))


def _check_size(parts: list[PreparedTerm], rows: int) -> None:
    count = sum(len(part.average) for part in parts)
    if count > MAX_COLUMNS or count * rows > MAX_ENTRIES:
        widest = max(parts, key=lambda part: len(part.average))
        raise ValueError(
            f"The terms have {count:,} columns in {rows:,} rows, and {widest.term.name!r} has "
            f"{len(widest.average):,} of them. The limits are {MAX_COLUMNS} columns and "
            f"{MAX_ENTRIES:,} entries. Use fewer subjects, categories, harmonics or rows."
        )


def _check_distinct(parts: list[PreparedTerm], blocks: list[Floats], x: Floats) -> None:
    """Refuse a term that the curve or the fixed terms span. A sample's prior keeps it apart."""
    pairs = list(zip(parts, blocks, strict=True))
    for part, block in pairs:
        refuse_if_curve_spans(part.term.name, block, x)
        fixed = {
            other.term.name: own
            for other, own in pairs
            if other is not part and not other.term.is_sample
        }
        # Columns that are about as many as the rows span anything, and only their prior counts.
        are_few = 0 < sum(own.shape[1] for own in fixed.values()) < len(x) / 2
        if are_few and is_spanned(block, np.hstack(list(fixed.values())), 1e-9):
            alone = [name for name, own in fixed.items() if is_spanned(block, own, 1e-9)]
            raise ValueError(
                f"The term {part.term.name!r} is already spanned by {alone or list(fixed)}, so "
                "their effects cannot be told apart. Drop one."
            )


def _lay_out(parts: list[PreparedTerm]) -> Integers:
    blocks, start = [], 1
    for part in parts:
        width = len(part.average) // part.groups
        blocks += [start + np.arange(width**2).reshape(width, width)] * part.groups
        start += width**2
    return np.asarray(linalg.block_diag(*blocks))
