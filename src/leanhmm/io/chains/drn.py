"""Storm's `.drn` files, which hold transitions, labels and rewards together."""

import collections
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import scipy.sparse

from leanhmm.compute.arrays import Array, Floats
from leanhmm.io.atomic import compressed_write
from leanhmm.io.chains.companions import checked_names, masks_of, words_by_state, written_labels
from leanhmm.io.chains.entries import Entries, error_at, index, number, numbered_lines, without_deadlocks
from leanhmm.models.chain import MOST_STATES, MarkovChain

_STATE = re.compile(r"state\s+(\S+)\s*(?:!\s*(\S+)\s*)?(?:\[(.*?)\])?(.*)")
_LABEL = re.compile(r'"([^"]*)"|(\S+)')
_AT_ONCE = 1 << 16


def _read_header(lines: Iterator[tuple[int, str]], path: Path) -> tuple[int, bool, list[str], dict[str, str], int]:
    """Return the number of states, whether time is continuous, the rewards' names, the placeholders, and the line."""
    values: dict[str, list[str]] = collections.defaultdict(list)
    places, key, line = {}, "", 1
    for line, text in lines:
        if text.startswith("@"):
            key, _, text = (part.strip() for part in text.partition(":"))
            places[key] = line
        elif not key:
            raise error_at(path, line, f"expected '@type:', got {text[:40]!r}")
        if key == "@model":
            break
        values[key] += [text] if text else []
    else:
        raise error_at(path, line, "the header does not end in '@model'. Is the file cut short?")
    kind, size = "".join(values["@type"]).upper(), "".join(values["@nr_states"])
    if kind not in ("DTMC", "CTMC"):
        raise error_at(path, places.get("@type", 1), f"the type is {kind!r}, but a Markov chain is a DTMC or a CTMC")
    if values["@parameters"] or re.search("parametric|interval|function", "".join(values["@value_type"]).lower()):
        place = places["@parameters" if values["@parameters"] else "@value_type"]
        raise error_at(path, place, "parametric and interval models are not chains of numbers")
    if not (size.isdecimal() and len(size) < 19 and 0 < int(size) <= MOST_STATES):
        raise error_at(path, places.get("@nr_states", line), f"@nr_states must be 1 to {MOST_STATES:,}, got {size!r}")
    placeholders = {name.strip(): value for name, _, value in (text.partition(":") for text in values["@placeholders"])}
    return int(size), kind == "CTMC", " ".join(values["@reward_models"]).split(), placeholders, line


def read(path: Path) -> tuple[scipy.sparse.csr_array, bool, dict[str, Array], dict[str, Floats]]:
    lines = ((line, text) for line, text in numbered_lines(path) if not text.startswith("//"))
    n, continuous, names, placeholders, header_line = _read_header(lines, path)
    members: dict[str, list[int]] = collections.defaultdict(list)
    earned: dict[bool, list[tuple[int, int, float]]] = {False: [], True: []}  # By whether it is an action's.
    entries, rows = Entries(path), []
    state, actions, line = -1, 0, header_line
    exit_rates, flows = [], []

    def value_of(text: str) -> float:
        return number(placeholders.get(text.strip(), text).strip())

    def note_rewards(listed: str | None, of_action: bool) -> None:
        values = list(map(value_of, listed.split(","))) if listed and listed.strip() else []
        names.extend(f"reward{count or ''}" for count in range(len(names), len(values)))  # Storm may leave out a name.
        earned[of_action] += [(which, state, value) for which, value in enumerate(values) if value]

    for line, text in lines:
        try:
            if match := text.startswith("state") and _STATE.fullmatch(text):
                state, actions = state + 1, 0
                if index(match[1], n) != state:
                    raise ValueError(f"expected state {state}, got {match[1]}")
                exit_rates.append((value_of(match[2]) if match[2] else np.nan, line))
                flows.append(0.0)
                note_rewards(match[3], False)
                for quoted, plain in _LABEL.findall(match[4]):
                    members[quoted or plain].append(state)
            elif state < 0:
                raise ValueError(f"expected 'state 0', got {text[:40]!r}")
            elif text.startswith("action"):
                if (actions := actions + 1) > 1:
                    raise ValueError(f"state {state} has several actions, so this is an MDP and not a Markov chain")
                note_rewards(text.partition("[")[2].partition("]")[0], True)
            else:
                target, colon, value = text.partition(":")
                if not colon:
                    raise ValueError(f"expected 'target : value', got {text[:40]!r}")
                rows.append((state, index(target.strip(), n), weight := value_of(value), line))
                flows[state] += weight
                if len(rows) == _AT_ONCE:
                    entries.add_rows(rows)
        except ValueError as error:
            raise error_at(path, line, str(error)) from None
    if state + 1 < n:
        raise error_at(path, line, f"the header promises {n:,} states, but there are {state + 1:,}. Is it cut short?")
    entries.add_rows(rows)
    matrix, _ = entries.matrix(n, continuous, header_line)
    for (rate, line), flow in zip(exit_rates, flows, strict=True):
        if continuous and abs(rate - flow) > 1e-4 * rate:
            raise error_at(path, line, f"the exit rate is {rate:g}, but the rates sum to {flow:g}. Is it cut short?")

    # An action's reward is earned at each jump: once a step, or at the exit rate.
    rewards = {name: np.zeros(n) for name in names}
    for of_action, found in earned.items():
        for which, state, amount in found:
            rewards[names[which]][state] += amount * (flows[state] if of_action and continuous else 1)
    return matrix, continuous, masks_of(members, n, path), rewards


def write(chain: MarkovChain, path: Path) -> None:
    matrix, n, labels = without_deadlocks(chain), chain.n_states, written_labels(chain)
    names = [name if re.fullmatch(r"\w+", name) else f'"{name}"' for name in checked_names(list(labels), spaces=True)]
    endings = words_by_state(names, list(labels.values()), n)
    rewards, rates = np.array(list(chain.rewards.values())).reshape(-1, n).T, matrix.sum(axis=1)
    header = (
        f"@type: {'CTMC' if chain.continuous else 'DTMC'}\n@parameters\n\n"
        f"@reward_models\n{' '.join(checked_names(list(chain.rewards), spaces=False))}\n"
        f"@nr_states\n{n}\n@nr_choices\n{n}\n@model\n"
    )
    with compressed_write(path) as file:
        file.write(header.encode())
        for first in range(0, n, _AT_ONCE):
            part, lines = matrix[first : first + _AT_ONCE], []
            edges = list(map("\t\t{} : {!r}\n".format, part.indices.tolist(), part.data.tolist()))
            for state, start, stop in zip(range(first, n), part.indptr, part.indptr[1:], strict=False):
                rate = f" !{float(rates[state])!r}" if chain.continuous else ""
                earned = f" {rewards[state].tolist()}" if chain.rewards else ""
                lines += [f"state {state}{rate}{earned}{endings[state]}\n\taction 0\n", *edges[start:stop]]
            file.write("".join(lines).encode())
