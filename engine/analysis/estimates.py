"""The arithmetic, on plain counts. docs/scores.md gives the methods."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from statistics import NormalDist
from typing import NamedTuple

_Z = NormalDist().inv_cdf(0.975)

Counts = tuple[int, int]
"""One task's passes, and its planned trials."""


class Interval(NamedTuple):
    low: float
    high: float


def clustered_interval(tasks: Sequence[Counts]) -> Interval:
    """Wilson's 95% interval, on an effective sample size with tasks as clusters."""
    passes, trials = sum(c for c, _ in tasks), sum(n for _, n in tasks)
    if not trials:
        return Interval(0.0, 1.0)
    share = passes / trials
    size = _effective_size(tasks, share, trials)
    centre = (share * size + _Z**2 / 2) / (size + _Z**2)
    reach = _Z * math.sqrt(share * (1 - share) * size + _Z**2 / 4) / (size + _Z**2)
    return Interval(centre - reach if passes else 0.0, centre + reach if passes < trials else 1.0)


def _effective_size(tasks: Sequence[Counts], share: float, trials: int) -> float:
    """How many independent trials would say as much: between one a task, and all of them."""
    fewest = trials**2 / sum(n * n for _, n in tasks)  # The number of tasks, if repeats are even.
    if len(tasks) == 1 or share in (0, 1):
        return fewest  # Nothing shows how alike repeats are, so assume the worst.
    variance = sum((c - share * n) ** 2 for c, n in tasks) / trials**2
    size = min(share * (1 - share) / variance, trials) if variance else trials
    # Korn and Graubard's allowance for a variance that was estimated from few clusters.
    return max(size * (t_quantile(trials - 1) / t_quantile(len(tasks) - 1)) ** 2, fewest)


@lru_cache
def t_quantile(freedom: int) -> float:
    """Student's t at 97.5%: closed forms, then the Cornish-Fisher series, good to 0.2%."""
    if freedom == 1:
        return math.tan(math.pi * 0.475)
    if freedom == 2:
        return 0.95 * math.sqrt(2 / (1 - 0.95**2))
    z = _Z
    terms = (
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    )
    return float(sum(term / freedom**power for power, term in enumerate(terms)))


def pass_at_k(tasks: Sequence[Counts]) -> dict[int, float]:
    """The mean over tasks of 1 - C(n-c, k) / C(n, k), for each k that every task has trials for."""
    sums = [0.0] * min((n for _, n in tasks), default=0)
    for (passes, trials), alike in Counter(tasks).items():
        all_miss = 1.0
        for drawn in range(len(sums)):
            all_miss *= max(trials - passes - drawn, 0) / (trials - drawn)
            sums[drawn] += alike * (1 - all_miss)
    return {k: total / len(tasks) for k, total in enumerate(sums, 1)}


def paired_p_value(differences: Iterable[int]) -> float:
    """The exact two-sided sign-flip test. On differences of one it is McNemar's exact test."""
    moved = [each for each in differences if each]
    smaller = min(sum(d for d in moved if d > 0), -sum(d for d in moved if d < 0))
    # chances[s]: that the tasks which happen to favour one given run add up to s.
    chances = [1.0]
    for size, count in Counter(map(abs, moved)).items():
        grown = [0.0] * min(len(chances) + size * count, smaller + 1)
        ways, all_ways = 1, 2**count
        for heads in range(min(count, smaller // size) + 1):
            weight, shift = ways / all_ways, heads * size
            for total, chance in enumerate(chances[: len(grown) - shift], shift):
                grown[total] += chance * weight
            ways = ways * (count - heads) // (heads + 1)
        chances = grown
    return min(2 * math.fsum(chances), 1.0)
