"""The hit caller's loops over ``values[unit, row, gene]``. docs/methods.md explains each step."""

import math

import numpy as np

from signrate.kernels import kernel

# Sizes are counted into bins, so that nothing has to be sorted. Half of them lie below `_KNEE`.
_BINS, _KNEE = 800, 4.0
BIN_EDGES = _KNEE * np.arange(_BINS) / (_BINS - np.arange(_BINS))
STEPS, STEP = 7000, 0.002  # The grid on which statistics are counted.

_MOST_LEAD = 2.0  # The best unit counts for at most this many times the mean of the others.
_MOST_SCATTER = 25.0  # Nor does one pair add more than this many times the usual to a variance.
_VARYING_SHARE = 0.1  # A real effect varies between units by this share of its size.
_SCATTER_PRIOR = 6.0  # The degrees of freedom with which a pair's scatter is pulled to the usual.


@kernel
def _position(size: float) -> float:
    return min(_BINS * size / (size + _KNEE), _BINS - 2.0)


@kernel
def _moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From ``values[unit, gene]``, return each gene's count, sum and squared deviations."""
    n_genes = values.shape[1]
    count, total = np.zeros(n_genes, np.float32), np.zeros(n_genes, np.float32)
    squares = np.zeros(n_genes, np.float32)
    for unit in values:
        for gene in range(n_genes):
            known = unit[gene] == unit[gene]
            count[gene] += known
            total[gene] += unit[gene] if known else np.float32(0)
    for unit in values:
        for gene in range(n_genes):
            deviation = unit[gene] - total[gene] / count[gene]
            squares[gene] += deviation * deviation if deviation == deviation else np.float32(0)
    return count, total, squares


@kernel
def _usual_scatter(squares: np.ndarray, count: np.ndarray) -> float:
    """Return a row's variance between units, which no single gene can raise much."""
    variance = 1.0
    for _ in range(2):
        total, degrees, most = 0.0, 0.0, _MOST_SCATTER * max(variance, 1.0)
        for gene in range(len(count)):
            if count[gene] > 1 and squares[gene] == squares[gene]:
                total += min(squares[gene], most * (count[gene] - 1))
                degrees += count[gene] - 1
        variance = total / max(degrees, 1.0)
    return variance


@kernel
def add_scatter(values: np.ndarray, usual: np.ndarray) -> np.ndarray:
    """Sum each gene's squared deviations and their degrees, scaling noisy rows to the `usual`."""
    sums = np.zeros((2, values.shape[2]))
    for row in range(values.shape[1]):
        count, _, squares = _moments(np.ascontiguousarray(values[:, row]))
        weight = 1 / max(_usual_scatter(squares / usual, count), 1.0)
        for gene in range(len(count)):
            sums[0, gene] += weight * squares[gene]
            sums[1, gene] += max(count[gene] - 1, 0)
    return sums


@kernel
def _scaled(values: np.ndarray, row: int, spread: np.ndarray, scale: np.ndarray) -> np.ndarray:
    scaled = np.empty((len(values), len(spread)), np.float32)
    for unit in range(len(values)):
        own, factor = values[unit, row], np.float32(1 / scale[unit, row])
        for gene in range(len(spread)):
            scaled[unit, gene] = own[gene] * factor / spread[gene]
    return scaled


@kernel
def survey_rows(values: np.ndarray, spread: np.ndarray, scale: np.ndarray) -> tuple:
    """Count the negative controls by sign and size, and describe each row.

    Returns
    -------
    The counts; each row's variance between units and its median t; and by unit and row, the
    negative controls' sum of squares and their number.
    """
    n_units, n_rows, n_genes = values.shape
    controls, sizes = np.zeros((2, _BINS), np.int64), np.zeros(_BINS, np.int64)
    scatter, typical = np.zeros(n_rows), np.zeros(n_rows)
    sums, counts = np.zeros((n_units, n_rows)), np.zeros((n_units, n_rows))
    for row in range(n_rows):
        scaled = _scaled(values, row, spread, scale)
        count, total, squares = _moments(scaled)
        scatter[row] = _usual_scatter(squares / (1 + (_VARYING_SHARE * total / count) ** 2), count)
        sizes[:] = 0
        for gene in range(n_genes):
            if count[gene] > 1:
                sizes[int(_position(abs(total[gene]) / math.sqrt(count[gene])))] += 1
        typical[row] = BIN_EDGES[np.searchsorted(np.cumsum(sizes), sizes.sum() / 2)]
        for unit in range(n_units):
            added, number = 0.0, 0
            for gene in range(n_genes):
                value = scaled[unit, gene]
                if value == value:
                    contradicted = value * (total[gene] - value) < 0
                    controls[int(value > 0), int(_position(abs(value)))] += contradicted
                    added += contradicted * value * value
                    number += contradicted
            sums[unit, row], counts[unit, row] = added, number
    return controls, scatter, typical, sums, counts


@kernel
def _by_size(values: np.ndarray, gene: int, ordered: np.ndarray) -> int:
    """Put a gene's known values into `ordered`, the largest first, and return their number."""
    count = 0
    for unit in range(len(values)):
        value, place = values[unit, gene], count
        if value == value:
            while place > 0 and abs(ordered[place - 1]) < abs(value):
                ordered[place] = ordered[place - 1]
                place -= 1
            ordered[place] = value
            count += 1
    return count


@kernel
def _halves(
    ordered: np.ndarray, count: int, scale: float, ranks: np.ndarray
) -> tuple[float, float, float, float]:
    """Deal the units into halves in the order 1, 2, 2, 1. Sum their ranks, then their values."""
    first = second = first_values = second_values = others = 0.0
    for place in range(count - 1, -1, -1):
        value = ordered[place]
        position = _position(abs(value) * scale)
        low, up = int(position), int(value > 0)
        score = ranks[up, low] + (position - low) * (ranks[up, low + 1] - ranks[up, low])
        if place == 0:
            score = min(score, _MOST_LEAD * others / (count - 1))
        others += score
        if (place + 1) & 2:
            second, second_values = second + math.copysign(score, value), second_values + value
        else:
            first, first_values = first + math.copysign(score, value), first_values + value
    return first, second, first_values, second_values


@kernel
def _squared_normal(t: float, degrees: float) -> float:
    """Return the square of the normal score that has the tail of Student's t (Wallace 1959)."""
    return ((8 * degrees + 1) / (8 * degrees + 3)) ** 2 * degrees * math.log1p(t * t / degrees)


@kernel
def combine_units(
    values: np.ndarray,
    genes: tuple[np.ndarray, np.ndarray, np.ndarray],
    scale: np.ndarray,
    rows: np.ndarray,
    ranks: np.ndarray,
    ceilings: np.ndarray,
    least: float,
    statistic: np.ndarray,
) -> np.ndarray:
    """Fill in each pair's `statistic`. Count by step those whose halves agree, and the others.

    `rows` holds each row's disagreement, exposure, excess, and the log odds against that excess
    being noise. Pairs whose values add up to a score below `least` are taken to be at zero.
    """
    spread, degrees, repeating = genes
    reached, ordered = np.zeros((2, STEPS), np.int64), np.empty(len(values), np.float32)
    for row in range(values.shape[1]):
        disagreement, exposure, excess, credit = rows[row]
        scaled = _scaled(values, row, spread, scale)
        for gene in range(len(spread)):
            count = _by_size(scaled, gene, ordered)
            if count < 2:
                statistic[row, gene] = np.nan
                continue
            total = squares = 0.0
            for place in range(count):
                total, squares = total + ordered[place], squares + ordered[place] ** 2
            if squares < least**2:
                reached[0, 0] += 1
                continue
            artefact = math.sqrt(1 + count * exposure * repeating[gene])
            shrink = 1 / (disagreement * artefact)
            first, second, one, other = _halves(ordered, count, shrink, ranks)
            # Halves that disagree are scored as if they agreed, to show what noise can reach.
            size = (abs(first) + abs(second)) / math.sqrt(count)
            aligned = max(one * np.sign(first) + other * np.sign(second), 0.0)
            scatter = max(squares - aligned**2 / count, 0.0)
            if count > 2:
                usual = disagreement**2 + (_VARYING_SHARE * aligned / count) ** 2
                variance = (_SCATTER_PRIOR + scatter / usual) / (_SCATTER_PRIOR + count - 1)
                size /= math.sqrt(max(variance, 1.0))
            # In a small design, this pair's own scatter is much of its gene's variance.
            variance = max(1 + (total**2 - aligned**2) / count / degrees[gene], 0.05)
            t = aligned * shrink / math.sqrt(count * variance)
            squared = min(size * size, _squared_normal(t, degrees[gene]))
            if exposure > 0:
                weakest = max(aligned / count - math.sqrt(scatter / count), 0.0)
                place = int(_position(weakest / artefact / math.sqrt(max(exposure, 1.0))))
                squared = min(squared, ceilings[place] ** 2)
            if squared > 2 * credit:
                squared = min(squared, _squared_normal(t / excess, degrees[gene]) + 2 * credit)
            size, opposed = math.sqrt(squared), first * second < 0
            reached[int(opposed), int(min(size / STEP, STEPS - 1))] += 1
            if opposed:
                size = abs(first + second) / math.sqrt(count)
                size /= 1 + size
            statistic[row, gene] = math.copysign(size, first + second)
    return reached
