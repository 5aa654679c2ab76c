import pytest
from workflow_runs import run

from signrate_paper.sources.catalog import SOURCES


@pytest.mark.system
def test_a_failed_download_leaves_the_rest_to_finish(tmp_path):
    (file,) = SOURCES["zhao2021"].files
    (tmp_path / "mirror/zhao2021").mkdir(parents=True)
    (tmp_path / "mirror/zhao2021" / file.name).write_text("cut short")
    broken = {"source": "zhao2021", "perturbation": "condition", "control": "ctrl"}
    config = {"extends": "config", "mirror": "mirror", "analyses": {"broken": broken}}

    printed = run(
        tmp_path, "--cores", "1", "--prioritize", "download", config=config, succeeds=False
    )
    assert printed.index("A step stopped") < printed.index("Drawing conclusions from example")
    assert printed.index("Report: results/example/") < printed.index("Replace the mirror's copy")
