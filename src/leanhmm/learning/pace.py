"""How long the next block is.

Each block gives about one step of EM. Long blocks are cheap and precise, but a model that is far from its goal
needs many steps. So blocks grow while successive moves of the model point in unrelated directions, which is
noise, and shrink while they point the same way. States that overlap hold them back too: EM then creeps, and
its drift is lost in the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from leanhmm.compute.arrays import Floats
from leanhmm.learning.running import Running, Schedule
from leanhmm.models.emissions import Emission
from leanhmm.models.hmm import HMM

LONGEST_BLOCK = 1 << 18
FIRST_BLOCK = 50  # A first update from fewer samples tends to merge the states for good.
_SHORTEST_BLOCK, _LONGEST_FINE_BLOCK = 24, 1 << 14


class Pace(NamedTuple):
    wanted: float = 0.0  # Samples.
    move: Floats = np.empty(0)  # The model's last, as a unit vector. Each parameter counts by its precision.

    def after(self, old: HMM, running: Running, size: int) -> "Pace":
        """Return the pace after a block of `size` samples has moved the model on from `old`."""
        new, weights = running.model, np.sqrt(running.visits)
        n, own = len(new.initial), new.emission.own_statistics()
        emitted = (own - new.emission.rebased(old.emission.own_statistics(), old.emission)) / np.sqrt(np.abs(own) + 0.5)
        jumps = 2 * (np.sqrt(new.transition.own_counts()) - np.sqrt(old.transition.own_counts()))
        move = np.concatenate((jumps * new.transition.per_count(weights[n:]), emitted * weights[:n, None]), axis=None)
        move /= math.sqrt(np.square(move).sum()) + 1e-300
        # In standard deviations of what chance gives.
        persistence = (move * self.move).sum() * math.sqrt(len(move)) if len(move) == len(self.move) else 0.0
        return Pace(size * math.exp(min(max(0.45 - 0.3 * persistence, -0.2), 0.7)), move)

    def block_size(self, running: Running, schedule: Schedule, *, per_sample: bool) -> int:
        """`per_sample` is for the paper's methods, which stay close to an update after every sample."""
        n = len(running.model.initial)
        seen = float(running.visits[:n].sum())
        # States that have hardly been visited would be pulled onto their neighbours' levels.
        least = min(_SHORTEST_BLOCK * max(n - 1, 1) ** 1.5, 4096)
        if not seen:
            size = max(FIRST_BLOCK, least * min(n - 1, 6))
        elif per_sample or schedule.exponent == 1:
            size = max(min(seen / 64, _LONGEST_FINE_BLOCK), least)
        else:
            wanted = max(self.wanted, 2 * seen**schedule.exponent)
            size = max(min(wanted, (seen + 200) * _largest_share(running.model.emission, seen)), least)
        if schedule.half_life is not None:
            size = min(size, schedule.half_life / 8)
        return int(min(max(size, _SHORTEST_BLOCK), LONGEST_BLOCK))


def _largest_share(emission: Emission, seen: float) -> float:
    """Return the longest block, as a share of the samples seen. It rises once EM has had its steps."""
    order = np.argsort(emission.levels())
    overlap = float(emission.overlap(order[:-1], order[1:]).max(initial=0.0))
    share = max(3 * (1 - overlap) ** 3, 1 / 128, math.sqrt(seen) / 6000)
    return min(share * (1 + seen * share**2 / 20), 0.7)
