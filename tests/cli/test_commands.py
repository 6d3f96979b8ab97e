import json
import shutil
import subprocess
import sys

import pytest

import dcm


def run_python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, check=False)


@pytest.fixture(scope="module")
def run_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("cli") / "run"
    third_attack = 'attacks.3={kind="equivocate", nodes=["w4.5"], start=3}'
    overrides = ["rounds=20", "attacks.1.start=0", "network.loss=0", third_attack]
    process = run_python(
        "-m",
        "dcm",
        "run",
        "byzantine",
        "--out",
        output_directory,
        *(f"--set={override}" for override in overrides),
    )
    assert (process.returncode, process.stderr) == (0, "")
    return output_directory


def test_a_copy_audits_in_a_new_process(run_directory, tmp_path):
    copy = shutil.copytree(run_directory, tmp_path / "copy")
    process = run_python("-m", "dcm", "audit", copy)
    assert process.returncode == 0
    assert [line for line in process.stderr.splitlines() if not line.startswith("dcm: audit: ")] == []
    assert process.stdout.startswith("sound and complete")
    assert json.loads((copy / "summary.json").read_text())["head"] in process.stdout


def test_a_finding_exits_1_and_names_its_location(dcm_command, run_directory, tmp_path):
    table = shutil.copytree(run_directory, tmp_path / "copy") / "rounds.csv"
    table.write_text(table.read_text().replace("\n4,0.14,", "\n4,0.15,"))
    exit_code, output = dcm_command("audit", "copy")
    assert (exit_code, output[:50]) == (1, "FAILED: rounds.csv, round 4, rule reported: line 6")
    exit_code, output = dcm_command("audit", "copy", "--json")
    assert (exit_code, json.loads(output)["sound"], json.loads(output)["finding"]["round"]) == (1, False, 4)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ((), ["20, the last one final", "in round 4: w4.5", "in round 9: w1.1, w1.2"]),
        (("--round", 5), ["w1.1 marked [[", "w1.4 accepted [[", "votes a", "reports a1, a2"]),
        (
            ("--node", "w1.1"),
            ["10 times: rounds 0-9", "misses its model's equation", "in round 9, "],
        ),
        (("--node", "w4.5"), ["marked never", "two different results for round 3"]),
        (("--node", "w1.5"), ["marked never", "silenced no"]),
        (("--node", "a1"), ["in 20 of 20 records"]),
        (("--node", "w2.1", "--round", 0), ["verdict sent a2 w2.1 marked"]),
    ],
)
def test_show_prints_the_requested_details(dcm_command, run_directory, options, expected):
    exit_code, output = dcm_command("show", run_directory, *options)
    assert (exit_code, [text for text in expected if text not in output]) == (0, [])


def test_init_copies_a_builtin_and_each_run_gets_a_new_directory(dcm_command, tmp_path):
    assert "paper The DCM paper's experiment" in dcm_command("list")[1]
    assert dcm_command("init", "paper", "mine.toml") == (0, "wrote mine.toml")
    assert dcm_command("init", "byzantine", "mine.toml")[0] == 2
    assert "cluster screening" in (tmp_path / "mine.toml").read_text()
    for number in (1, 2):
        exit_code, output = dcm_command("run", "mine.toml", "--set", "rounds=2")
        assert (exit_code, output.endswith(f"directory runs/mine-{number}")) == (0, True)


@pytest.mark.parametrize(
    ("arguments", "expected_exit_code", "message"),
    [
        (("run", "papr"), 2, "did you mean 'paper'"),
        (("run", "paper", "--set", "rounds"), 2, "expected KEY=VALUE"),
        (("run", "paper", "--set", "\x1b[2J=1"), 2, r"'\x1b[2J'"),
        (("run", "paper", "--out", "."), 2, "exists already"),
        (("run", "paper", "--set", 'equation.P=[[1,0],[0,"0.14-t"]]'), 2, "0.14"),
        (
            ("run", "paper", "--set", 'attacks=[{kind="crash",nodes=["a1","a2"],start=2}]'),
            1,
            "no quorum in round 2",
        ),
        (("run", "paper", "--plugin", "nowhere.py"), 2, "nowhere.py is not a file"),
        (("run", "paper", "--out", "x" * 300), 2, "too long"),
        (("run", "byzantine", "--set", "rounds=2"), 0, "attacks.1 has no effect"),
        (("audit", "nowhere"), 2, "not a run directory"),
        (("audit", "{}", "--expect-head", "abc"), 2, "64 hexadecimal digits"),
        (("show", "{}", "--round", "20"), 2, "there is no round 20: the run has 20"),
        (("show", "{}", "--node", "w1.9"), 2, "unknown node 'w1.9'"),
    ],
)
def test_errors_are_reported_with_their_exit_code(
    dcm_command, run_directory, arguments, expected_exit_code, message
):
    exit_code, output = dcm_command(*(argument.replace("{}", str(run_directory)) for argument in arguments))
    assert exit_code == expected_exit_code
    assert message in output


def test_startup_imports_no_numerical_library_and_a_znn_run_no_numba():
    def list_imported_modules(program):
        return {
            *run_python(
                "-c",
                f"import sys, dcm.cli.live, dcm.cli.reports, dcm.cli.sweeps; {program}; print(*sys.modules)",
            ).stdout.split()
        }

    assert list_imported_modules("dcm.builtins()") & {"typer", "numpy", "pydantic", "web3", "eth"} == {
        "typer"
    }
    heavy_modules = {"numpy", "numba", "pandas", "scipy", "matplotlib", "web3"}
    assert list_imported_modules("dcm.run(dcm.load('paper', {'rounds': 1}))") & heavy_modules == {"numpy"}


def test_version_prints_the_package_version(dcm_command):
    assert dcm_command("--version") == (0, f"dcm {dcm.__version__}")
