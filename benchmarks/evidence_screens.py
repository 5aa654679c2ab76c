"""The real screens of evidence.py: what is analysed, what is held out, and their nulls.

Nothing here uses signrate, so the held-out signs owe nothing to its scores.
"""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

CONTROL = "control"
CONTROL_GUIDES = ["LacZ", "luciferase", "EGFP"]
FAILED_DEPTH = 0.1  # Of the median well's counts.


@dataclass(frozen=True)
class Cultures:
    """The columns of a table of guide counts that are compared, and its control targets."""

    condition: str
    treated: list[str]
    reference: list[str]
    controls: list[str]
    paired: bool = False

    def half(self, number: int) -> "Cultures":
        """The last culture is the second half. A lone reference serves in both."""
        own = slice(-1, None) if number else slice(-1)
        reference = self.reference[own] if len(self.reference) > 1 else self.reference
        return replace(self, treated=self.treated[own], reference=reference)


@dataclass(frozen=True)
class Case:
    """One input, in the files that every method starts from."""

    kind: str
    path: Path
    settings: dict[str, Any]
    """What signrate is told, with `data` if it reads another file."""
    sheet: Path | None = None
    """Each sample's `perturbation` and `half`; a control without a half serves in both.

    Cells have these columns in their own file.
    """
    cultures: Cultures | None = None


@dataclass(frozen=True)
class Screen:
    """A case, and perturbation-by-gene changes that no method sees."""

    title: str
    analysed: Callable[[Path], Case]
    held_out: Callable[[], pd.DataFrame] | None
    known: Callable[[], pd.Series] | None = None
    """The published signs of some targets; 0 for those that should not move."""
    thinned: Callable[[Path, np.random.Generator], Case] | None = None
    """The same case, less one read in a thousand."""


@dataclass(frozen=True)
class Null:
    """Random cases in which any hit of a perturbation named `mock ...` is false."""

    title: str
    draw: Callable[[Path, np.random.Generator], Case]
    runs: int = 20
    among_real: bool = False
    """Whether true hits are present, so that a few false ones are allowed in every run."""


def mirror(name: str) -> Path:
    return Path(os.environ["SIGNRATE_MIRROR"]) / name


def with_sheet(folder: Path, kind: str, path: Path, sheet: pd.DataFrame, **settings: Any) -> Case:
    labels = folder / "sheet.csv"
    sheet.rename_axis("sample").to_csv(labels)
    return Case(kind, path, {"perturbation": "perturbation", "labels": labels, **settings}, labels)


def mocks(count: int, each: int = 1) -> np.ndarray:
    return np.repeat([f"mock {number + 1}" for number in range(count)], each)


# Papalexi: single cells


@cache
def papalexi() -> ad.AnnData:
    data = ad.read_h5ad(mirror("papalexi2021/papalexi2021.h5ad"))
    data.obs = data.obs.astype({"perturbation": str, "replicate": str, "guide": str})
    data.obs["perturbation"] = data.obs["perturbation"].replace("non-targeting", CONTROL)
    return data


def papalexi_cells(replicates: list[str], only_controls: bool = False) -> ad.AnnData:
    obs = papalexi().obs
    wanted = (obs["perturbation"] == CONTROL) | (not only_controls)
    return papalexi()[obs["replicate"].isin(replicates) & wanted].copy()


def cell_case(folder: Path, data: ad.AnnData) -> Case:
    """Two replicates are the halves; with one, a perturbation's guides are dealt into halves."""
    obs = data.obs
    settings = {"perturbation": "perturbation", "control": CONTROL, "normalize": "total_umis"}
    if obs["replicate"].nunique() > 1:
        obs["half"] = pd.factorize(obs["replicate"], sort=True)[0]
        settings["unit"] = "cell"
    else:
        guides = obs[obs["perturbation"] != CONTROL].value_counts(["perturbation", "guide"])
        turn = guides.groupby("perturbation").cumcount().droplevel("perturbation")
        obs["half"] = obs["guide"].map((turn + 1) // 2 % 2)
        settings["guide"] = "guide"
    data.write_h5ad(folder / "cells.h5ad")
    return Case("counts", folder / "cells.h5ad", settings)


def papalexi_case(replicates: list[str], folder: Path) -> Case:
    return cell_case(folder, papalexi_cells(replicates))


def papalexi_changes(replicates: list[str]) -> pd.DataFrame:
    """Compare each gene's share of all UMIs with the controls', which depth does not bias."""
    changes = []
    for name in replicates:
        data = papalexi_cells([name])
        groups = data.obs["perturbation"]
        totals = data.obs["total_umis"].groupby(groups).sum()
        shares = data.to_df().groupby(groups).sum().div(totals, axis=0)
        changes.append(shares.drop(CONTROL) - shares.loc[CONTROL])
    return sum(changes)


def control_guides_as_targets(
    replicates: list[str], folder: Path, rng: np.random.Generator
) -> Case:
    data = papalexi_cells(replicates, only_controls=True)
    guides = rng.choice(np.unique(data.obs["guide"]), 4, replace=False)
    names = dict(zip(guides, mocks(2, each=2), strict=True))
    data.obs["perturbation"] = data.obs["guide"].map(names).fillna(CONTROL)
    return cell_case(folder, data)


def control_cells_at_half_depth(
    replicates: list[str], folder: Path, rng: np.random.Generator
) -> Case:
    """Give half the control cells to three mock targets of two guides, and drop half their UMIs."""
    data = papalexi_cells(replicates, only_controls=True)
    obs, counts = data.obs, data.X.toarray()
    treated = rng.random(len(obs)) < 0.5
    guide = rng.integers(6, size=treated.sum())
    obs.loc[treated, "perturbation"] = mocks(3, each=2)[guide]
    obs.loc[treated, "guide"] = mocks(6)[guide]
    unlisted = obs["total_umis"].to_numpy(int)[treated] - counts[treated].sum(axis=1)
    counts[treated] = rng.binomial(counts[treated], 0.5)
    totals = counts[treated].sum(axis=1) + rng.binomial(unlisted, 0.5)
    obs.loc[treated, "total_umis"] = totals.astype(obs["total_umis"].dtype)
    data.X = sparse.csr_matrix(counts)
    return cell_case(folder, data)


# Fischer and Rohban: ready-made scores


def scores_by_replicate(
    data: ad.AnnData, perturbation: str, replicate: str
) -> dict[str, pd.DataFrame]:
    scores = data.to_df().set_axis(data.obs[perturbation].astype(str))
    return dict(list(scores.groupby(data.obs[replicate].astype(str).to_numpy())))


@cache
def fischer() -> dict[str, pd.DataFrame]:
    data = ad.read_h5ad(mirror("fischer2015/fischer2015.h5ad"))
    return scores_by_replicate(data[data.obs["design"] == "dsRNA1"], "target", "batch")


@cache
def rohban() -> dict[str, pd.DataFrame]:
    data = ad.read_h5ad(mirror("rohban2017/rohban2017_level4.h5ad"))
    return scores_by_replicate(data[data.obs["pert_type"] == "trt_oe"], "pert_id", "replicate")


def scores_case(
    screen: Callable[[], dict[str, pd.DataFrame]],
    replicates: list[str],
    folder: Path,
    rng: np.random.Generator | None = None,
) -> Case:
    """With `rng`, each replicate's wells get their labels at random."""
    tables = [screen()[name] for name in replicates]
    if rng is not None:
        tables = [table.set_axis(rng.permutation(mocks(len(table)))) for table in tables]
    scores = pd.concat(tables, keys=[0, 1], names=["half", "perturbation"])
    sheet = scores.index.to_frame(index=False).rename("well{}".format)
    scores = scores.set_axis(sheet.index).rename_axis("sample")
    scores.to_csv(folder / "scores.csv")
    sheet.to_csv(folder / "sheet.csv", index_label="sample")
    # signrate reads scores with their labels in one file.
    ad.AnnData(scores, sheet).write_h5ad(folder / "scores.h5ad")
    settings = {"data": folder / "scores.h5ad", "perturbation": "perturbation", "replicate": "half"}
    return Case("scores", folder / "scores.csv", settings, folder / "sheet.csv")


def fischer_changes() -> pd.DataFrame:
    return pd.concat(fischer()[f"b{number}"] for number in range(3, 13)).groupby("target").mean()


# DRIAD: bulk counts of a 384-well plate


def driad_counts(plate: int) -> Path:
    return mirror(f"rodriguez2021/DGE{plate}-counts.csv.gz")


def driad_wells(plate: int) -> pd.DataFrame:
    path = mirror(f"rodriguez2021/DGE{plate}-meta.csv")
    wells = pd.read_csv(path, dtype=str, na_filter=False, index_col="Well")
    wells["Drug"] = wells["Drug"].replace({1: "Drug control", 2: "DMSO"}[plate], CONTROL)
    treated = wells["Drug"] != CONTROL
    wells["perturbation"] = (wells["Drug"] + " / " + wells["Concentration"]).where(treated, CONTROL)
    wells["half"] = wells[treated].groupby("perturbation").cumcount()
    return wells[~(wells["half"] > 2)]


def driad_case(plate: int, folder: Path) -> Case:
    sheet = driad_wells(plate).query("half != 2")
    settings = {"perturbation": ["Drug", "Concentration"], "control": CONTROL}
    return with_sheet(folder, "bulk", driad_counts(plate), sheet, **settings)


@cache
def driad_table(plate: int) -> pd.DataFrame:
    return pd.read_csv(driad_counts(plate), index_col=0)


def driad_changes(plate: int) -> pd.DataFrame:
    """Compare the third well's log counts per million with the controls' mean."""
    counts, wells = driad_table(plate), driad_wells(plate)
    totals = counts.sum()
    wells = wells[totals[wells.index] > FAILED_DEPTH * totals.median()]
    logs = np.log2(1e6 * counts / totals + 5).T.loc[wells.index].set_axis(wells["perturbation"])
    return logs[(wells["half"] == 2).to_numpy()] - logs.loc[CONTROL].mean()


def control_wells_as_drugs(plate: int, real: int, folder: Path, rng: np.random.Generator) -> Case:
    """Make two mock treatments of four control wells, beside `real` of the true treatments."""
    wells = driad_wells(plate).query("half != 2")[["perturbation", "half"]]
    treated = wells["perturbation"] != CONTROL
    chosen = rng.choice(wells.loc[treated, "perturbation"].unique(), real, replace=False)
    relabelled = rng.choice(wells.index[~treated], 4, replace=False)
    sheet = wells[~treated | wells["perturbation"].isin(chosen)].copy()
    sheet.loc[relabelled, "perturbation"] = mocks(2, each=2)
    sheet.loc[relabelled, "half"] = [0, 1, 0, 1]
    driad_table(plate)[sheet.index].to_csv(folder / "counts.csv")
    return with_sheet(folder, "bulk", folder / "counts.csv", sheet, control=CONTROL)


# BBBC021: image profiles of wells


@cache
def bbbc021() -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the wells' features and their labels."""
    values = pd.read_csv(mirror("ljosa2013/ljosa_jbiomolscreen_2013_per_well_mean.csv.gz"))
    values = values.set_index(["Image_Metadata_Plate", "Image_Metadata_Well"])
    columns = {
        "Image_Metadata_Plate_DAPI": "plate",
        "Image_Metadata_Well_DAPI": "well",
        "Image_Metadata_Compound": "compound",
        "Image_Metadata_Concentration": "dose",
        "Replicate": "replicate",
    }
    images = pd.read_csv(mirror("ljosa2013/BBBC021_v1_image.csv.gz"), usecols=list(columns))
    wells = images.rename(columns=columns).groupby(["plate", "well"]).first().loc[values.index]
    wells = wells.rename_axis(["plate", "well"]).reset_index()
    wells.index = wells["plate"] + "_" + wells["well"]
    wells["compound"] = wells["compound"].replace("DMSO", CONTROL)
    wells["dose"] = wells["dose"].map("{:g}".format)
    names = wells["compound"] + " / " + wells["dose"]
    wells["perturbation"] = names.where(wells["compound"] != CONTROL, CONTROL)
    wells["half"] = wells["replicate"] - 1
    return values.set_axis(wells.index), wells


def profile_case(folder: Path, sheet: pd.DataFrame) -> Case:
    bbbc021()[0].loc[sheet.index].rename_axis("sample").to_csv(folder / "profiles.csv")
    settings = {"perturbation": ["compound", "dose"], "control": CONTROL}
    return with_sheet(folder, "profiles", folder / "profiles.csv", sheet, **settings)


def bbbc021_case(folder: Path) -> Case:
    return profile_case(folder, bbbc021()[1].query("replicate < 3"))


def centred_on_plates(values: pd.DataFrame, wells: pd.DataFrame) -> pd.DataFrame:
    """Subtract the median of each plate's controls."""
    medians = values[wells["perturbation"] == CONTROL].groupby(wells["plate"]).median()
    return values - medians.loc[wells["plate"]].to_numpy()


def bbbc021_changes() -> pd.DataFrame:
    values, wells = bbbc021()
    changes = centred_on_plates(values, wells)[wells["replicate"] == 3]
    return changes.groupby(wells["perturbation"]).mean().drop(CONTROL)


def control_wells_as_compounds(with_real: bool, folder: Path, rng: np.random.Generator) -> Case:
    """Relabel one DMSO well of each plate, in the same position on its replicate plate."""
    sheet = bbbc021()[1].query("replicate < 3").copy()
    treated = sheet["perturbation"] != CONTROL
    layout = sheet["plate"].map(sheet[treated].groupby("plate")["perturbation"].min())
    for name, (_, own) in zip(
        mocks(layout.nunique()), sheet[~treated].groupby(layout), strict=True
    ):
        wells = own.index[own["well"] == rng.choice(own["well"].unique())]
        sheet.loc[wells, ["compound", "dose", "perturbation"]] = name, "1", f"{name} / 1"
    return profile_case(folder, sheet if with_real else sheet[~treated])


def dose_series() -> pd.DataFrame:
    """Return the wells of the controls, and of the compounds that have three doses or more."""
    wells = bbbc021()[1]
    doses = wells.groupby("compound")["dose"].transform("nunique")
    wells = wells[(doses >= 3) | (wells["compound"] == CONTROL)]
    return wells.assign(perturbation=wells["compound"])


def series_case(folder: Path, sheet: pd.DataFrame) -> Case:
    case = profile_case(folder, sheet)
    return replace(case, settings=case.settings | {"perturbation": "compound", "trend": "dose"})


def trend_case(folder: Path, rng: np.random.Generator | None = None) -> Case:
    """With `rng`, a compound's wells on each plate get their doses at random."""
    sheet = dose_series().query("replicate < 3").copy()
    if rng is not None:
        sheet["dose"] = sheet.groupby(["compound", "plate"])["dose"].transform(rng.permutation)
        mock = ("mock " + sheet["compound"]).replace(f"mock {CONTROL}", CONTROL)
        sheet["compound"] = sheet["perturbation"] = mock
    return series_case(folder, sheet)


def control_wells_as_series(folder: Path, rng: np.random.Generator) -> Case:
    """Give three DMSO wells of each plate a dose each, as they lie on its replicate plate too."""
    wells = bbbc021()[1].query("replicate < 3")
    treated = wells["compound"] != CONTROL
    sheet = wells[~treated].copy()
    layout = sheet["plate"].map(wells[treated].groupby("plate")["perturbation"].min())
    for name, (_, own) in zip(mocks(layout.nunique()), sheet.groupby(layout), strict=True):
        for dose, well in zip(
            ("1", "10", "100"), rng.permutation(own["well"].unique())[:3], strict=True
        ):
            chosen = own.index[own["well"] == well]
            sheet.loc[chosen, ["compound", "perturbation", "dose"]] = name, name, dose
    return series_case(folder, sheet)


def bbbc021_slopes() -> pd.DataFrame:
    """Give the third replicate's covariances with log dose, which have their slopes' signs."""
    wells = dose_series().query("replicate == 3 and compound != @CONTROL")
    changes = centred_on_plates(*bbbc021()).loc[wells.index]
    logs = np.log10(wells["dose"].astype(float))
    logs -= logs.groupby(wells["compound"]).transform("mean")
    return changes.mul(logs, axis=0).groupby(wells["compound"]).mean()


# HAP1, Shalem and Freimer: guide counts

HAP1 = Cultures("HAP1_T18", [f"HAP1_T18{letter}" for letter in "ABC"], ["HAP1_T0"], CONTROL_GUIDES)
SHALEM = Cultures("drug", ["PLX14_R1", "PLX14_R2"], ["D14_R1", "D14_R2"], [])
FREIMER = Cultures(
    "IL2RA",
    [f"Teff_D{donor}_CD25_high" for donor in (1, 2, 3)],
    [f"Teff_D{donor}_CD25_low" for donor in (1, 2, 3)],
    ["Non-Targeting_Control"],
    paired=True,
)
RESISTANCE_GENES = ["NF1", "MED12", "NF2", "CUL3", "TADA1", "TADA2B"]


def as_targets(names: Any) -> pd.Index:
    """MAGeCK2 misreads names with spaces."""
    return pd.Index(names, name="Gene").str.replace(" ", "_")


@cache
def guide_counts(name: str) -> pd.DataFrame:
    """Read a table of guide counts, indexed by guide and target."""
    table = pd.read_csv(mirror(name), sep="\t", index_col=0).rename_axis("sgRNA")
    return table.set_index(as_targets(table.pop(table.columns[0])), append=True)


hap1 = partial(guide_counts, "hart2017/reads_hap1.txt")
shalem = partial(guide_counts, "shalem2014/counts.txt.gz")
freimer = partial(guide_counts, "freimer2022/counts.txt")


def guide_case(counts: Callable[[], pd.DataFrame], cultures: Cultures, folder: Path) -> Case:
    counts()[cultures.treated + cultures.reference].to_csv(folder / "guides.txt", sep="\t")
    settings = {
        "samples": {cultures.condition: cultures.treated},
        "reference": {cultures.condition: cultures.reference},
    }
    if cultures.controls:
        settings["control"] = cultures.controls
    return Case("guides", folder / "guides.txt", settings, cultures=cultures)


hap1_case = partial(guide_case, hap1, HAP1)


def guides_regrouped(
    counts: Callable[[], pd.DataFrame], cultures: Cultures, folder: Path, rng: np.random.Generator
) -> Case:
    """Make up to 1,000 mock targets of four guides: control guides, or any if there are none."""
    guides = counts()
    if cultures.controls:
        guides = guides[guides.index.get_level_values("Gene").isin(cultures.controls)]
    targets = min(len(guides) // 4, 1000)
    guides = guides.sample(4 * targets, random_state=rng).droplevel("Gene")
    guides = guides.set_index(as_targets(mocks(targets, each=4)), append=True)
    return guide_case(lambda: guides, replace(cultures, controls=[]), folder)


def target_changes(counts: pd.DataFrame, treated: str, reference: str, name: str) -> pd.DataFrame:
    """Average the log fold changes, from the median guide's, between two patterns of columns."""
    logs = np.log2(counts + 1)
    changes = logs.filter(regex=treated).mean(axis=1) - logs.filter(regex=reference).mean(axis=1)
    return (changes - changes.median()).groupby("Gene").mean().to_frame(name)


def shalem_day_7() -> pd.DataFrame:
    return target_changes(shalem(), "^PLX7", "^D7", SHALEM.condition)


def freimer_later_screen() -> pd.DataFrame:
    counts = guide_counts("freimer2022/followup_4bins.txt")
    return target_changes(counts, r"MOI\d_High$", r"MOI\d_Low$", FREIMER.condition)


def freimer_validated() -> pd.Series:
    status = pd.read_csv(mirror("freimer2022/validated.csv"), index_col=0)["Validation_status"]
    signs = {"Concordant & Decrease Target": -1, "Concordant & Increase Target": 1}
    return status.map(signs).dropna()


def hap1_known() -> pd.Series:
    """Essential genes fall. Non-essential ones do not move, so no hit among them is confirmed."""
    signs = {}
    for name, sign in {"CEGv2": -1.0, "NEGv1": 0.0}.items():
        signs |= dict.fromkeys(pd.read_csv(mirror(f"hart2017/{name}.txt"), sep="\t")["GENE"], sign)
    return pd.Series(signs).filter(hap1().index.unique("Gene"))


# Yeast: bulk counts of one mutant


@cache
def yeast() -> tuple[pd.DataFrame, dict[str, pd.Index]]:
    """Return the counts, and each strain's cultures that the authors kept."""
    counts = pd.read_csv(mirror("schurch2016/counts.tsv.gz"), sep="\t", index_col=0)
    samples = pd.read_csv(mirror("schurch2016/samples.tsv"), sep="\t", index_col=0)
    strains = samples[samples["quality"] == "good"].groupby("strain").groups
    return counts[~counts.index.str.startswith("__")], strains


def culture_case(
    folder: Path, name: str, treated: Any, controls: Any, rng: np.random.Generator | None = None
) -> Case:
    """With `rng`, one read in a thousand is lost."""
    labels = [name] * len(treated) + [CONTROL] * len(controls)
    sheet = pd.DataFrame({"perturbation": labels}, [*treated, *controls])
    if min(len(treated), len(controls)) >= 4:  # A half needs two cultures a side.
        sheet["half"] = sheet.groupby("perturbation").cumcount() % 2
    counts = yeast()[0][sheet.index]
    if rng is not None:
        counts = counts - rng.binomial(counts, 0.001)
    counts.to_csv(folder / "counts.csv")
    return with_sheet(folder, "bulk", folder / "counts.csv", sheet, control=CONTROL)


def yeast_case(
    mutants: int, controls: int, folder: Path, rng: np.random.Generator | None = None
) -> Case:
    strains = yeast()[1]
    return culture_case(folder, "Snf2", strains["Snf2"][:mutants], strains["WT"][:controls], rng)


def all_cultures_case(folder: Path, rng: np.random.Generator | None = None) -> Case:
    """Include the ten cultures that the authors threw out."""
    samples = pd.read_csv(mirror("schurch2016/samples.tsv"), sep="\t", index_col=0)
    strains = samples.groupby("strain").groups
    return culture_case(folder, "Snf2", strains["Snf2"], strains["WT"], rng)


def yeast_changes() -> pd.DataFrame:
    counts, strains = yeast()
    logs = np.log2(counts + 1)
    logs -= logs.sub(logs.mean(axis=1), axis=0).median()
    mutant, wild_type = (logs[strains[name][8:]].mean(axis=1) for name in ("Snf2", "WT"))
    return (mutant - wild_type).to_frame("Snf2").T


def wild_type_against_itself(
    mutants: int, controls: int, folder: Path, rng: np.random.Generator
) -> Case:
    cultures = rng.permutation(yeast()[1]["WT"])
    return culture_case(folder, "mock 1", cultures[:mutants], cultures[-controls:])


def catalogue() -> Iterator[tuple[str, Screen, list[Null]]]:
    """List each screen's name on the command line, its design, and its nulls."""
    for name, title, used, others in (
        ("papalexi", "Papalexi, two replicates", ["rep_1", "rep_2"], ["rep_3"]),
        ("papalexi1", "Papalexi, one replicate", ["rep_1"], ["rep_2", "rep_3"]),
    ):
        screen = Screen(title, partial(papalexi_case, used), partial(papalexi_changes, others))
        by_guide = Null("control guides as targets", partial(control_guides_as_targets, used), 100)
        shallow = Null("control cells at half depth", partial(control_cells_at_half_depth, used))
        yield name, screen, [by_guide, shallow]

    case = partial(scores_case, fischer, ["b1", "b2"])
    shuffled = Null("labels shuffled", case, 3)
    yield "fischer", Screen("Fischer", case, fischer_changes), [shuffled]
    case = partial(scores_case, rohban, ["X1", "X2"])
    shuffled = Null("labels shuffled", case, 3)
    yield "rohban", Screen("Rohban", case, lambda: rohban()["X3"]), [shuffled]

    for plate in (2, 1):
        title, draw = f"DRIAD plate {plate}", partial(control_wells_as_drugs, plate)
        screen = Screen(title, partial(driad_case, plate), partial(driad_changes, plate))
        alone = Null("control wells as drugs", partial(draw, 0), 20)
        among = Null("the same, among 30 real drugs", partial(draw, 30), 3, among_real=True)
        yield f"driad{plate}", screen, [alone, among]

    draw = control_wells_as_compounds
    alone = Null("control wells as drugs", partial(draw, False), 20)
    among = Null("the same, among the real drugs", partial(draw, True), 3, among_real=True)
    yield "bbbc021", Screen("BBBC021", bbbc021_case, bbbc021_changes), [alone, among]

    nulls = [
        Null("control wells as doses", control_wells_as_series),
        Null("doses shuffled", trend_case),
    ]
    yield "trends", Screen("BBBC021, trends", trend_case, bbbc021_slopes), nulls

    screen = Screen("HAP1", hap1_case, lambda: hap1_known().to_frame(HAP1.condition), hap1_known)
    yield "hap1", screen, []
    case, known = partial(guide_case, shalem, SHALEM), partial(pd.Series, 1, RESISTANCE_GENES)
    null = Null("guides regrouped", partial(guides_regrouped, shalem, SHALEM), 10)
    yield "shalem", Screen("Shalem", case, shalem_day_7, known), [null]
    case = partial(guide_case, freimer, FREIMER)
    null = Null("control guides as targets", partial(guides_regrouped, freimer, FREIMER), 10)
    yield "freimer", Screen("Freimer", case, freimer_later_screen, freimer_validated), [null]

    for sides in ((2, 2), (6, 2), (3, 3), (8, 8)):
        case = partial(yeast_case, *sides)
        screen = Screen("Yeast, {} v {}".format(*sides), case, yeast_changes, thinned=case)
        null = Null("wild type against itself", partial(wild_type_against_itself, *sides), 40)
        yield "yeast{}v{}".format(*sides), screen, [null]
    yield "yeast96", Screen("Yeast, all 96", all_cultures_case, None, None, all_cultures_case), []
