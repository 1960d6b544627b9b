"""How `leanhmm fit` picks the number of states, and says so."""

from typing import Any

import leanhmm as lh

_MOST_CHOSEN, _LEAST_GAIN, _CHOOSING_SAMPLES = 6, 0.005, 50_000


def _with_rare_levels(y: list[Any], size: int) -> int:
    """Add states for as long as each finds a level of its own, and does not split one."""
    import numpy as np

    best = lh.fit(y, size, covariance="tied", tol=1e-6)
    entries = np.concatenate([lh.events(path)[0] for path in lh.decode(best.model, y)])
    if np.bincount(entries, minlength=size).min() < 2 < best.n_samples // 10_000:
        return 0  # A level that a long record visits once is an artefact.
    spacing = np.diff(best.model.emission.levels()).min()
    for _ in range(3):
        more = lh.fit(y, best.model.n_states + 1, covariance="tied", tol=1e-6)
        gaps = np.diff(more.model.emission.levels()) / spacing
        if more.bic > best.bic or more.notices or gaps.min() < 0.7 or gaps.max() > 3:
            break
        best = more
    return best.model.n_states


def choose(y: list[Any], options: dict[str, Any], lines: list[str]) -> int:
    """Count the levels, or else use BIC.

    On long real data BIC alone keeps adding states for slight flaws in the noise model, so each must earn more.
    """
    from leanhmm.learning.selection import separate_peaks

    plain = options["family"] in (None, "gaussian") and not options["drift"] and y[0].dtype.kind == "f"
    peaks = separate_peaks(y) if plain else 1
    if peaks > 1 and (size := _with_rare_levels([each[:_CHOOSING_SAMPLES] for each in y[:20]], peaks)):
        options["covariance"] = "tied"
        rare = f", and the fit found {size - peaks} more too rare to show there" * (size > peaks)
        lines.append(f"Chose {size} states with one noise level: the histogram has {peaks} separate peaks{rare}.")
        return size
    share = min(_CHOOSING_SAMPLES / sum(map(len, y)), 1)
    y = [each[(cut := int(len(each) * (1 - share) / 2)) : len(each) - cut] for each in y]
    count = sum(map(len, y))
    selection = lh.select(y, most=_MOST_CHOSEN, least_gain=_LEAST_GAIN, **options, tol=1e-6)
    size = selection.best.model.n_states
    lines += [
        f"Chose {size} state(s) by BIC on {count:,} samples, with each needing to gain {_LEAST_GAIN} nats a sample:",
        repr(selection),
    ]
    if size == _MOST_CHOSEN:
        lines.append(
            "Note: no more are tried. Correlated noise or drift looks like more states: try --ar 1 or --drift."
        )
    return size
