"""What a design can support, told before any score is computed."""

from signrate.analysis.result import Outlook
from signrate.analysis.wording import counted
from signrate.scoring.plan import Plan
from signrate.settings import CurveSettings
from signrate.stats.certificate import blocks_needed

_GOOD_AGREEMENT = 0.95


def look_ahead(plan: Plan, settings: CurveSettings) -> Outlook:
    """Describe the design, and say whether it has the blocks that a certificate takes."""
    train, validate = (
        [plan.layout.replicates[number] for number in side] for side in (plan.train, plan.validate)
    )
    count, refusal = len(plan.layout.subexperiments), _refusal(plan)
    sentences = [
        f"{counted(count, 'perturbation')} and {counted(len(plan.genes), 'gene')}, trained on "
        f"{' + '.join(train)} and validated on {' + '.join(validate)}, "
        f"in {counted(plan.n_blocks, 'independent block')}."
    ]
    least, comfortable = (
        blocks_needed(settings.q, settings.delta, agreement) for agreement in (1, _GOOD_AGREEMENT)
    )
    needs = f"it takes {least:,} blocks with hits at perfect agreement"
    if comfortable < float("inf"):
        needs += f", and {comfortable:,} at {_GOOD_AGREEMENT:.0%}"
    if refusal:
        sentences.append(f"This design gives an estimate but no certificate: {refusal}.")
    elif plan.n_blocks < least:
        sentences.append(f"This design gives an estimate but cannot certify hits: {needs}.")
    else:
        sentences.append(f"This design can certify hits: {needs}.")
    if advice := _advice(plan):
        sentences.append(advice)
    pools, draws = (plan.matching.pools, plan.matching.draws) if plan.matching else (None, None)
    return Outlook(
        count, len(plan.genes), plan.n_blocks, train, validate, pools, draws, refusal, sentences
    )


def _refusal(plan: Plan) -> str | None:
    if plan.settings.validation == "paper":
        return "with `validation: paper`, unequal groups and shared controls can mimic agreement"
    if plan.counts and not plan.counts.whole:
        return "the values are not counts, so cells cannot be thinned to equal depth"
    return None


def _advice(plan: Plan) -> str | None:
    """Name the setting that would narrow the band, if there is one."""
    settings = plan.settings
    if settings.validation == "paper" or plan.n_blocks == len(plan.layout.subexperiments):
        return None
    if settings.kind == "scores" and not settings.blocks:
        return (
            "Scores count as one block until `blocks` names the columns that tell independent "
            "perturbations apart; that would narrow the band."
        )
    if settings.kind == "counts" and not settings.unit:
        return (
            "A stratum's controls count as one unit until `unit` says what was handled "
            "independently (a column of wells, or `cell` in a pooled screen); that would narrow "
            "the band."
        )
    return None
