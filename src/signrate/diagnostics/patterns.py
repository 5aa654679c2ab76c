"""Patterns among the analysis's calls. Section numbers are those of Loper et al. (2022)."""

import numpy as np

from signrate.diagnostics import advice
from signrate.diagnostics.evidence import FALSE_ALARM, MOST_NAMED, Evidence, Outcome, tally
from signrate.diagnostics.plates import odd_strata
from signrate.errors import listing
from signrate.stats.curve import ratio
from signrate.stats.noise import robust_spread
from signrate.store.scores import Scores

_LEAST_MISSING = 0.01
_LEAST_CALLS, _LEAST_FALL, _STANDARD_ERRORS = 20, 0.05, 4.5
_LEAST_AGREEMENT = 0.55  # Below this there is nothing to fall from.
_LEAST_SHORTFALL = 0.2  # A culprit falls short by at least this share of what the worst does.
_LEAST_GENES, _LEAST_SHARE_OF_GENES, _LOPSIDED = 20, 0.05, 0.9
_SAMPLE, _STANDARD_DEVIATIONS = 500, 3.5
_LEAST_SHARING_CALLS = 50
_PANEL = 128  # This many neighbours give the mean sign closely enough.


def missing_validation(evidence: Evidence) -> Outcome:
    """Flag missing values that move the estimate, naming the rows or genes that hold them."""
    found, missing = evidence.calls, np.isnan(evidence.agreement)
    if not len(missing):
        return Outcome("There are no strong calls.", ran=False)
    assay = evidence.scores.assay
    detail = (
        f"{missing.sum():,} of {len(missing):,} strong calls ({missing.mean():.0%}) were not "
        f"measured in a {assay.replicate} that could check them"
    )
    if missing.mean() < _LEAST_MISSING:
        return Outcome(f"{detail}.")

    rows, genes = (_most_first(groups[missing]) for groups in (found.rows, found.genes))
    in_lost_rows, in_lost_genes = (
        np.sum(~np.isin(groups[missing], groups[~missing], kind="table"))
        for groups in (found.rows, found.genes)
    )
    if in_lost_genes > in_lost_rows:
        culprits, rows = list(map(str, evidence.scores.genes.index[genes])), rows[:0]
        remedy = f"Leave out the {assay.readout}s that some {assay.replicate}s lack:"
    else:
        culprits = evidence.perturbation_names(rows)
        remedy = f"Look for lost {assay.row}s of"
    text = f"{detail}, which lowers the agreement. {remedy} {listing(culprits, MOST_NAMED)}."
    return Outcome(f"{detail}.", [(culprits, text)], perturbations=rows)


def _most_first(groups: np.ndarray) -> np.ndarray:
    counts = np.bincount(groups)
    return np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]


def falling_agreement(evidence: Evidence) -> Outcome:
    """Compare the strongest half, quarter, eighth... of the calls with the others (section 4.3)."""
    known = ~np.isnan(evidence.agreement)
    agreement, rows = evidence.agreement[known], evidence.calls.rows[known]
    strength = np.abs(evidence.calls.scores[known])
    if len(rows) < 2 * _LEAST_CALLS:
        return Outcome("There are too few strong calls.", ran=False)

    falls, total, top = [], agreement.sum(dtype=float), np.arange(len(rows))
    while len(top) >= 2 * _LEAST_CALLS:
        cut = np.median(strength[top])
        top = top[strength[top] > cut]
        if len(top) < _LEAST_CALLS:
            break
        strict = agreement[top].mean(dtype=float)
        others = (total - strict * len(top)) / (len(rows) - len(top))
        mean = total / len(rows)
        error = np.sqrt(mean * (1 - mean) * (1 / len(top) + 1 / (len(rows) - len(top))))
        if others >= _LEAST_AGREEMENT and others - strict >= max(
            _LEAST_FALL, _STANDARD_ERRORS * error
        ):
            falls.append(((others - strict) / error, cut, strict, others))
    if not falls:
        return Outcome("The strongest calls agree about as well as the others, or better.")

    _, cut, strict, others = max(falls)
    above = tally(rows[strength > cut], agreement[strength > cut], evidence.scores.z.shape[1])
    shortfall = others * above.measured - above.confirmed
    responsible = np.flatnonzero(shortfall >= _LEAST_SHORTFALL * shortfall.max())
    responsible = responsible[np.argsort(-shortfall[responsible], kind="stable")]
    culprits = evidence.perturbation_names(responsible)
    assay = evidence.scores.assay
    detail = (
        f"The very strongest calls (|{assay.score}| > {cut:.3g}) agree less than the rest: "
        f"{strict:.0%} against {others:.0%}"
    )
    where = "; ".join(_where_it_failed(evidence, row) for row in responsible[:MOST_NAMED])
    more = f"; and {len(culprits) - MOST_NAMED:,} more" if len(culprits) > MOST_NAMED else ""
    text = f"{detail}. Check what failed for {where}{more}."
    return Outcome(f"{detail}.", [(culprits, text)], perturbations=responsible)


def _where_it_failed(evidence: Evidence, row: int) -> str:
    """Name a perturbation with the replicate, and the plate, that is unlike its others."""
    scores, places = evidence.scores, evidence.scores.places
    own = places[(places["perturbation"] == row) & places["replicate"].isin(scores.used)]
    # Where its cells are spread over plates, only the replicate can be named.
    labels = scores.strata.iloc[:, : 1 if own["replicate"].duplicated().any() else None]
    homes = dict(zip(own["replicate"], own["stratum"], strict=True))
    strata = odd_strata(evidence, np.array([row]), homes)[0] if len(scores.names) > 1 else ()
    named = [
        " on ".join(map(repr, labels.iloc[stratum].astype(str).tolist())) for stratum in strata
    ]
    place = f"{scores.assay.replicate} {' or '.join(named)}" if named else "one replicate"
    return f"{scores.names[row]!r} in {place}"


def one_sided_shift(evidence: Evidence) -> Outcome:
    """Flag perturbations whose many reproduced signs are lopsided beyond chance (section 4.4)."""
    if evidence.scores.settings.kind == "guides":
        return Outcome("A target may well act alike in every condition.", ran=False)
    found, (_, n_rows, n_genes) = evidence.calls, evidence.scores.z.shape
    sides = tally(2 * found.rows + (found.scores > 0), evidence.agreement, 2 * n_rows)
    down, up = sides.confirmed.reshape(-1, 2).T
    both, least = up + down, max(_LEAST_GENES, _LEAST_SHARE_OF_GENES * n_genes)
    broad = both >= least
    if not broad.any():
        return Outcome(f"No perturbation has {least:,.0f} calls that recur.", ran=False)

    # Hoeffding's bound on fair signs, shared among the rows.
    unlikely = (up - down) ** 2 >= 2 * both * np.log(2 * broad.sum() / FALSE_ALARM)
    rows = np.flatnonzero(broad & unlikely & (np.maximum(up, down) >= _LOPSIDED * both))
    rows = rows[_beyond_well_effects(evidence.scores, rows)] if len(rows) else rows
    rows = rows[np.argsort(-both[rows], kind="stable")]
    assay = evidence.scores.assay
    detail = f"One-sided: {len(rows):,} of the {broad.sum():,} that move many {assay.readout}s."
    if not len(rows):
        return Outcome(detail)
    culprits = evidence.perturbation_names(rows)
    remedy = advice.about_shift(evidence.scores)
    rising = up[rows] > down[rows]
    direction = "up" if rising.all() else "in one direction each" if rising.any() else "down"
    text = (
        f"Nearly all the {assay.readout}s changed by {listing(culprits, MOST_NAMED)} move "
        f"{direction}; they are {both[rows].sum() / both.sum():.0%} of all calls that recur. That "
        f"may be one global shift, not many separate effects: {remedy}."
    )
    return Outcome(detail, [(culprits, text)], perturbations=rows)


def _beyond_well_effects(scores: Scores, rows: np.ndarray) -> np.ndarray:
    """Say which rows shift further than wells drift, since two drifts agree half of the time."""
    sides = ((scores.train, scores.training), (scores.validation, scores.validating))

    def shifts(some: np.ndarray) -> list[np.ndarray]:
        return [_row_means(z, some) / np.sqrt(len(replicates)) for z, replicates in sides]

    count = len(scores.train)
    drifts = np.subtract(*shifts(np.union1d(np.arange(0, count, -(-count // _SAMPLE)), rows[:1])))
    drift = robust_spread(drifts[~np.isnan(drifts)]) / np.sqrt(2)
    return np.abs(shifts(rows)).min(axis=0) >= _STANDARD_DEVIATIONS * drift


def _row_means(z: np.ndarray, rows: np.ndarray) -> np.ndarray:
    finite = (z[row][np.isfinite(z[row])] for row in rows)
    totals, sizes = np.transpose([(values.sum(), len(values)) for values in finite])
    return ratio(totals, sizes)


def shared_controls(evidence: Evidence) -> Outcome:
    """Flag a mismatched agreement that is off 1/2 by a quarter of Hoeffding's half-width.

    It is a finding only where the paper's band treats those perturbations as independent.
    """
    scores, rows = evidence.scores, evidence.calls.rows
    places = evidence.scores.places[evidence.scores.places["replicate"].isin(scores.validating)]
    homes = places.drop_duplicates("perturbation").groupby("stratum")["perturbation"]
    groups = [members.to_numpy() for _, members in homes if len(members) > 1]
    agreement = evidence.calls.agreement(_neighbours_votes(evidence, groups))
    known = ~np.isnan(agreement)
    if known.sum() < _LEAST_SHARING_CALLS:
        return Outcome("Too few calls come from perturbations that share controls.", ran=False)

    mismatched = agreement[known].mean()
    detail = (
        f"Calls agree {mismatched:.0%} of the time with other perturbations that share "
        "their controls, where unrelated ones would give 50%."
    )
    if all(np.ptp(scores.blocks[members]) == 0 for members in groups):
        return Outcome(f"{detail} The confidence interval takes them to be related.")
    per_block = np.bincount(scores.blocks[rows[known]]).astype(float)
    half_width = np.sqrt(np.log(2 / 0.05) / 2) * np.linalg.norm(per_block) / per_block.sum()
    if abs(mismatched - 0.5) <= half_width / 4:
        return Outcome(detail)
    text = (
        f"{detail} Shared biology can do that, but so can noise in the controls, which makes "
        f"the confidence interval too narrow: to be safe, remove `validation: paper`."
    )
    return Outcome(detail, [([scores.replicates[number] for number in scores.validating], text)])


def _neighbours_votes(evidence: Evidence, groups: list[np.ndarray]) -> np.ndarray:
    """For each call, the mean validation sign of its gene in the rest of its group."""
    found, validation = evidence.calls, evidence.scores.validation
    votes = np.full(len(found.rows), np.nan, np.float32)
    bounds = np.searchsorted(found.rows, np.arange(len(validation) + 1)).tolist()
    own = np.sign(found.read(validation))
    for members in groups:
        panel = members[:: -(-len(members) // _PANEL)]
        values = validation[panel]
        totals = _count(values > 0) - _count(values < 0)
        present = len(panel) - _count(np.isnan(values))
        mine = np.concatenate([np.arange(bounds[row], bounds[row + 1]) for row in members])
        counted = np.isin(found.rows[mine], panel, kind="table") & ~np.isnan(own[mine])
        genes = found.genes[mine]
        votes[mine] = ratio(
            totals[genes] - np.where(counted, own[mine], 0), present[genes] - counted
        )
    return votes


def _count(marks: np.ndarray) -> np.ndarray:
    return marks.view(np.uint8).sum(axis=0, dtype=np.uint8).astype(int)  # A panel is under 256.
