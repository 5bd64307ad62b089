"""Tables of events: which column is which, and rows of any number type as `Events`."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np

from evslomo.core import Events, InputError
from evslomo.core.events import COLUMN_NAMES, coordinates
from evslomo.io.tables.units import named_unit, to_microseconds

_USUAL_ORDERS = ("txyp", "xypt", "xytp", "tpxy")


def name_words(name: str) -> list[str]:
    """The words of a column's name, in lower case: "ExposureTime [µs]" has three."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def parse_name(name: str) -> tuple[str | None, str | None]:
    """The role (x, y, t or p) and the time unit in a column's name, such as "Time [µs]"."""
    words = name_words(name)
    roles = (role for word in words for role, names in COLUMN_NAMES.items() if word in names)
    unit = next(filter(None, map(named_unit, words)), None)
    return next(roles, "t" if unit else None), unit


def named_columns(names: Sequence[str]) -> tuple[list[int], str | None] | None:
    """The places of x, y, t and p among column names, and the time unit; None unless all are."""
    parsed = [parse_name(name) for name in names]
    places = []
    for role in "xytp":
        found = [n for n, (other, _) in enumerate(parsed) if other == role]
        if len(found) > 1:  # Prefer "t" to "trigger_t".
            found = [n for n in found if names[n].casefold() in COLUMN_NAMES[role]]
        if len(found) != 1:
            return None
        places += found
    return places, parsed[places[2]][1]


def column_order(path: Path, rows: np.ndarray, given: str | None) -> list[int]:
    """The places of x, y, t and p in a table without names, from an option or from some rows.

    Without the option, x is taken to come just before y.
    """
    if given:
        names = re.split(r"[,;\s]+", given.strip())
        names = list(names[0]) if len(names) == 1 else names
        if len(names) > rows.shape[1] or not (named := named_columns(names)):
            raise InputError(
                f"--columns {given} does not fit the {rows.shape[1]} columns of {path}.",
                "Name t, x, y and p once each, and _ for a column to skip: --columns _,t,x,y,p.",
            )
        return named[0]
    fitting = _fitting(rows) if rows.shape[1] == 4 else []
    if len(fitting) != 1:
        choices = " or ".join(",".join(order) for order in fitting or ["txyp", "xypt", "xytp"])
        raise InputError(
            f"The order of the {rows.shape[1]} columns in {path} is not clear from their values.",
            f"Name them with --columns, such as {choices}.",
        )
    return [fitting[0].index(role) for role in "xytp"]


def _fitting(rows: np.ndarray) -> list[str]:
    """The orders that the rows allow, less those that they suit less well than another."""
    merits = {}
    for order in _USUAL_ORDERS:
        x, y, t, p = (rows[:, order.index(role)].astype(np.float64) for role in "xytp")
        steps = np.diff(t)
        rising = -steps[steps < 0].sum() <= 0.5 * steps[steps > 0].sum() or _trends(t)
        if rising and np.isin(p, (-1, 0, 1)).mean() > 0.9 and np.median(np.maximum(x, y)) < 2**14:
            merits[order] = (len(np.unique(t)) > 2, np.all(x % 1 + y % 1 == 0), np.all(steps >= 0))
    return [order for order in merits if merits[order] == max(merits.values())]


def _trends(values: np.ndarray) -> bool:
    """Whether each quarter is later than the one before, as in slightly unsorted times."""
    quarters = np.array_split(values, 4)
    return len(values) >= 64 and all(
        np.quantile(a, 0.9) <= np.quantile(b, 0.1) for a, b in pairwise(quarters)
    )


def as_events(columns: Sequence[np.ndarray], unit: str) -> Events:
    """Columns x, y, t and p as `Events`, left in their order and with their own polarities."""
    x, y, t, p = columns
    with np.errstate(over="ignore", invalid="ignore"):
        x, y = coordinates(x, y)
    return Events(x, y, np.ascontiguousarray(to_microseconds(t, unit)), p)
