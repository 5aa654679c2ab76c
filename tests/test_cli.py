import pytest
from snakemake import cli

from signrate.cli.command import command_line
from signrate.cli.config_files import ROOT


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "settings"))


def options(*arguments):
    return cli.parse_args(command_line(arguments)[0])[1]


def write_profile(folder, text):
    folder.mkdir(parents=True)
    (folder / "config.yaml").write_text(text)


def test_a_local_run_uses_all_cores_unless_told_otherwise():
    assert options().cores == cli.available_cpu_count()
    assert options("--cores", "1").cores == 1
    assert options("--jobs", "1").cores is None
    assert options("downloads").targets == ["downloads"]
    assert options().keep_going


@pytest.mark.parametrize("words", [["--profile", "slurm"], ["--profile=slurm"]])
def test_the_slurm_profile_is_neither_capped_nor_silenced(tmp_path, words):
    (tmp_path / "slurm").mkdir()  # A folder of logs is no profile.
    given = options(*words)
    assert (given.executor, given.retries, given.cores, given.quiet) == ("slurm", 2, None, None)
    assert options(*words, "--retries", "0").retries == 0
    assert options("--executor", "slurm").cores is None


def test_a_users_own_profiles_and_configs_come_first(tmp_path):
    assert options("--configfile=config/examples.yaml").configfile == [
        ROOT / "config/examples.yaml"
    ]
    write_profile(tmp_path / "config", "{}")
    assert str(*options("--configfile", "config/config.yaml").configfile) == "config/config.yaml"
    write_profile(tmp_path / "slurm", "retries: 7")
    assert options("--profile", "slurm").retries == 7
    write_profile(tmp_path / "profiles" / "default", "cores: 77")
    assert options().cores == 77


def test_a_misspelt_option_is_named(capsys):
    with pytest.raises(SystemExit):
        command_line(["--corse", "2"])
    assert "--corse" in capsys.readouterr().err
