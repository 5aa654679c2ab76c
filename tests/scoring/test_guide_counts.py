"""Pooled screens from guide counts to hits, on simulated counts."""

import numpy as np
import pandas as pd
import pytest
import yaml
from scipy import sparse, stats

import signrate as sr
from signrate.design.guides_comparisons import Comparison
from signrate.draft import draft_config
from signrate.io import open_screen
from signrate.scoring.pipeline import plan
from signrate.settings import Settings

TARGETS = 300
FIRST, SECOND = range(20), range(20, 40)


def effect(targets, size=-2.0):
    return np.isin(np.arange(TARGETS), targets) * size


def counts(columns, seed=0, controls=40, donors=None):
    """Simulate four guides a target. `columns` gives each sample's log2 changes of the targets."""
    rng = np.random.default_rng(seed)
    target = np.append(np.repeat(np.arange(TARGETS), 4), np.full(controls, -1))
    library = rng.lognormal(6, 0.5, len(target))
    table = {"sgRNA": [f"s{n}" for n in range(len(target))]}
    table["Gene"] = np.where(target < 0, "NTC", np.char.add("G", target.astype(str)))
    drift = {donor: rng.normal(0, 0.6, len(target)) for donor in sorted({*(donors or {}).values()})}
    for name, change in columns.items():
        logs = np.append(change + np.zeros(TARGETS), 0)[target] + rng.normal(0, 0.25, len(target))
        table[name] = rng.poisson(library * 2 ** (logs + (drift[donors[name]] if donors else 0)))
    return pd.DataFrame(table)


def analyze(table, **settings):
    return sr.analyze(table, **{"kind": "guides", "control": "NTC"} | settings)


def check(result, condition, targets, sign=-1):
    hits = result.hits.query("certified and gene == @condition")
    right = hits["perturbation"].isin([f"G{n}" for n in targets]) & (hits["sign"] == sign)
    assert right.sum() >= 0.9 * len(targets) and (~right).sum() <= 4
    return hits[right]


@pytest.fixture
def with_sheet(tmp_path):
    def make(rows, changes, columns, donor=None, **options):
        sheet = pd.DataFrame(rows, columns=columns).rename(index="S{}".format)
        sheet.to_csv(tmp_path / "sheet.csv", index_label="sample")
        donors = sheet[donor].to_dict() if donor else None
        table = counts(dict(zip(sheet.index, changes, strict=True)), donors=donors, **options)
        return table, {"labels": str(tmp_path / "sheet.csv")}

    return make


@pytest.fixture
def drafted(tmp_path):
    def draft(table, labels=None):
        table.to_csv(tmp_path / "counts.csv", index=False)
        draft_config(tmp_path / "counts.csv", tmp_path / "draft.yaml", labels)
        [settings] = yaml.safe_load((tmp_path / "draft.yaml").read_text())["analyses"].values()
        return {key: value for key, value in settings.items() if key != "path"}

    return draft


def sort_screen():
    columns = {
        f"D{n}_{side}": effect(FIRST, size)
        for n in (1, 2, 3)
        for side, size in (("high", 1), ("low", -1))
    }
    return counts(columns, donors={name: name[:2] for name in columns})


def test_a_paired_model_is_the_paired_t_test():
    values = np.random.default_rng(0).normal(size=8)
    names = list("abcdABCD")
    comparison = Comparison(names[:4], names[4:], {name: name.lower() for name in names})
    weights, to_residuals = comparison.model()
    variance = np.sum((to_residuals @ values) ** 2) / comparison.degrees * np.sum(weights**2)
    expected = stats.ttest_rel(values[:4], values[4:]).statistic
    assert weights @ values / np.sqrt(variance) == pytest.approx(expected)


def test_names_and_orders_change_nothing():
    table = counts({"a": 0, "b": 0, "c": effect(FIRST), "d": effect(FIRST)})
    other = table.sample(frac=1, random_state=0)[["sgRNA", "Gene", *"dbca"]]
    other = other.assign(sgRNA=other["sgRNA"].str[::-1], Gene=other["Gene"].str[::-1])
    design = {"reference": ["a", "b"], "samples": {"x": ["c", "d"]}}
    first = analyze(table, **design).gene("x").set_index("perturbation")
    second = analyze(other, **design, control="CTN").gene("x")
    second = second.set_index(second["perturbation"].astype(str).str[::-1]).loc[first.index]
    columns = ["statistic", "q_value", "effect", "z"]
    np.testing.assert_allclose(second[columns], first[columns], rtol=1e-4, atol=1e-5)


def test_cultures_that_differ_by_chance_give_no_hits():
    own = np.random.default_rng(0).normal(0, 1, (8, TARGETS)) * effect(range(60), 1)
    table = counts(dict(zip("abcdefgh", own, strict=True)))
    result = analyze(table, reference=list("abcd"), samples={"x": list("efgh")})
    assert result.hits["certified"].sum() <= 1


def test_cultures_are_grouped_where_names_and_counts_agree():
    table = counts({"Day_0": 0, "Day_3": 0, "hypoxia1": effect(FIRST), "hypoxia2": effect(FIRST)})
    result = analyze(table, reference="Day_0")
    assert check(result, "hypoxia", FIRST)["effect"].median() == pytest.approx(-2, abs=0.15)
    check(result, "Day_3", [])
    assert "hypoxia (hypoxia1 and hypoxia2)" in " ".join(result.summary())


def test_names_alone_group_nothing(drafted):
    table = counts({"T0": 0, "DMSO": 0, "Drug_A": effect(FIRST), "Drug_B": effect(SECOND)})
    with pytest.raises(sr.InputError, match="named like cultures") as stop:
        analyze(table, reference="T0")
    line = yaml.safe_load(str(stop.value).split("`")[1])
    for result in (analyze(table, reference="T0", **line), analyze(table, **drafted(table))):
        check(result, "Drug_A", FIRST)
        check(result, "Drug_B", SECOND)


def test_bins_are_paired_within_donors_and_a_swapped_donor_is_named(drafted):
    table = sort_screen()
    settings = drafted(table)
    result = analyze(table, **settings)
    check(result, "high", FIRST, 1)
    assert result.scores.assay.facts["paired_by"] and not result.scores.warnings

    swapped = table.rename(columns={"D2_high": "D2_low", "D2_low": "D2_high"})
    [warning] = analyze(swapped, **settings).scores.warnings
    line = yaml.safe_load(warning.split("`")[1])
    assert "oppose" in warning and sorted(line["ignore"]) == ["D2_high", "D2_low"]
    check(analyze(swapped, **settings, **line), "high", FIRST, 1)


def test_a_draft_leaves_a_vehicle_that_only_its_day_suggests_open(drafted):
    table = counts({"plasmid": 0, "D14": effect(FIRST), "PLX14": effect(range(40))})
    settings = drafted(table)
    choices = settings["reference"].split("choose ")[1].split(" or ")
    assert [*map(yaml.safe_load, choices)] == [{"PLX14": ["D14"]}, ["plasmid"]]
    check(analyze(table, **settings | {"reference": yaml.safe_load(choices[0])}), "PLX14", SECOND)


def test_a_cell_line_never_takes_the_day_0_of_another(drafted):
    own = effect(SECOND)
    table = counts({"plasmid": 0, "HAP1_T0": own, "HAP1_T18": own, "HT29_T18": effect(FIRST)})
    for settings in (drafted(table), {"reference": ["plasmid", "HAP1_T0"]}):
        result = analyze(table, **settings)
        check(result, "HAP1_T18", [])
        check(result, "HT29_T18", FIRST)


def test_columns_are_samples_by_their_values():
    table = counts({"input": 0, "pos": effect(FIRST)})
    rng = np.random.default_rng(0)
    table = table.assign(site=rng.integers(1e7, 1e8, len(table)), fit=rng.random(len(table)))
    result = analyze(table.assign(length=20, dead=rng.poisson(0.03, len(table))), reference="input")
    check(result, "pos", FIRST)
    unlike, failed = result.scores.warnings
    assert list(result.scores.genes.index) == ["pos"]
    assert "'site', 'fit'" in unlike and "failed" in failed and "'dead'" in failed


def test_missing_counts_are_left_out():
    table = counts({"plasmid": 0, "T18A": effect(FIRST), "T18B": effect(FIRST)})
    table = table.assign(T18A=table["T18A"].mask(table.index % 3 == 0))
    result = analyze(table, reference="plasmid")
    assert check(result, "T18", FIRST)["effect"].median() == pytest.approx(-2, abs=0.15)
    assert result.scores.assay.facts["missing_counts"] == table["T18A"].isna().sum()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(T18A=np.log2(table["T18A"] + 1)), "like log values"),
        (lambda table: table.assign(T18A=table["T18B"]), "hold the same counts"),
        (lambda table: table.drop_duplicates("Gene"), "one guide"),
    ],
)
def test_what_cannot_be_tested_is_refused(spoil, message):
    with pytest.raises(sr.InputError, match=message):
        analyze(spoil(counts({"plasmid": 0, "T18A": 0, "T18B": 0})), reference="plasmid")


def test_sub_pools_are_asked_about_and_then_scaled_apart():
    table = counts({"plasmid": 0, "T18": effect(FIRST)})
    table["part"] = np.where(table.index // 4 % 3 == 0, "B", "A")
    table.loc[table["part"] == "B", "T18"] //= 3
    with pytest.raises(sr.InputError, match=r"`strata: \[part\]`"):
        analyze(table, reference="plasmid")
    check(analyze(table, reference="plasmid", strata="part"), "T18", FIRST)


def test_a_library_in_which_most_targets_fall_needs_controls():
    table = counts({"plasmid": 0, "T18": effect(range(190))})
    hits = analyze(table, reference="plasmid").hits.query("certified and sign < 0")
    assert 185 <= len(hits) <= 200 and hits["effect"].median() == pytest.approx(-2, abs=0.15)
    with pytest.raises(sr.InputError, match="rose or the rest fell"):
        analyze(table[table["Gene"] != "NTC"], reference="plasmid", control=[])


def test_the_table_of_guides_agrees_with_the_hits():
    table = counts({"plasmid": 0, "T18": effect(FIRST)})
    table.loc[0, "T18"] = 2 * table.loc[0, "plasmid"]
    result = analyze(table, reference="plasmid")
    guides = result.tables()["guides"].query("perturbation == 'G0'")
    assert guides["agrees"].tolist() == [False, True, True, True]
    assert guides["reads_sample"].tolist() == table["T18"][:4].tolist()
    assert (guides["p_value"][1:] < 0.02).all()
    assert result.gene("T18").set_index("perturbation").loc["G0", "guides_agreeing"] == 3


@pytest.mark.parametrize("baseline", [{"reference": "low"}, {"control": ["low", "NTC"]}, None])
def test_a_sheet_pairs_donors_and_merges_lanes(with_sheet, drafted, baseline):
    rows = [(side, donor, lane) for side in ("high", "low") for donor in "xyz" for lane in (1, 2)]
    changes = [effect(FIRST, side == "high") for side, _, _ in rows]
    table, sheet = with_sheet(rows, changes, ["bin", "donor", "lane"], donor="donor")
    design = {"perturbation": "bin", "replicate": "donor", "unit": "donor"}
    settings = design | sheet | baseline if baseline else drafted(table, sheet["labels"])
    result = analyze(table, **settings)
    check(result, "high", FIRST, 1)
    facts = result.scores.assay.facts
    assert facts["paired_by"] == "donor" and len(facts["conditions"]["high"]["samples"]) == 3


def test_a_sheet_is_asked_about_its_batches(with_sheet):
    rows = [("pDNA", "u"), ("pDNA", "v"), ("A", "u"), ("A", "u"), ("B", "v"), ("B", "v")]
    changes = [0, effect(SECOND), *[effect(FIRST)] * 2, *[effect(SECOND)] * 2]
    table, sheet = with_sheet(rows, changes, ["line", "prep"])
    settings = sheet | {"perturbation": "line", "reference": "pDNA"}
    with pytest.raises(sr.InputError, match=r"`strata: \[prep\]`"):
        analyze(table, **settings)
    result = analyze(table, **settings, strata="prep")
    check(result, "A", FIRST)
    check(result, "B", [])


@pytest.mark.parametrize("shared", [False, True])
def test_an_interaction_finds_only_the_effects_that_differ(with_sheet, shared):
    rows = [("T18", "KO")] * 3 + [("T18", "WT")] * 3
    rows += [("T0", None)] if shared else [("T0", "KO"), ("T0", "WT")]
    changes = [effect(range(40))] * 3 + [effect(FIRST)] * 3 + [0] * (len(rows) - 6)
    table, sheet = with_sheet(rows, changes, ["time", "genotype"])
    settings = sheet | {"perturbation": "time", "reference": "T0"}
    hits = check(analyze(table, **settings, interaction={"genotype": ["KO", "WT"]}), "T18", SECOND)
    effects = hits[["effect", "effect_first", "effect_second"]].median()
    np.testing.assert_allclose(effects, [-2, -2, 0], atol=0.2)
    with pytest.raises(sr.InputError, match="HET"):
        analyze(table, **settings, interaction={"genotype": ["KO", "HET"]})


def test_a_trend_gives_each_dose_and_the_lowest_active_one(with_sheet):
    doses = {"10 nM": 0, "100 nM": -1.5, "1 uM": -3}
    rows = [("DMSO", "0")] * 2 + [("drug", dose) for dose in doses for _ in range(2)]
    changes = [0, 0] + [effect(FIRST, doses[dose]) + effect(SECOND) for _, dose in rows[2:]]
    table, sheet = with_sheet(rows, changes, ["treatment", "dose"])
    settings = sheet | {"perturbation": "treatment", "reference": "DMSO", "trend": "dose"}
    result = analyze(table, **settings)
    hits = check(result, "drug", FIRST)
    assert hits["effect"].median() == pytest.approx(-1.5, abs=0.15)
    assert hits["lowest_active_dose"].median() == 100
    series = result.tables()["doses"].query("perturbation == 'G0'")
    np.testing.assert_allclose(
        series[["dose", "effect"]], [[10, 0], [100, -1.5], [1000, -3]], atol=0.4
    )
    with pytest.raises(sr.InputError, match="at least 3 values"):
        analyze(table, **settings, drop={"dose": "1 uM"})


def test_a_set_whose_targets_vary_together_between_cultures_is_no_hit():
    strength = [1.0, -0.6, 0.2, 0.9, -0.4, -0.9, 0.5, -0.3]
    changes = [effect(FIRST, own) + effect(SECOND, 0.4 * (n < 4)) for n, own in enumerate(strength)]
    table = counts(dict(zip("abcdefgh", changes, strict=True)))
    settings = Settings(kind="guides", samples={"x": list("abcd")}, reference=list("efgh"))
    scorer = plan(open_screen(table, settings), settings)
    names = scorer.layout.perturbations.iloc[:, 0]
    members = [names.isin([f"G{n}" for n in own]) for own in (FIRST, SECOND)]
    varying, real = scorer.test_sets(sparse.csc_array(np.column_stack(members))).q_value[:, 0]
    assert real < 0.01 and varying > 0.1
