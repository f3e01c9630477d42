"""The x axis: the user's numbers, dates or durations on one side, small floats on the other."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import timedelta, timezone, tzinfo
from functools import cache
from numbers import Real
from typing import Any
from zoneinfo import available_timezones

import numpy as np
import pandas as pd

from pm_multihyp.arrays import Floats
from pm_multihyp.checks import check_between
from pm_multihyp.data.columns import as_floats, refuse_first

_SECONDS = {"second": 1, "day": 86_400}
_YEAR = pd.Timedelta(days=365.2425)
_standard_names = cache(available_timezones)
_ENDS_IN_OFFSET = r"\d[T ]\d.*(?:Z|[+-]\d\d(?::?\d\d)?)\s*$"


def tidy(series: pd.Series) -> pd.Series:
    """Give Python's dates, durations and integers pandas' own types."""
    if isinstance(series.dtype, pd.ArrowDtype) and series.dtype.kind in "mM":
        series = series.astype(object).where(series.notna(), None)
    kind = pd.api.types.infer_dtype(series) if series.dtype == object else None
    if kind in ("date", "datetime", "datetime64"):
        zones = {getattr(value, "tzinfo", None) for value in series.dropna()}
        if None in zones and len(zones) > 1:
            raise ValueError(f"'{series.name}' mixes times with and without a zone. Localise all.")
        series = pd.to_datetime(series, utc=len(zones) > 1)
    if series.dtype.kind == "M" and series.max().year - series.min().year > 250:
        # A duration in nanoseconds overflows at 292 years.
        series = series.dt.as_unit("us")
    if isinstance(series.dtype, pd.DatetimeTZDtype):
        return series.dt.tz_convert(_saveable(series.dtype.tz))
    if kind in ("timedelta", "timedelta64"):
        return pd.to_timedelta(series)
    return series.astype("Int64") if kind == "integer" else series.infer_objects()


def _saveable(zone: tzinfo) -> tzinfo | str:
    """Return a zone that can be found again: its standard name, its fixed offset, or UTC."""
    name = getattr(zone, "key", None) or getattr(zone, "zone", None)
    if name in _standard_names():
        return str(name)
    return timezone(zone.utcoffset(None) or timedelta(0))


def read_length(name: str, length: Any) -> float | str:
    """Return a positive number, or a positive duration as text. Years have their mean length."""
    if not isinstance(length, str | timedelta | np.timedelta64):
        check_between(name, length, 0)
        return length.item() if isinstance(length, np.generic) else length
    with suppress(ValueError):
        years = re.fullmatch(r"\s*([\d.]*)\s*(?:y|years?)\s*", str(length), re.IGNORECASE)
        duration = float(years[1] or 1) * _YEAR if years else pd.Timedelta(length)
        # pandas would read a bare number as nanoseconds, and "1M" as a minute or not at all.
        if duration > pd.Timedelta(0) and not re.fullmatch(r"[\d.\s]*M?", str(length)):
            return str(duration)
    raise ValueError(
        f"{name}={length!r} is not a positive duration. Use one such as '10D' or '1Y'."
    )


def _kind(dtype: Any) -> str:
    if isinstance(dtype, pd.PeriodDtype):
        return "dates"
    if isinstance(dtype, pd.DatetimeTZDtype):
        return "dates with a time zone"
    return {"M": "dates", "m": "durations"}.get(dtype.kind, "numbers")


def _instants(series: pd.Series) -> pd.Series:
    """Stand for each period by its start."""
    return series.dt.to_timestamp() if isinstance(series.dtype, pd.PeriodDtype) else series


@dataclass(frozen=True)
class Axis:
    """Measures x from an origin, which is subtracted exactly before anything becomes a float.

    Attributes
    ----------
    label, dtype
        The name and pandas type of the user's x.
    origin
        The smallest x. For times it counts ticks of ``resolution``, such as "ns".
    unit
        "day" or "second" for times, else empty.
    """

    label: str
    dtype: str
    origin: float
    resolution: str = ""
    unit: str = ""

    @classmethod
    def of(cls, series: pd.Series) -> Axis:
        """Choose the axis for these x, which must be `tidy`."""
        label, dtype, present = str(series.name), str(series.dtype), _instants(series).dropna()
        if present.empty:
            raise ValueError(f"'{label}' has no values. Pass an x for each point.")
        if _kind(series.dtype) == "numbers":
            whole = series.dtype.kind in "iu"
            origin = int(present.min()) if whole else float(as_floats(present).min())
            return cls(label, "int64" if whole else "float64", origin)
        unit = "day" if present.max() - present.min() >= pd.Timedelta(days=2) else "second"
        return cls(label, dtype, int(present.astype("int64").min()), present.dt.unit, unit)

    def to_numbers(self, series: pd.Series) -> Floats:
        """Return the distances from the origin, with NaN for a missing x."""
        series, kind = _instants(tidy(series)), _kind(pd.api.types.pandas_dtype(self.dtype))
        if series.empty:
            return np.zeros(0)
        if _kind(series.dtype) != kind:
            if kind != "numbers" and pd.api.types.infer_dtype(series) == "string":
                return self.to_numbers(self._parse(series))
            raise ValueError(
                f"'{series.name}' holds {_kind(series.dtype)}, but the fit's x holds {kind}. "
                "Convert it to the same."
            )
        if kind != "numbers":
            # A divisor in nanoseconds could overflow past 292 years.
            distance = (series - self._start) / np.timedelta64(_SECONDS[self.unit], "s")
            return distance.to_numpy(float, na_value=np.nan)
        if series.dtype.kind in "iu" and isinstance(self.origin, int):
            return (series.astype("Int64") - self.origin).to_numpy(float, na_value=np.nan)
        return as_floats(series) - self.origin

    def to_length(self, name: str, length: Any) -> float:
        """Return a distance along x, given as a number for numbers and as a duration for times."""
        if isinstance(length, Real) == bool(self.unit):
            cure = "a duration, such as '10D'" if self.unit else "a number"
            raise ValueError(f"{name}={length!r} is not in the units of x. Give {cure}.")
        return float(
            pd.Timedelta(length).total_seconds() / _SECONDS[self.unit] if self.unit else length
        )

    def scale_to(self, other: Axis) -> float:
        """Return how many of the other axis's units make one of this one's."""
        return _SECONDS.get(self.unit, 1) / _SECONDS.get(other.unit, 1)

    def from_numbers(self, numbers: Floats) -> pd.Series:
        """Return x in the user's terms. Periods come back as instants, and integers as floats."""
        if self.unit:
            tick, a_second = ("ns", 1e9) if self.resolution == "ns" else ("us", 1e6)
            ticks = np.round(numbers * _SECONDS[self.unit] * a_second)
            distance = pd.TimedeltaIndex(ticks.astype(f"m8[{tick}]"))
            return pd.Series(self._start + distance, name=self.label)
        if isinstance(self.origin, int) and abs(self.origin) > 2**53:
            return pd.Series(np.round(numbers), name=self.label).astype("Int64") + self.origin
        return pd.Series(numbers + self.origin, name=self.label)

    @property
    def _start(self) -> Any:
        dtype: Any = pd.api.types.pandas_dtype(self.dtype)
        if _kind(dtype) == "durations":
            return pd.Timedelta(np.array(self.origin, f"m8[{self.resolution}]")[()])
        start = pd.Timestamp(np.array(self.origin, f"M8[{self.resolution}]")[()])
        return start.tz_localize("UTC").tz_convert(dtype.tz) if hasattr(dtype, "tz") else start

    def _parse(self, text: pd.Series) -> pd.Series:
        """Read ISO 8601 dates, in the fit's time zone unless they name one, or durations."""
        if isinstance(self._start, pd.Timedelta):
            return pd.to_timedelta(text)
        has_offset, zone = text.str.contains(_ENDS_IN_OFFSET, na=False), self._start.tz
        if has_offset.any() and (text.notna() & ~has_offset).any():
            raise ValueError(f"'{text.name}' mixes times with and without a zone. Give all one.")
        times = pd.to_datetime(text, format="ISO8601", utc=bool(has_offset.any()))
        if has_offset.any():
            return times
        local = times.dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
        why = f"which the clocks in {zone} skipped or repeated. Add its offset, such as +01:00"
        refuse_first(text, local.isna() & times.notna(), why)
        return local
