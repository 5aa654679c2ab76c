import pytest
import yaml

from signrate import InputError
from signrate.cli import checking
from signrate.cli.config import ComparisonSettings
from signrate.cli.config_files import ROOT, as_typed, read_file
from signrate.settings import GeneSettings, Settings
from signrate.settings.table import TableSettings
from signrate_paper.config import PaperConfig, schema

GOOD = {"source": "papalexi2021", "perturbation": "perturbation", "control": "non-targeting"}
TABLE = {"source": "shuster2022", "statistic": "x", "label": "role", "tested": "t", "control": "c"}


def resolve(given):
    return checking.resolve(given, PaperConfig)


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("SIGNRATE_MIRROR", raising=False)


@pytest.fixture
def typed(tmp_path):
    """A function from the text of an analysis's settings to what the workflow takes them for."""

    def read(text, base=GOOD):
        (tmp_path / "my.yaml").write_text(text)
        return resolve({"analyses": {"a": base | read_file("my.yaml")}}).analyses["a"]

    return read


def test_the_examples_run_only_when_no_analysis_is_declared():
    assert list(resolve({}).analyses) == ["example", "example_table"]
    assert list(resolve({"analyses": {2021: GOOD}}).analyses) == ["2021"]


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_bundled_configs_are_valid_and_resolve_to_themselves(path):
    config = resolve(read_file(path))
    assert config.analyses and resolve(config.model_dump(exclude_unset=True)) == config


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        (GOOD | {"stratum": "plate"}, "analysis 'a': There is no setting 'stratum'.*'strata'"),
        (GOOD | {"genes": {"min_cell": 3}}, "Did you mean 'min_cells'"),
        (GOOD | {"validation": "Matched"}, "'matched' or 'paper'"),
        (GOOD | {"thresholds": 3}, "`thresholds`, 3 is not allowed"),
        (GOOD | {"source": "papalexi"}, "Did you mean 'papalexi2021'"),
        (GOOD | {"kind": "scores"}, "of the kind 'counts'"),
        (GOOD | {"path": "x.h5ad"}, "either `path` or `source`"),
        (GOOD | {"genes": {"panel": "absent.txt"}}, "absent.txt does not exist"),
        (GOOD | {"genes": {"panel": "genes {v2}.txt"}}, r"\{v2\} in .* Rename it"),
        ({"path": "screen {v2}.h5ad"}, r"\{v2\} in .* Rename it"),
        ({"path": "absent.h5ad"}, "absent.h5ad does not exist"),
        ({"path": [{"path": "a.csv", "constants": "x"}]}, "`constants` must be a mapping"),
        ({"path": "a.csv", "kind": "negative_control"}, "'negative_controls'"),
        (TABLE | {"cutoff": "small"}, "`cutoff`"),
        (GOOD | {"control": "FILL IN: siNT or mock"}, "still open.*\n  `control`: siNT or mock"),
        (GOOD | {"keep": {"day": ["FILL IN: 7 or 14"]}}, "`keep`: 7 or 14"),
        (GOOD | {"gene_sets": "absent.gmt"}, "absent.gmt does not exist"),
        (None, "must be followed by its settings"),
    ],
)
def test_a_bad_analysis_names_its_cause(analysis, message):
    with pytest.raises(InputError, match=message):
        resolve({"analyses": {"a": analysis}})


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"analysis": {"a": GOOD}}, "Did you mean 'analyses'"),
        ({"analyses": {}}, "is empty"),
        ({"analyses": [GOOD]}, "must map names"),
        ({"sources": {"zhao2021": {"qc": True}}}, "zhao2021 has no options"),
        ({"sources": {"l1000": {"cell_line": ["PC3"]}}}, "Did you mean 'cell_lines'"),
        ({"pathvars": {"result": "x"}}, "Did you mean 'results'"),
    ],
)
def test_a_bad_top_level_does_not_run_the_example(config, message):
    with pytest.raises(InputError, match=message):
        resolve(config)


@pytest.mark.parametrize("name", ["../up", "a b", "{x}", "paper", "a\n"])
def test_a_name_must_make_a_folder_of_its_own(name):
    with pytest.raises(InputError, match="name"):
        resolve({"analyses": {name: GOOD}})


def test_labels_stay_as_typed(typed):
    keep = typed(
        """
        keep:
          plate: [007, 010, 011, 0x1F, 1_000, 12:30]
          clone: [2.1, 2.10, 1e3, 10]
          gene: [NO, on, Y]
          2024-01-05: 2024-01-06
          treated: true
        """
    ).keep
    assert keep == {
        "plate": ["007", "010", "011", "0x1F", "1_000", "12:30"],
        "clone": [2.1, "2.10", "1e3", 10],
        "gene": ["NO", "on", "Y"],
        "2024-01-05": ["2024-01-06"],
        "treated": [True],
    }


def test_settings_that_want_numbers_or_truth_values_get_them(typed):
    found = typed("{q: 1e-3, thresholds: [2.50], genes: {min_cells: 1e2}, tie_correct: yes}")
    assert (found.q, found.thresholds, found.genes.min_cells) == (0.001, [2.5], 100)
    assert found.tie_correct is True and typed("coverage_study: no").coverage_study is False
    assert typed("normalize: null").normalize is None
    assert typed("cutoff: 1e-3", TABLE).cutoff == 0.001


def test_what_snakemake_respelt_is_restored_and_its_overrides_are_kept(tmp_path):
    text = "analyses: {010: {keep: {p: [010]}}, b: {keep: {p: [011]}, q: 0.1}}\nmirror: here"
    (tmp_path / "my.yaml").write_text(text)
    loaded = yaml.safe_load(text) | {"mirror": "there"}
    loaded["analyses"]["b"]["q"] = "0.2"
    assert as_typed(loaded, ["my.yaml"]) == {
        "analyses": {"010": {"keep": {"p": ["010"]}}, "b": {"keep": {"p": ["011"]}, "q": "0.2"}},
        "mirror": "there",
    }


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("analyses:\n  a: {}\n  a: {}\n", "line 3: 'a' is given twice"),
        ("a:\n\tb: 1", "line 2"),
        ("", "must hold settings"),
    ],
)
def test_a_broken_file_is_refused_by_line(text, message, tmp_path):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        read_file(tmp_path / "my.yaml")


@pytest.mark.parametrize(
    "settings",
    [
        {"path": "results/s/hits.tsv"},
        {"path": "link.tsv"},
        {"path": "own.tsv", "labels": "results/s/hits.tsv"},
        {"path": "own.tsv", "genes": {"panel": "<results>/s/hits.tsv"}},
        TABLE | {"source": None, "kind": "negative_controls", "path": "./results/s/hits.tsv"},
    ],
)
def test_an_input_among_the_analysiss_own_results_is_refused(tmp_path, settings):
    (tmp_path / "results/s").mkdir(parents=True)
    for name in ("results/s/hits.tsv", "own.tsv"):
        (tmp_path / name).touch()
    (tmp_path / "link.tsv").symlink_to("results/s/hits.tsv")
    with pytest.raises(InputError, match="where this analysis writes"):
        resolve({"analyses": {"s": settings}})
    assert resolve({"analyses": {"other": settings}}).files("other")


def test_a_source_in_a_common_format_is_read_as_a_users_files_are():
    config = resolve({"extends": "examples", "pathvars": {"resources": "big"}})
    folder = "big/downloads/rodriguez2021"
    assert config.files("rodriguez2021") == [
        f"{folder}/DGE2-counts.csv.gz",
        f"{folder}/DGE2-meta.csv",
    ]
    assert config.files("zhao2021") == ["big/prepared/zhao2021.h5ad"]
    assert resolve({}).files("example") == []


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_only_configs_of_published_data_need_the_catalog(path):
    assert checking.needs_catalog(read_file(path)) == (path.name != "config.yaml")


def test_a_users_config_is_checked_without_the_catalog(tmp_path):
    (tmp_path / "a.h5ad").touch()
    given = {"analyses": {"a": {"path": "a.h5ad", "perturbation": "drug", "control": "DMSO"}}}
    assert not checking.needs_catalog(given)
    assert checking.resolve(given).files("a") == ["a.h5ad"]


def test_the_schema_file_is_current():
    stored = (ROOT / "workflow/schemas/config.schema.yaml").read_text()
    assert stored == schema(), (
        "python -m signrate_paper.config > workflow/schemas/config.schema.yaml"
    )


def test_every_setting_is_in_the_manual():
    manual = (ROOT / "docs/config.md").read_text()
    for model in (PaperConfig, Settings, GeneSettings, TableSettings, ComparisonSettings):
        keys = [field.alias or key for key, field in model.model_fields.items()]
        assert [key for key in keys if f"`{key}`" not in manual] == []
