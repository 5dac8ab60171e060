"""KL and mutual information from samples, and drift between two tables."""

import json
import math
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from kldiv import _core
from kldiv._arrays import to_doubles

_NUMBER, _DATE, _TEXT = range(3)


@dataclass(frozen=True)
class Estimate:
    """A value in nats, with a 95% interval. Both are cut off at 0.

    Attributes:
        pvalue: Against P = Q, if permutations were asked for.
        saturated: The rows are too few to show all of it, so the truth may be far larger.
    """

    value: float
    stderr: float
    interval: tuple[float, float]
    pvalue: float | None
    saturated: bool
    method: str

    def __float__(self) -> float:
        return self.value

    def __str__(self) -> str:
        low, high = self.interval
        text = f"{self.value:.4g} nats"
        if self.stderr > 0:
            text += f" (95% interval {low:.3g} to {high:.3g})"
        if self.saturated:
            return f"at least {text}: the samples cannot show more"
        return f"{text}: within noise of zero" if low == 0 and self.method != "exact" else text


def _estimate(fields: tuple[Any, ...]) -> Estimate:
    value, stderr, interval, pvalue, saturated = fields
    pvalue = None if math.isnan(pvalue) else pvalue
    return Estimate(value, stderr, interval, pvalue, saturated, "nearest neighbours")


def _numbered(column: NDArray[Any]) -> tuple[NDArray[np.float64], bool]:
    """A column as numbers, and whether those are codes for labels."""
    if column.dtype.kind in "iu":  # Doubles would merge the neighbours of a large integer.
        return (column - column.min() if (column > 2**53).any() else column).astype(
            np.float64
        ), False
    if column.dtype.kind in "Mm":
        return np.where(np.isnat(column), np.nan, column.astype(np.float64)), False
    if column.dtype.kind not in "OSUT":
        return to_doubles(column, "a sample"), False
    texts, codes = np.unique(column.astype(str), return_inverse=True)
    with suppress(TypeError, ValueError):
        numbers = column.astype(np.float64)
        if column.dtype == object and not any(isinstance(x, str) for x in column):
            return numbers, False
        if len(np.unique(numbers)) == len(texts):  # Whole numbers in text are codes.
            return numbers, bool((numbers == numbers.round()).all())
    missing = np.isin(texts, ["None", "nan", "<NA>", "NaT"])[codes]
    missing[missing] = [not isinstance(x, (str, bytes)) for x in column[missing]]
    return np.where(missing, np.nan, codes), True


def _coded(*samples: Any) -> tuple[list[NDArray[np.float64]], bool]:
    """The samples as numbers, and whether any are codes. Their labels are numbered together."""
    if any(np.ma.is_masked(x) for x in samples):
        raise ValueError("A sample has masked entries. Leave their rows out.")
    arrays = [to_doubles(x, "a sample") if hasattr(x, "is_cpu") else np.asarray(x) for x in samples]
    unfit = len({x.shape[1:] for x in arrays}) > 1 or any(
        x.ndim not in (1, 2) or not x.size for x in arrays
    )
    categories = getattr(getattr(samples[0], "dtype", None), "ordered", None) is False
    if unfit or all(x.dtype.kind == "f" for x in arrays):
        return [to_doubles(x, "a sample") for x in arrays], categories
    pooled = np.concatenate(arrays)
    columns, labels = zip(*map(_numbered, pooled.reshape(len(pooled), -1).T), strict=True)
    return np.split(np.column_stack(columns), [len(x) for x in arrays[:-1]]), categories or any(
        labels
    )


def estimate_kl(
    x: ArrayLike, y: ArrayLike, *, interval: bool = True, permutations: int = 0, seed: int = 0
) -> Estimate:
    """KL(P‖Q) from x ~ P and y ~ Q: vectors, or a row for each point.

    Data frames with the same columns are matched by name.
    `permutations`, such as 999, asks for a p-value; `seed` is for those alone.
    """
    names = [list(getattr(sample, "columns", [])) for sample in (x, y)]
    if names[0] != names[1] and set(names[0]) == set(names[1]):
        y = np.asarray(y)[:, [names[1].index(name) for name in names[0]]]
    (first, second), _ = _coded(x, y)
    return _estimate(_core.estimate_kl(first, second, interval, permutations, seed))


def mutual_information(x: ArrayLike, y: ArrayLike | None = None) -> Estimate:
    """From paired samples of numbers, labels or vectors; or exactly, from one joint table."""
    if y is None:
        value = _core.table_information(to_doubles(x, "the table"))
        return Estimate(value, 0.0, (value, value), None, False, "exact")
    ([first], x_labels), ([second], y_labels) = _coded(x), _coded(y)
    return _estimate(_core.mutual_information(first, x_labels, second, y_labels))


@dataclass(frozen=True)
class Drift:
    """The findings of `kldiv drift --json`. `str` gives the command's text."""

    drift: bool
    columns: list[dict[str, Any]]
    joint: dict[str, Any] | None
    skipped: list[dict[str, str]]
    text: str = field(repr=False)
    _page: str = field(repr=False)

    def __str__(self) -> str:
        return self.text

    def html(self) -> str:
        """The command's page."""
        return self._page


def _column(
    name: Any, series: Any, as_text: bool
) -> tuple[str, int, NDArray[np.float64], list[str]]:
    pandas = sys.modules.get("pandas")
    kind = getattr(getattr(series, "dtype", None), "kind", None)
    if pandas is not None and isinstance(series, pandas.Series):
        if kind == "O" or as_text:
            codes, uniques = pandas.factorize(series)
            return str(name), _TEXT, codes.astype(np.float64), [*map(_spelled, uniques)]
        if kind == "M":
            series = series.to_numpy("datetime64[us]")
        elif kind != "m":
            series = series.to_numpy(np.float64, na_value=np.nan)
    if np.ma.is_masked(series):
        series = series.tolist()  # With None for each masked entry
    values = np.asarray(series)
    if values.ndim != 1:
        raise ValueError(
            f"drift: column {name!r} must be one vector, but has the shape {values.shape}."
        )
    if values.dtype.kind in "Mm" and not as_text:
        origin = np.zeros((), values.dtype)
        seconds = (values - origin) / np.timedelta64(1, "s")
        return str(name), _DATE if values.dtype.kind == "M" else _NUMBER, seconds, []
    if values.dtype.kind in "iufb" and not as_text:
        return str(name), _NUMBER, to_doubles(values, str(name)), []
    known: dict[Any, int] = {None: -1}
    codes = np.array([known.setdefault(x, len(known) - 1) for x in values.tolist()], np.float64)
    return str(name), _TEXT, codes, [*map(_spelled, known)][1:]


def _spelled(value: Any) -> str:
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def drift(
    reference: Any,
    current: Any,
    *,
    alpha: float = 0.01,
    bins: int = 10,
    date_order: Literal["dmy", "mdy"] | None = None,
) -> Drift:
    """Test each column of `current` against `reference`: data frames, or dictionaries of columns.

    Args:
        alpha: The chance of any false alarm.
        bins: The most quantile bins.
        date_order: For text such as "01/02/2024".
    """
    orders = [None, "dmy", "mdy"]
    if date_order not in orders:
        raise ValueError(f'date_order must be "dmy" or "mdy", but is {date_order!r}.')
    for table in (reference, current):
        if not (isinstance(table, Mapping) or hasattr(table, "columns")):
            raise TypeError(
                f"drift takes data frames or dictionaries, but got {type(table).__name__}."
            )
    first = [
        _column(name, reference[name], False) for name in getattr(reference, "columns", reference)
    ]
    texts = {column[0] for column in first if column[1] == _TEXT}
    second = [
        _column(name, current[name], str(name) in texts)
        for name in getattr(current, "columns", current)
    ]
    figures, text, html = _core.drift(first, second, alpha, bins, orders.index(date_order))
    fields = json.loads(figures)
    return Drift(fields["drift"], fields["columns"], fields["joint"], fields["skipped"], text, html)
