"""Draft who is compared with whom: treatments, controls, replicates, units and strata."""

from signrate.design.doses import LEAST_DOSES
from signrate.draft.draft import Draft, as_pattern
from signrate.draft.roles import Roles
from signrate.errors import listing
from signrate.guesses import control_candidates, is_named, is_non_targeting

STRATA = "rows are compared only with controls that share these"


def draft_design(draft: Draft, roles: Roles) -> None:
    """Name the columns of labels, for any kind but guide counts."""
    if not roles.agents:
        if roles.unexplained or "labels" in draft.values:
            meaning = f"the column that names each treatment, among {listing(roles.obs)}"
            draft.ask("perturbation", meaning)
        else:
            ids = listing(roles.obs.index[:2])
            draft.ask("labels", f"a table of each row's id, such as {ids}, and its treatment")
        return
    # Ready-made scores have been compared with their controls already.
    compared = draft.values["kind"] != "scores"
    _draft_treatments(draft, roles, compared)
    replicates = _draft_replicates(draft, roles, compared)
    if compared:
        sexes = _draft_strata(draft, roles, replicates)
        if units := roles.units(replicates[:1]):
            draft.guess("unit", units[0], "what was treated on its own, and has several rows")
        elif roles.are_cells:
            _draft_unit_of_cells(draft, roles)
        else:
            _draft_technical_repeats(draft, roles, [*replicates, *sexes])
        _suggest_questions(draft, roles, sexes)
    draft.suggest("gene_sets", "sets.gmt", "Test pathways too.")


def _draft_treatments(draft: Draft, roles: Roles, compared: bool) -> None:
    keys, labels = roles.treatment, roles.labels[roles.agents[0]]
    draft.guess("perturbation", keys, "each combination of these is tested")
    if rivals := roles.candidates[1:]:
        # The controls are named in the first column, so each order is a different experiment.
        orders = [list(dict.fromkeys([name, *keys, *rivals])) for name in roles.candidates]
        meaning = "the columns of treatments, starting with the one whose controls are meant"
        draft.choose("perturbation", orders, meaning)
        known = dict.fromkeys(label for name in roles.candidates for label in roles.controls[name])
        draft.ask("control", f"the controls in that first column, among {listing(known)}")
    elif compared:
        draft.choose_control(labels, "the label of the controls")
    elif found := control_candidates(labels):
        draft.guess("control", as_pattern(found[0], labels.categories), "these serve as decoys")
    reagents = [name for name in roles.reagents if roles.determines([name], roles.agents)]
    if reagents and not roles.are_cells:
        meaning = "a target's reagents can be tested apart, or pooled with their off-target effects"
        draft.choose("perturbation", [[*keys, reagents[0]], keys], meaning)
    if keys != roles.agents:
        draft.guess("blocks", roles.agents[-1:], "the doses or times of one treatment are related")
    elif not compared:
        draft.suggest("blocks", keys, "Remove the # if these share no control wells.")


def _draft_replicates(draft: Draft, roles: Roles, compared: bool) -> list[str]:
    named = [name for name in roles.named("replicate") if not is_named(name, "technical")]
    # The batches of a pooled screen are its lanes, which share one transduction.
    batches = [] if roles.are_cells and roles.guides else roles.named("batch")
    found = roles.repeats(named, compared) or roles.repeats(batches, compared)
    meaning = "separate repeats of the experiment"
    if not roles.are_cells:
        shared = [name for name in roles.reagents if not roles.determines([name], roles.agents)]
        if reagents := roles.repeats(shared, compared):
            found = [*reagents, *found]
            meaning += ", or a target's reagents, which also exposes off-target effects"
    if found:
        draft.choose("replicate", found, meaning)
    if roles.are_cells and roles.guides:
        draft.guess("guide", roles.guides[0], "guides of one target confirm one another")
    return found


def _draft_strata(draft: Draft, roles: Roles, replicates: list[str]) -> list[str]:
    """Compare within sexes. Plates, times and contexts are found by a trial run."""
    sexes = [
        name for name in roles.named("sex") if roles.has_controls([*replicates[:1], name]).all()
    ]
    sexes = [name for name in sexes if not roles.determines(replicates[:1], [name])]
    if sexes:
        draft.guess("strata", sexes, STRATA)
    for name in [*roles.times, *roles.contexts]:
        if (shared := roles.has_controls([name])).any() and not shared.all():
            meaning = f"only some treatments have controls with their {name!r}, so test only those"
            draft.choose("strata", [[*sexes, name], sexes], f"{meaning}, or test all")
    return sexes


def _draft_unit_of_cells(draft: Draft, roles: Roles) -> None:
    labels = roles.labels[roles.agents[0]].categories
    if roles.guides or is_named(roles.agents[0], "guide") or any(map(is_non_targeting, labels)):
        draft.guess("unit", "cell", "in a pooled screen, each cell got its own guide")
    else:
        draft.suggest("unit", "cell", "For a pooled screen. Otherwise name the column of wells.")


def _draft_technical_repeats(draft: Draft, roles: Roles, strata: list[str]) -> None:
    """Rows that differ only in a lane or an injection may be one sample, and no column says so."""
    technical = list(filter(roles.recurs, roles.named("technical")))
    plates = [name for name in roles.named("plate") if name not in technical and roles.recurs(name)]
    keys = list(dict.fromkeys([*roles.treatment, *strata, *plates]))
    divided = [name for name in technical if roles.share_divided(name, keys) >= 0.5]
    if not divided or roles.named("well"):
        return
    if "replicate" in draft.values:
        draft.guess("unit", keys, f"rows that differ only in {listing(divided)} are merged")
    else:
        draft.ask(
            "unit",
            f"if rows that differ in {listing(divided)} measure one sample, a column that names "
            "the samples, which the sheet lacks; or [] if every row is a sample of its own",
        )


def _suggest_questions(draft: Draft, roles: Roles, sexes: list[str]) -> None:
    """Offer the further contrasts that the labels would allow."""
    for name in [*roles.contexts, *sexes]:
        groups = roles.labels[name].categories
        if len(groups) == 2:
            # The reference, such as the wild type, comes second.
            references = [kind[0] for kind in control_candidates(roles.labels[name])]
            pair = sorted(groups, key=references.__contains__)
            draft.suggest("interaction", {name: pair}, "Test whether effects differ between these.")
            break
    for name in [*roles.doses, *roles.times]:
        if roles.treated.groupby(roles.agents)[name].nunique().max() >= LEAST_DOSES:
            draft.suggest("trend", name, "Test whether responses grow with it.")
            break
    shared = [] if roles.are_cells else roles.repeats(roles.unexplained, compared=True)
    found = dict.fromkeys([*roles.named("covariate"), *shared])
    if covariates := [name for name in found if name not in [*sexes, *roles.contexts]]:
        draft.suggest("covariates", covariates, "Allow for these.")
