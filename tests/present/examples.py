"""Small simulated screens of every shape that the figures and the page must handle."""

from dataclasses import replace
from functools import cache

import anndata as ad
import numpy as np
import pandas as pd
from high_moi_screens import high_moi_screen
from kinds import KINDS

import signrate as sr
from signrate.analysis.screen import conclude

AWKWARD = [
    "</script><b>bold</b>",
    "<img src=x onerror=document.title='ran'>",
    "<!-- R&amp;D",
    "$\\x{$",
    "CD4+/CD25 T",
    "#1&mark=2",
    "%{x} 100%",
    "{{ 7 * 7 }}",
    "=1+1",
    "1e3",
    "__proto__",
    "\"quoted\" 'twice'",
    "TNF-\N{GREEK SMALL LETTER ALPHA} 細胞",
    "very " * 40 + "long",
]
DOSES = ["0.001", "0.01", "0.03", "0.1", "1", "10"]


def analyzed_scores(names, genes, effects, replicates=2, seed=0):
    """Analyse ready-made scores, which are `effects` plus noise in each replicate."""
    noise = np.random.default_rng(seed).standard_normal((replicates, len(names), len(genes)))
    labels = [(f"R{number + 1}", name) for number in range(replicates) for name in names]
    obs = pd.DataFrame(labels, columns=["replicate", "perturbation"]).rename(index=str)
    values = (effects + noise).reshape(-1, len(genes)).astype(np.float32)
    data = ad.AnnData(values, obs=obs, var=pd.DataFrame(index=genes))
    return sr.analyze(data, kind="scores", perturbation="perturbation")


def planted(rows, columns, share=0.08, seed=1):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([-1, 1], (rows, columns)) * rng.uniform(5, 9, (rows, columns))
    return sizes * (rng.random((rows, columns)) < share)


def numbered(prefix, count):
    return [f"{prefix}{number + 1}" for number in range(count)]


@cache
def matrix():
    return analyzed_scores(numbered("P", 120), numbered("G", 50), planted(120, 50), replicates=3)


@cache
def awkward():
    """Awkward labels name both the perturbations with most hits, and the genes that they move."""
    effects, count = planted(160, 40, share=0.03), len(AWKWARD)
    effects[:count, :count] = planted(count, count, share=0.6, seed=2)
    names, genes = AWKWARD + numbered("P", 160 - count), AWKWARD + numbered("G", 40 - count)
    return analyzed_scores(names, genes, effects)


@cache
def one_readout():
    return analyzed_scores(numbered("P", 1500), ["growth"], planted(1500, 1))


@cache
def no_hits():
    return analyzed_scores(numbered("P", 120), numbered("G", 50), np.zeros((120, 50)))


@cache
def no_q_values():
    """The paper's design only measures agreement."""
    return labelled_scores(pd.DataFrame({"name": ["drug"]}), planted(1, 300), validation="paper")


@cache
def one_perturbation():
    screen = sr.simulate_screen(
        perturbations=1, genes=120, cells=300, control_cells=300, plates=1, active=1
    )
    return sr.analyze(screen, perturbation="perturbation", control="control", unit="cell")


@cache
def with_gaps():
    """Infinite scores, a gene that is never measured, and a perturbation in one replicate only."""
    effects = np.stack([planted(120, 30)] * 2)
    effects[:, 0, 0], effects[1, 1, 1] = (np.inf, 9), -np.inf
    effects[:, :, 2], effects[1, 3] = np.nan, np.nan
    return analyzed_scores(numbered("P", 120), numbered("G", 30), effects)


@cache
def guides():
    table, settings, _ = KINDS["guides"](0, 1, targets=400)
    return sr.analyze(table, **settings)


def labelled_scores(labels, effects, **settings):
    """Analyse two replicates of ready-made scores, whose rows have the columns of `labels`."""
    noise = np.random.default_rng(0).standard_normal((2, *effects.shape))
    obs = pd.concat([labels.assign(replicate=name) for name in ("R1", "R2")], ignore_index=True)
    values = (effects + noise).reshape(len(obs), -1).astype(np.float32)
    var = pd.DataFrame(index=numbered("G", effects.shape[1]))
    data = ad.AnnData(values, obs=obs.rename(index=str), var=var)
    return sr.analyze(data, kind="scores", perturbation=list(labels), **settings)


@cache
def doses():
    drugs = ["Nilotinib", *numbered("drug", 19)]
    labels = pd.MultiIndex.from_product([drugs, DOSES], names=["drug", "dose"]).to_frame(False)
    return labelled_scores(labels, planted(len(labels), 30))


def with_further(result, tables=None, matrices=None, **settings):
    """Give a result some made-up tables and matrices, as a scorer of another design would."""
    changed = result.settings.model_copy(update=settings)
    scores = replace(result.scores, tables=tables or {}, matrices=matrices or {}, settings=changed)
    return conclude(scores, changed)


def listed_pairs(folder):
    """A screen at high MOI, in which each of 20 targets is tested on two genes."""
    pairs = [(f"G{number}", f"G{number + step}") for number in range(20) for step in (0, 1)]
    pd.DataFrame(pairs, columns=["target", "gene"]).to_csv(folder / "pairs.csv", index=False)
    screen = high_moi_screen(effects=[(f"G{number}_", number, -2) for number in range(8)])
    design = {"moi": "high", "control": "non-targeting", "strata": "batch"}
    return sr.analyze(screen, **design, pairs=folder / "pairs.csv")
