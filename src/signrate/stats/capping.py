"""Keep only each block's strongest discoveries, so that a few blocks cannot dominate a set."""

import numpy as np

from signrate.stats.counting import block_rows


def strongest(train: np.ndarray, codes: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return the flat positions of each block's strongest scores, block after block.

    Block i gives ``counts[i]`` of its discoveries, strongest first. Ties go to the earlier
    position, so that the choice never depends on validation data.
    """
    scores = train.reshape(len(codes), -1)
    width = scores.shape[1]
    rows, starts = block_rows(codes)
    chosen = [np.zeros(0, int)]
    for block in np.flatnonzero(counts):
        members, count = rows[starts[block] : starts[block + 1]], counts[block]
        magnitudes = np.fmax(np.abs(scores[members].ravel()), 0)
        strong = np.flatnonzero(magnitudes >= np.partition(magnitudes, -count)[-count])
        strong = strong[np.argsort(-magnitudes[strong], kind="stable")[:count]]
        chosen.append(members[strong // width] * width + strong % width)
    return np.concatenate(chosen)


def capped_agreements(
    train: np.ndarray, votes: np.ndarray, codes: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """Total the scores of each block's strongest discoveries.

    `counts` says how many to take, with a row per set and a column per block.
    """
    most = counts.max(axis=0)
    positions = strongest(train, codes, most)
    scores = (1 + np.sign(train.flat[positions]) * votes.flat[positions].astype(float)) / 2
    running = np.append(0, np.cumsum(np.nan_to_num(scores)))
    first = np.cumsum(most) - most
    return np.clip(running[first + counts] - running[first], 0, counts)
