"""signrate, and what users would otherwise run, each from a case's files to its hits."""

import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from importlib import metadata
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from evidence_screens import CONTROL, Case, Cultures, centred_on_plates
from scipy import stats

import signrate as sr

LEVEL = 0.05
IN_BOTH = "Significant in both"
LEAST_READS = 30

# Perturbations by genes: two-sided p-values, each with the sign of its change.
Tests = pd.DataFrame
# A row per perturbation and gene, the most convincing first, with `sign` and `hit`.
Ranking = pd.DataFrame


class NoResultError(Exception):
    """A peer is missing or gave up. The message takes the place of its figures."""


@cache
def r_process() -> subprocess.Popen[str]:
    if not shutil.which("Rscript"):
        raise NoResultError("not run: R is not installed")
    script = Path(__file__).with_suffix(".R")
    return subprocess.Popen(
        ["Rscript", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def ask_r(*words: object) -> str:
    process = r_process()
    print(*words, sep="\t", file=process.stdin, flush=True)
    if not (answer := process.stdout.readline()):
        raise RuntimeError(f"R stopped at {words}; its message is above.")
    return answer.strip()


@cache
def r_version(package: str) -> str:
    """Load an R package, and return its version."""
    if not (version := ask_r("version", package)):
        raise NoResultError(f"not run: {package} is not installed")
    return version


def mageck_program() -> str:
    if not (program := shutil.which("mageck2")):
        raise NoResultError("not run: mageck2 is not installed")
    return program


def pydeseq2_version() -> str:
    try:
        return metadata.version("pydeseq2")
    except metadata.PackageNotFoundError:
        raise NoResultError("not run: pydeseq2 is not installed") from None


def versions() -> list[str]:
    """Say what is installed. This also loads R's packages, ahead of any clock."""
    asks = {name: partial(r_version, name) for name in ("limma", "edgeR", "statmod")} | {
        "mageck2": lambda: subprocess.check_output([mageck_program(), "--version"], text=True),
        "pydeseq2": pydeseq2_version,
    }
    found = []
    for name, ask in asks.items():
        try:
            found.append(f"{name} {ask().strip()}")
        except NoResultError:
            found.append(f"{name} not installed")
    return found


def pairs(table: pd.DataFrame) -> pd.Series:
    return table.rename_axis(index="perturbation", columns="gene").stack().dropna()


def ranking(doubt: pd.Series, sign: pd.Series, hit: pd.Series | np.ndarray) -> Ranking:
    table = pd.DataFrame({"doubt": doubt, "sign": sign, "hit": hit})
    return table.sort_values(["hit", "doubt"], ascending=[False, True], kind="stable")


def benjamini_hochberg(tests: Tests) -> Ranking:
    """Correct over the whole screen, as signrate's q-values do."""
    signed = pairs(tests)
    return ranking(
        signed.abs(), np.sign(signed), stats.false_discovery_control(signed.abs()) <= LEVEL
    )


def signed_p(p: np.ndarray, change: np.ndarray) -> np.ndarray:
    return np.copysign(np.maximum(p, 1e-300), change)


def rows_of(labels: pd.DataFrame, half: int | None) -> pd.DataFrame:
    return labels if half is None else labels[labels["half"].fillna(half) == half]


def read_sheet(case: Case, half: int | None = None) -> pd.DataFrame:
    return rows_of(pd.read_csv(case.sheet, index_col=0, keep_default_na=False, na_values=""), half)


def read_values(case: Case) -> pd.DataFrame:
    return pd.read_csv(case.path, index_col=0)


# Tests of all the data, or of one half


def rank_sum(treated: np.ndarray, controls: np.ndarray) -> np.ndarray:
    u, p = stats.mannwhitneyu(treated, controls, method="asymptotic", use_continuity=False)
    return signed_p(p, u - len(treated) * len(controls) / 2)


def rank_sum_ignoring_ties(treated: np.ndarray, controls: np.ndarray) -> np.ndarray:
    z, p = stats.ranksums(treated, controls)
    return signed_p(p, z)


def wilcoxon(values: pd.DataFrame, labels: pd.DataFrame, test: Callable = rank_sum) -> Tests:
    groups = dict(list(values.loc[labels.index].groupby(labels["perturbation"], observed=True)))
    controls = groups.pop(CONTROL).to_numpy()
    tests = {name: test(own.to_numpy(), controls) for name, own in groups.items()}
    return pd.DataFrame(tests, values.columns).T


def wilcoxon_of_cells(case: Case, half: int | None = None, test: Callable = rank_sum) -> Tests:
    data = ad.read_h5ad(case.path)
    shares = data.to_df().div(data.obs["total_umis"], axis=0)
    return wilcoxon(shares, rows_of(data.obs, half), test)


def wilcoxon_of_counts(case: Case) -> Tests:
    """Leave out failed wells and weak genes, and scale samples by their median ratio."""
    sheet = read_sheet(case)
    counts = read_values(case)[sheet.index]
    counts = counts.loc[counts.mean(axis=1) >= 5, counts.sum() > 0.1 * counts.sum().median()]
    logs = np.log(counts + 0.5)
    sizes = np.exp(logs.sub(logs.mean(axis=1), axis=0).median())
    return wilcoxon((counts / sizes).T, sheet.loc[counts.columns])


def wilcoxon_of_profiles(case: Case) -> Tests:
    sheet = read_sheet(case)
    return wilcoxon(centred_on_plates(read_values(case), sheet), sheet)


def normal_test(case: Case, half: int | None = None) -> Tests:
    """Take ready-made scores as z, and pool them by Stouffer's rule."""
    sheet = read_sheet(case, half)
    groups = read_values(case).loc[sheet.index].groupby(sheet["perturbation"])
    z = groups.sum() / np.sqrt(groups.count())
    return signed_p(2 * stats.norm.sf(z.abs()), z)


def limma(case: Case, half: int | None = None) -> Tests:
    for package in ("limma", "edgeR", "statmod"):
        r_version(package)
    with tempfile.TemporaryDirectory() as folder:
        sheet, output = Path(folder, "sheet.csv"), Path(folder, "tests")
        read_sheet(case, half).to_csv(sheet)
        ask_r("voom" if case.kind == "bulk" else "limma", case.path, sheet, output)
        names, genes = (
            output.with_suffix(suffix).read_text().splitlines()
            for suffix in (".perturbations", ".genes")
        )
        return pd.DataFrame(np.fromfile(output).reshape(len(names), -1), names, genes)


def limma_model(values: np.ndarray, model: np.ndarray, tested: int, kind: str) -> np.ndarray:
    """Fit samples by features to a design matrix; return the first terms' signed p-values."""
    for package in ("limma", "edgeR", "statmod"):
        r_version(package)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "numbers")
        np.hstack([model, values]).T.astype(float).tofile(path)
        ask_r("model", path, *model.shape, tested, kind)
        return np.fromfile(path).reshape(tested, -1)


def limma_trend(case: Case, half: int | None = None) -> Tests:
    """Fit each compound's slope on log dose, beside terms for the compounds and the plates."""
    sheet = read_sheet(case, half)
    values = read_values(case).loc[sheet.index]
    spread = values[sheet["perturbation"] == CONTROL].std()
    values = (values / spread).loc[:, spread > 0]
    compounds = pd.get_dummies(sheet["perturbation"], dtype=float).drop(columns=CONTROL)
    logs = np.log10(sheet["dose"].where(sheet["perturbation"] != CONTROL, 1))
    model = np.hstack([compounds.mul(logs, axis=0), compounds, pd.get_dummies(sheet["plate"])])
    tests = limma_model(values.to_numpy(), model, compounds.shape[1], case.kind)
    return pd.DataFrame(tests, compounds.columns, values.columns)


def pydeseq2(case: Case) -> Ranking:
    """Test one treatment, with the defaults' outlier handling and independent filtering."""
    pydeseq2_version()
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    sheet = read_sheet(case)
    (name,) = set(sheet["perturbation"]) - {CONTROL}
    counts = read_values(case)[sheet.index].T
    counts, quietly = counts.loc[:, counts.sum() >= 10], {"quiet": True, "n_cpus": 1}
    fit = DeseqDataSet(counts=counts, metadata=sheet, design="~perturbation", **quietly)
    fit.deseq2()
    test = DeseqStats(fit, ["perturbation", name, CONTROL], alpha=LEVEL, **quietly)
    test.summary()
    genes = test.results_df.dropna(subset="pvalue")
    genes.index = pd.MultiIndex.from_product([[name], genes.index], names=["perturbation", "gene"])
    return ranking(genes["pvalue"], np.sign(genes["stat"]), genes["padj"] <= LEVEL)


def mageck(path: Path, cultures: Cultures, with_controls: bool = False) -> Ranking:
    """Run `mageck2 test`, and take its FDR in the direction that it finds likelier."""
    command = [mageck_program(), "test", "-k", path.resolve()]
    command += ["-t", ",".join(cultures.treated), "-c", ",".join(cultures.reference)]
    if len(cultures.reference) == 1 and not cultures.paired:
        command += ["--remove-zero", "control", "--remove-zero-threshold", str(LEAST_READS)]
    if cultures.paired:
        command += ["--paired"]
    with tempfile.TemporaryDirectory() as folder:
        if with_controls:
            guides = pd.read_csv(path, sep="\t").query("Gene in @cultures.controls")["sgRNA"]
            Path(folder, "controls.txt").write_text("\n".join(guides))
            command += ["--control-sgrna", "controls.txt", "--norm-method", "control"]
        subprocess.run([*command, "-n", "run"], cwd=folder, check=True, capture_output=True)
        genes = pd.read_csv(Path(folder, "run.gene_summary.txt"), sep="\t", index_col="id")
    genes = genes.drop(cultures.controls, errors="ignore")
    genes.index = pd.MultiIndex.from_product([genes.index, [cultures.condition]])
    genes = genes.rename_axis(["perturbation", "gene"])
    down = genes["neg|score"] <= genes["pos|score"]
    score, fdr = (genes[f"neg|{n}"].where(down, genes[f"pos|{n}"]) for n in ("score", "fdr"))
    return ranking(score, down.map({True: -1, False: 1}), fdr <= LEVEL)


# Whole methods


def signrate(case: Case, threads: int | None = 1) -> Ranking:
    settings = {"data": case.path, "kind": case.kind, "threads": threads} | case.settings
    return certified(sr.analyze(**settings))


def certified(analysis: sr.Analysis) -> Ranking:
    hits = analysis.hits.query("certified").astype({"perturbation": str, "gene": str})
    return hits.set_index(["perturbation", "gene"])[["sign"]].assign(hit=True)


def in_both(first: Ranking, second: Ranking) -> Ranking:
    """Keep what each half calls with the same sign; rank the rest by their weaker half."""
    first, second = first.align(second, join="inner")
    same = first["sign"] == second["sign"]
    doubt = np.maximum(first["doubt"], second["doubt"])
    return ranking(doubt[same], first["sign"][same], (first["hit"] & second["hit"])[same])


def methods(case: Case) -> dict[str, Callable[[], Ranking]]:
    """Name the peers that apply to a case."""
    if (cultures := case.cultures) is not None:
        run = partial(mageck, case.path)
        found = {"MAGeCK2": partial(run, cultures)}
        if cultures.controls:
            found["MAGeCK2, control guides"] = partial(run, cultures, with_controls=True)
        return found | {IN_BOTH: lambda: in_both(run(cultures.half(0)), run(cultures.half(1)))}

    ignoring_ties = partial(wilcoxon_of_cells, test=rank_sum_ignoring_ties)
    pooled, of_half = {
        "counts": (
            {"Wilcoxon": wilcoxon_of_cells, "Wilcoxon, ties ignored": ignoring_ties},
            wilcoxon_of_cells,
        ),
        "scores": ({"Pooled z": normal_test, "limma": limma}, normal_test),
        "bulk": ({"Wilcoxon": wilcoxon_of_counts, "limma-voom": limma}, limma),
        "profiles": ({"Wilcoxon": wilcoxon_of_profiles, "limma": limma}, limma),
        "trend": ({"limma": limma_trend}, limma_trend),
    }["trend" if "trend" in case.settings else case.kind]
    found = {
        name: lambda test=test: benjamini_hochberg(test(case)) for name, test in pooled.items()
    }
    sheet = None if case.sheet is None else read_sheet(case)
    if case.kind == "bulk" and sheet["perturbation"].nunique() == 2:
        found["PyDESeq2"] = partial(pydeseq2, case)
    if sheet is None or "half" in sheet:
        found[IN_BOTH] = lambda: in_both(*(benjamini_hochberg(of_half(case, n)) for n in (0, 1)))
    return found
