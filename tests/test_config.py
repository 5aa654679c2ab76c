import dataclasses

import pytest
import yaml

from signrate import InputError
from signrate.bundle import ROOT
from signrate.config import check_file, resolve
from signrate.settings import CurveSettings, DesignSettings

GOOD = {"source": "papalexi2021", "perturbation": "perturbation", "control": "non-targeting"}


def test_the_examples_run_only_when_no_analysis_is_declared():
    assert list(resolve({})["analyses"]) == ["example", "example_table"]
    assert list(resolve({"analyses": {2021: GOOD}})["analyses"]) == ["2021"]


@pytest.mark.parametrize("path", sorted((ROOT / "config").glob("*.yaml")), ids=lambda p: p.name)
def test_bundled_configs_are_valid_and_resolve_to_themselves(path):
    config = resolve(yaml.safe_load(path.read_text()))
    assert config["analyses"] and resolve(config) == config


@pytest.mark.parametrize(
    ("analysis", "message"),
    [
        (
            GOOD | {"stratum": "plate"},
            "under `analyses: a`: there is no setting 'stratum'.*'strata'",
        ),
        (GOOD | {"genes": {"min_cell": 3}}, "Did you mean 'min_cells'"),
        (GOOD | {"validation": "Matched"}, "Did you mean 'matched'"),
        (GOOD | {"thresholds": 3}, "expected a list, not 3"),
        (GOOD | {"cap": 0}, "a positive integer"),
        (GOOD | {"source": "papalexi"}, "Did you mean 'papalexi2021'"),
        (GOOD | {"kind": "scores"}, "of the kind 'counts'"),
        (GOOD | {"path": "x.h5ad"}, "either `path` or `source`"),
        (
            {"path": "absent.h5ad", "perturbation": "p", "control": "c"},
            "absent.h5ad does not exist",
        ),
        ({"source": "papalexi2021", "perturbation": "p"}, "'control' is a required property"),
        (None, "expected a mapping"),
    ],
)
def test_a_bad_analysis_names_its_cause(analysis, message):
    with pytest.raises(InputError, match=message):
        resolve({"analyses": {"a": analysis}})


@pytest.mark.parametrize("name", ["../up", "a b", "{x}", "paper"])
def test_a_name_must_make_a_folder_of_its_own(name):
    with pytest.raises(InputError, match="name"):
        resolve({"analyses": {name: GOOD}})


def test_numbers_that_yaml_reads_as_text_are_numbers():
    written = yaml.safe_load("{delta: 1e-3, thresholds: ['3'], genes: {min_cells: 1e2}}")
    analysis = resolve({"analyses": {"a": GOOD | written}})["analyses"]["a"]
    assert (analysis["delta"], analysis["thresholds"]) == (0.001, [3])
    assert repr(analysis["genes"]["min_cells"]) == "100"


@pytest.mark.parametrize(
    ("text", "message"),
    [("analyses:\n  a: {}\n  a: {}\n", "line 3: 'a' is given twice"), ("a:\n\tb: 1", "line 2")],
)
def test_a_broken_file_is_refused_by_line(text, message, tmp_path):
    (tmp_path / "my.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        check_file(tmp_path / "my.yaml")


def test_a_file_name_that_snakemake_cannot_take_is_refused(tmp_path):
    (path := tmp_path / "screen {v2}.h5ad").touch()
    with pytest.raises(InputError, match=r"\{v2\} in .* Rename it"):
        resolve({"analyses": {"a": {"path": path, "perturbation": "p", "control": "c"}}})


def test_a_misspelt_top_level_key_does_not_run_the_example():
    with pytest.raises(InputError, match="Did you mean 'analyses'"):
        resolve({"analysis": {"a": GOOD}})


def test_every_setting_is_in_the_schema_and_the_manual():
    schema = yaml.safe_load((ROOT / "workflow/schemas/config.schema.yaml").read_text())
    screen, table = (schema["$defs"][kind]["properties"] for kind in ("screen", "table"))
    fields = [*dataclasses.fields(DesignSettings), *dataclasses.fields(CurveSettings)]
    assert {field.name for field in fields} <= screen.keys()
    manual = (ROOT / "docs/config.md").read_text()
    assert [
        key for key in {**schema["properties"], **screen, **table} if f"`{key}`" not in manual
    ] == []
