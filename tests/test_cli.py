"""The command line as a whole: start-up, mistakes, and train, info and export."""

import gzip
import json
import signal
import subprocess
import sys

import pytest
from commands import PROGRAM, command, forecast_model, hourly, refusal, saved, succeed, table

import hdcast


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path, forecast_model(), hourly())


def test_help_imports_no_heavy_library():
    code = "import sys, hdcast.cli; hdcast.cli.run(['train', '--help']); print(*sys.modules)"
    out = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "--target" in out
    assert not {"numpy", "polars", "pandas", "sklearn", "matplotlib"} & set(out.split())


def test_no_arguments_and_version_are_not_mistakes():
    assert "train" in succeed().out
    assert "version" in succeed("--version").out


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trian", "No such command"),
        ("train log.csv --target level", "--output"),
        ("train log.csv -o new.hdc", "--target"),
        ("train -o new.hdc", "--range"),
        ("train log.csv --range 0 1 -o new.hdc", "either"),
        ("train --range 0 1 --inputs a -o new.hdc", "--inputs needs DATA"),
        ("train --range 5 1 -o new.hdc", "range"),
        ("train absent.csv --target level -o new.hdc", "absent.csv"),
        ("train log.csv --target levle -o new.hdc", "did you mean 'level'"),
        ("train log.csv --target level --horizon many -o new.hdc", "--horizon"),
        ("train log.csv --target level --horizon 0 -o new.hdc", "horizon"),
        ("train log.csv --target level --horizon 100000 -o new.hdc", "horizon"),
        ("train log.csv --target level --window 100000000 -o new.hdc", "window"),
        ("train log.csv --target level --dimensions 100000000 -o new.hdc", "dimensions"),
        ("train log.csv --target level --every 15 -o new.hdc", "15min"),
        ("train log.csv --target level --every 1M -o new.hdc", "15min"),
        ("train log.csv --target level --coverage 150 -o new.hdc", "coverage"),
        ("train log.csv --target level --max-ram lots -o new.hdc", "24KB"),
        ("train log.csv --target level --option models -o new.hdc", "KEY=VALUE"),
        ("train log.csv --target level --board uno -o new.hdc", "pico2"),
        ("train log.csv --target level --seed -1 -o new.hdc", "seed"),
        ("train log.csv --target level --from 2030 -o new.hdc", "no rows"),
        ("train log.csv --target level -o log.csv/new.hdc", "cannot write"),
        ("predict log.csv model.hdc", "log.csv"),
        ("predict model.hdc log.csv --on emu", "emu:viper"),
        ("predict model.hdc log.csv --target nope", "nope"),
        ("eval model.hdc log.csv --noise pink", "gaussian"),
        ("info absent.hdc", "absent.hdc"),
        ("info .", "."),
        ("export model.hdc -o out --format rust", "viper"),
        ("export model.hdc -o out --format uf2", "--firmware"),
        ("export model.hdc -o log.csv", "log.csv"),
        ("deploy model.hdc --board pi", "--host"),
        ("deploy model.hdc --host me@pi.invalid --library", "--library"),
        ("pull -o new.hdc --state state.bin", "--model"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(line, words, files, tmp_path):
    before = {path: path.read_bytes() for path in files}
    assert words in refusal(*line.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "line",
    [
        "train log.csv --target level -o log.csv",
        "train log.csv --target level -o link.csv",
        "train log.csv --target level -o other.csv",
        "eval model.hdc log.csv --report log.csv",
        "eval model.hdc log.csv --report ./model.hdc",
        "eval model.hdc log.csv --report other.csv",
        "pull -o log.csv --model model.hdc --state other.csv",
    ],
)
def test_an_output_never_replaces_data(line, files, tmp_path):
    (tmp_path / "link.csv").symlink_to("log.csv")
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "choose another name" in refusal(*line.split())
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_train_prints_the_audit_and_a_summary_and_equals_the_api(files):
    line = "train log.csv --target level --inputs wind --horizon 3 --until 2021-03 -o new.hdc"
    outcome = succeed(*line.split(), "--json")
    assert "1,200 rows" in outcome.err
    assert "every 1 h" in outcome.err
    summary = json.loads(outcome.out)
    assert (summary["target"], summary["inputs"], summary["horizon"]) == ("level", ["wind"], 3)
    assert files[0].with_name("new.hdc").read_bytes() == files[0].read_bytes()


def test_regress_takes_all_other_columns(tmp_path):
    table().to_csv(tmp_path / "t.csv", index=False)
    line = "train", tmp_path / "t.csv", "--target", "y", "--task", "regress", "-o", tmp_path / "m"
    assert "a, b, kind" in succeed(*line).out


def test_every_sets_the_period(files):
    succeed("train", "log.csv", "--target", "level", "--every", "2h", "-o", "new.hdc")
    assert hdcast.load("new.hdc").period_ms == 7_200_000
    statuses = [row["status"] for row in succeed("predict", "new.hdc", "log.csv").rows()]
    assert sum("repeat" in status for status in statuses) == pytest.approx(600, abs=2)


def test_a_model_from_a_range_alone_learns(files):
    succeed("train", "--range", "0", "40", "--target", "level", "--every", "1h", "-o", "new.hdc")
    rows = succeed("predict", "new.hdc", "log.csv").rows()
    level = hourly()["level"][-200:]
    errors = level - [float(row["prediction"]) for row in rows[-200:]]
    assert errors.std() < level.diff().std()


def test_preset_options_reach_the_preset(files):
    line = "train log.csv --target level --preset reghd --dimensions 64 -o new.hdc --option"
    assert "nonsense" in refusal(*line.split(), "nonsense=1")
    succeed(*line.split(), "models=2")
    assert hdcast.load("new.hdc").preset == "reghd"


VARIANTS = {
    "windows": lambda text: b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode(),
    "tabs": lambda text: text.replace(",", "\t").encode(),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ",").encode(),
    "spaces after commas": lambda text: text.replace(",", ", ").encode(),
    "blank lines at the end": lambda text: (text + "\n\n").encode(),
    "title row": lambda text: ("Plot title: tank 3\n" + text).encode(),
    "gzip": lambda text: gzip.compress(text.encode()),
    "newest first": lambda text: "\n".join(
        text.splitlines()[:1] + text.splitlines()[:0:-1]
    ).encode(),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_of_a_csv_give_the_same_model_bytes(variant, files, tmp_path):
    path = tmp_path / ("variant.csv.gz" if variant == "gzip" else "variant.csv")
    path.write_bytes(VARIANTS[variant](files[1].read_text()))
    options = "--target level --inputs wind --horizon 3 --until 2021-03 -o new.hdc"
    succeed("train", path, *options.split())
    assert (tmp_path / "new.hdc").read_bytes() == files[0].read_bytes()


def test_info_gives_footprint_and_cycles(files):
    info = json.loads(succeed("info", "model.hdc", "--json").out)
    viper, c = info["costs"]["viper"], info["costs"]["c"]
    assert 0 < c["mean_cycles"] < viper["mean_cycles"] <= viper["worst_cycles"]
    assert c["ram"] >= 4 * len(forecast_model().state)
    assert "emulated" in succeed("info", "model.hdc").out


def test_the_summary_says_when_a_model_needs_the_time(files):
    line = "train log.csv --target level -o new.hdc"
    assert "the local time" in succeed(*line.split()).out
    assert "the local time" not in succeed(*line.split(), "--time", "none").out


def test_a_model_with_no_log_needs_no_clock(files):
    line = "train --range -20 40 --every 1h --horizon 2 -o new.hdc"
    assert "the local time" not in succeed(*line.split()).out
    forecaster = hdcast.Forecaster(hdcast.load("new.hdc"))
    forecaster.learn_one(20)
    assert "input-missing" not in forecaster.status


def test_export_lists_the_files_it_wrote(files, tmp_path):
    listed = succeed("export", "model.hdc", "-o", "out", "--format", "c", "--name", "tank").out
    written = [str(path.relative_to(tmp_path)) for path in (tmp_path / "out").iterdir()]
    assert "out/tank.h" in written
    assert sorted(listed.splitlines()) == sorted(written)


@pytest.mark.parametrize("name", ["a;b", "../up", "x\nimport os", "a b", "9x", "class", "é", ""])
@pytest.mark.parametrize("form", ["viper", "c"])
def test_a_name_that_is_not_a_plain_identifier_is_refused(name, form, files, tmp_path):
    assert "name" in refusal("export", "model.hdc", "-o", "out", "--format", form, "--name", name)
    assert sorted(tmp_path.iterdir()) == sorted(files)


HOSTILE = '"\'\'\'"""; */ #error ??/ <script>alert(1)</script> $x_{$ \x1b[2J \\'


def test_column_names_stay_text_in_code_reports_and_terminals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    target, other = "t" + HOSTILE, "i" + HOSTILE
    hourly(400).rename(columns={"level": target, "wind": other}).to_csv("log.csv", index=False)
    trained = succeed("train", "log.csv", "--target", "2", "--inputs", "3", "-o", "m.hdc")
    assert hdcast.load("m.hdc").target == target
    scored = succeed("eval", "m.hdc", "log.csv", "--report", "r.html")
    assert "\x1b" not in trained.out + trained.err + scored.out + scored.err
    page = (tmp_path / "r.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    for on in ("emu:viper", "emu:c"):  # both compile the generated source
        assert command("check", "m.hdc", "log.csv", "--on", on, "--until", "5%").status == 0


def train_in_child(folder, setup):
    code = f"import hdcast.cli, os, resource, signal\n{setup}\nhdcast.cli.main()"
    line = ["train", "--range", "0", "40", "-o", "model.hdc"]
    return subprocess.run(
        [sys.executable, "-B", "-c", code, *line], cwd=folder, capture_output=True, text=True
    )


@pytest.mark.parametrize("call", ["fsync", "replace"])
def test_a_command_killed_while_writing_leaves_the_old_model(call, files, tmp_path):
    hdcast.untrained(0, 40)  # anything that it compiles is cached before the child runs
    before = files[0].read_bytes()
    killed = train_in_child(tmp_path, f"os.{call} = lambda *_: signal.raise_signal(signal.SIGKILL)")
    assert killed.returncode == -signal.SIGKILL
    assert list(tmp_path.glob(".model.hdc*"))
    assert files[0].read_bytes() == before


def test_a_full_disk_leaves_the_old_model_and_no_litter(files, tmp_path):
    hdcast.untrained(0, 40)
    before = files[0].read_bytes()
    full = train_in_child(tmp_path, "resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))")
    assert full.returncode == 2
    assert full.stderr.count("\n") == 1
    assert "cannot write model.hdc" in full.stderr
    assert files[0].read_bytes() == before
    assert sorted(tmp_path.iterdir()) == sorted(files)


def test_python_dash_m_is_the_command():
    done = subprocess.run([*PROGRAM, "info"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
