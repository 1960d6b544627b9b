"""Models as plain text."""

from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from leanhmm.compute.arrays import Array
from leanhmm.models.chain import MarkovChain
from leanhmm.models.hmm import HMM
from leanhmm.models.kinetics import kinetics
from leanhmm.models.printing import MOST_COLUMNS, MOST_ROWS, table
from leanhmm.models.transitions import Lumped


def _numbers(values: Array) -> list[str]:
    """Four digits, and more where the values differ only past those."""
    spread, size = np.ptp(values), np.abs(values).max()
    digits = 4 + int(np.clip(np.log10(size / spread), 0, 11)) if spread else 4
    return [f"{value:.{digits}g}" for value in values[:MOST_ROWS]]


def describe(model: HMM | MarkovChain, interval: float | None = None) -> str:
    if isinstance(model, MarkovChain):
        return _describe_chain(model)
    parts = _describe_sources(model, interval) if model.is_superposed else [_describe_hmm(model.plain, interval)]
    if model.ar is not None:
        parts.append(f"Autoregressive noise: {', '.join(_numbers(model.ar))}. The deviation above is its white part's.")
    if model.drift:
        parts.append(f"The baseline drifts, and is estimated over {model.drift:,.0f} samples.")
    return "\n".join(parts)


def _describe_sources(model: HMM, interval: float | None) -> list[str]:
    unit, (means, variances) = "time units" if interval else "samples", model.plain.emission.moments()
    parts = [
        f"Sum of {sum(model.copies)} sources, {model.n_states:,} joint states. "
        f"Baseline {means[0]:.6g}, noise {variances[0] ** 0.5:.4g}."
    ]
    for index, (found, copies) in enumerate(zip(kinetics(model, interval or 1.0), model.copies, strict=True), 1):
        k = len(found.rates)
        header = ["state", "amplitude", f"mean stay ({unit})", *(f"rate to {state}" for state in range(k))]
        cells = np.column_stack([found.amplitudes, found.dwell_times, found.rates])
        parts += [
            f"Source {index}{f', {copies} copies' * (copies > 1)}: open probability {found.open_probability:.4g}, "
            f"mean open time {found.mean_open_time:.4g} {unit}, mean closed time {found.mean_closed_time:.4g} {unit}",
            table(header, ([state, *(f"{value:.4g}" for value in row)] for state, row in enumerate(cells)), k),
        ]
    return parts


def _describe_chain(chain: MarkovChain) -> str:
    time = "continuous" if chain.continuous else "discrete"
    parts = [f"Markov chain in {time} time, of {chain.n_states:,} states and {chain.n_transitions:,} transitions"]
    if chain.labels:
        rows = ((name, f"{np.count_nonzero(mask):,}") for name, mask in chain.labels.items())
        parts.append(table(["label", "states"], rows, len(chain.labels)))
    if chain.rewards:
        parts.append(f"Rewards: {', '.join(chain.rewards)}")
    return "\n".join([*parts, *(_matrix(chain.transition) if chain.n_states <= MOST_COLUMNS else [])])


def _matrix(matrix: csr_array, tiny: float = 0.0) -> list[str]:
    if (m := matrix.shape[0]) > MOST_COLUMNS:
        return [f"{matrix.nnz:,} transitions"]
    rows = (
        [state, *("~0" if 0 < value < tiny else f"{value:.4g}" for value in row)]
        for state, row in enumerate(matrix.toarray())
    )
    return ["Transitions", table(["from", *(f"to {state}" for state in range(m))], rows, m)]


def _describe_hmm(model: HMM, interval: float | None) -> str:
    transition, emission, n = model.transition, model.emission, model.transition.n_inner
    title = (
        f"{emission.family.replace('_', ' ').capitalize()} HMM of {model.n_states:,} state{'s' * (model.n_states > 1)}"
    )
    columns: dict[str, Iterable[object]] = {"state": range(n)}
    if isinstance(transition, Lumped):
        title += f", lumped from {n:,}"
        columns = {"original state": range(n), "block": transition.partition}
    for name, values in emission.parameters.items():
        if values.ndim == 1:
            columns[name.removesuffix("s")] = _numbers(values)
        elif values.ndim == 2:
            heads = model.symbols or range(values.shape[1])
            label = "P({})" if name == "probs" else name.removesuffix("s") + " {}"
            columns |= {
                label.format(head): _numbers(column)
                for head, column in zip(heads, values.T[:MOST_COLUMNS], strict=False)
            }
        elif name == "covariances" and emission.family == "multivariate_gaussian":
            columns |= {
                f"std {index}": _numbers(np.sqrt(column))
                for index, column in enumerate(emission.moments()[1].T[:MOST_COLUMNS])
            }
        elif name == "means":
            columns |= {
                f"mean {index}": _numbers(column) for index, column in enumerate(emission.moments()[0].T[:MOST_COLUMNS])
            }
    columns["initial"] = (f"{probability:.3f}" for probability in model.initial)
    matrix = transition.tocsr()
    if n == model.n_states:
        columns["mean stay" + (f" (step {interval:g})" if interval else "")] = (
            f"{(interval or 1) / (1 - stay):.4g}" if stay < 1 else "for ever" for stay in matrix.diagonal()
        )
    return "\n".join([title, table(list(columns), zip(*columns.values(), strict=False), n), *_matrix(matrix, 1e-12)])
