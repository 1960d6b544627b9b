"""The report: one HTML file that needs nothing else."""

import base64
import functools
import html
import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

import leanhmm as lh
from leanhmm import plot
from leanhmm.io.atomic import atomic_write
from leanhmm.io.clock import as_numbers
from leanhmm.io.recordings import Recording
from leanhmm.models.describe import describe
from leanhmm.models.printing import table

_DETAIL, _CHECKED = 600, 200_000
_STYLE = """
body { font: 16px/1.5 system-ui, sans-serif; color: #222; background: #fff; max-width: 1050px }
body { margin: 2em auto; padding: 0 1em }
h1 { font-size: 1.6em; overflow-wrap: anywhere } h2 { font-size: 1.2em; margin-top: 1.8em }
pre { background: #f5f5f5; padding: 1em; overflow-x: auto; font-size: 14px } img { width: 100% }
figure { margin: 1em 0 } figcaption { color: #555; font-size: 14px }
.pair { display: grid; grid-template-columns: repeat(auto-fit, minmax(min(420px, 100%), 1fr)); gap: 0 2em }
"""


def picture(draw: Callable[..., Any], width: float, kind: str = "png") -> bytes:
    figure, out = Figure((width, 3.5), layout="constrained"), io.BytesIO()
    draw(ax=figure.subplots())
    figure.savefig(out, format=kind, dpi=130)
    return out.getvalue()


def _figure(draw: Callable[..., Any], caption: str, width: float = 5.6) -> str:
    data, caption = base64.b64encode(picture(draw, width)).decode(), html.escape(caption)
    return (
        f'<figure><img alt="{caption}" src="data:image/png;base64,{data}"><figcaption>{caption}</figcaption></figure>'
    )


def steady(model: Any, y: list[Any]) -> tuple[Any, list[Any]]:
    """Return the model and the data with any drift taken off."""
    if not model.drift:
        return model, y
    return model.with_noise(model.ar), [values - drift for values, drift in zip(y, lh.baseline(model, y), strict=True)]


def _checks(model: Any, y: list[Any]) -> tuple[list[str], list[Any]]:
    """Return findings in words, and the pseudo-residuals if the family has them."""
    enough = 1 + int(np.searchsorted(np.cumsum([len(each) for each in y]), _CHECKED))
    y = [each[: max(min(_CHECKED, 20_000_000 // len(model.initial)), 100)] for each in y[:enough]]
    sure = np.mean(np.concatenate([laws.max(axis=1) for laws in lh.smooth(model, y)]))
    findings = [f"If the model is right, {sure:.1%} of the samples are decoded correctly."]
    if model.emission.family not in ("gaussian", "poisson"):
        return findings, []
    residuals = lh.pseudo_residuals(model, y)
    joined = np.concatenate(residuals)
    if len(joined := joined[np.isfinite(joined)]) < 10 or not joined.std():
        return findings, []
    memory, far = np.corrcoef(joined[1:], joined[:-1])[0, 1], np.count_nonzero(np.abs(joined) > 4)
    findings += [
        f"Successive forecast errors have a correlation of {memory:.2f}. "
        + (
            "The model misses some memory, so the figure above is too hopeful: try --ar 1, --drift or more states."
            if abs(memory) > max(0.1, 3 / len(joined) ** 0.5)
            else "That is close to the 0 of a right model."
        ),
        f"{far:,} of {len(joined):,} samples lie over 4 deviations from their forecast; "
        f"chance gives {6.3e-5 * len(joined):.2g}.",
    ]
    return findings, residuals


def write_report(path: Path, title: str, model: Any, recording: Recording) -> dict[str, Any]:
    """Write the page, and return its main figures."""
    drifts, parameters, (model, y) = (
        model.drift,
        describe(model, recording.interval),
        steady(model, recording.sequences),
    )
    states, score, count = lh.decode(model, y), sum(lh.log_likelihood(model, y)), sum(map(len, y))
    findings, residuals = _checks(model, y)
    which, _, lengths = map(np.concatenate, zip(*map(lh.events, states), strict=True))
    stays, held, step = np.bincount(which), np.bincount(which, lengths), recording.interval or 1
    rows = (
        [state, f"{held[state] / count:.2%}", f"{stays[state]:,}", f"{step * held[state] / stays[state]:.4g}"]
        for state in np.flatnonzero(stays)
    )
    occupancy = table(["state", "share of time", "stays", "mean stay"], rows, int(np.count_nonzero(stays)))
    timing: dict[str, Any] = {"interval": recording.interval, "name": recording.name}
    origin = 0.0
    if recording.times and len(y) == 1 and (first_time := as_numbers(recording.times[0][:1])) is not None:
        origin = first_time[0] / step if abs(first_time[0]) < 1e6 else 0.0  # Dates count from the first.
    summary = f"{count:,} samples" + f" in {len(y):,} sequences" * (len(y) > 1)
    summary += (
        f", {step:g} apart. Times are in the file's unit; seconds for dates and ABF"
        if recording.interval
        else ". Times are in samples"
    )
    parts = [
        f"<h1>{html.escape(title)}</h1><p>{summary}. Log-likelihood {score:,.2f}, or {score / count:.4f} a sample.</p>",
        *(f"<p><b>Note:</b> {html.escape(notice)}.</p>" for notice in filter(None, [recording.notice])),
        "<h2>Signal and states</h2>",
        _figure(
            functools.partial(plot.trace, model, y, states, start=origin, **timing),
            f"The whole recording{', less its estimated baseline' * bool(drifts)}. Even a one-sample event shows.",
            11,
        ),
    ]
    if len(y[0]) > 3 * _DETAIL and len(which) > 30:
        changes = np.flatnonzero(np.diff(states[0]))
        first = max(int(changes[len(changes) // 2]) - _DETAIL // 2, 0) if len(changes) else 0
        span = np.s_[first : first + _DETAIL]
        draw = functools.partial(plot.trace, model, y[0][span], states[0][span], start=origin + first, **timing)
        parts.append(_figure(draw, f"A close-up of {_DETAIL} samples.", 11))
    pictures = [
        _figure(
            functools.partial(plot.histogram, model, y, states, name=recording.name),
            "The values, and what each state accounts for.",
        ),
        *(
            [_figure(functools.partial(plot.residuals, residuals), "A right model keeps the dots on the line.")]
            if residuals
            else []
        ),
    ]
    if model.n_states <= 5000 and len(which) > 2 * len(y):
        caption = (
            "Decoded stays (dots) and the model's (dashes). Decoding misses the briefest, which lengthens the rest."
        )
        pictures.append(
            _figure(functools.partial(plot.dwell_times, model, states, interval=recording.interval), caption)
        )
    if 1 < model.n_states <= 5000:
        pictures.append(
            _figure(functools.partial(plot.transitions, model), "The probability of each move in one step.")
        )
    parts += [
        f"<h2>Model</h2><pre>{html.escape(parameters)}</pre><h2>Decoded states</h2><pre>{html.escape(occupancy)}</pre>",
        f"<h2>Checks</h2><ul>{''.join(f'<li>{html.escape(each)}</li>' for each in findings)}</ul>",
        f'<div class="pair">{"".join(pictures)}</div>',
    ]
    head = (
        f'<meta charset="utf-8"><meta name="viewport" content="width=device-width"><title>{html.escape(title)}</title>'
    )
    with atomic_write(path) as file:
        page = f'<!doctype html><html lang="en"><head>{head}<style>{_STYLE}</style></head>'
        page += f"<body>{''.join(parts)}</body></html>\n"
        file.write(page.encode(errors="replace"))
    return {"samples": count, "log_likelihood": score, "checks": findings, "output": str(path)}
