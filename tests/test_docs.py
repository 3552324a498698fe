"""The demo, and every example in the README and docs, run as written.

A page's `python` fences, and the `hdcast` lines of its `sh` fences, run in order in a copy of the
demo's folder. A fence opened with `no-run` needs hardware or other data; its commands are parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from commands import refusal, succeed

from hdcast import cli

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(sh|python)( no-run)?\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


def commands_in(text):
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith("hdcast ")]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, succeed("demo", "-o", folder).out


def test_demo_shows_the_whole_job(demo):
    folder, out = demo
    for words in ("from no log at all", "cycles", "RAM", "flash"):
        assert words in out
    figures = re.search(r"months of log +(\S+) +(\d+)% +(\d+) of (\d+) +(\d+) of (\d+)", out)
    rmse, held, foretold, frosts, alarms, mild_nights = map(float, figures.groups())
    assert rmse < float(re.search(r"repeating yesterday +(\S+)", out)[1])
    assert 80 < held < 97
    assert foretold > frosts / 2
    assert alarms < mild_nights / 4
    for form in ("viper", "c"):
        assert f"emu:{form}: identical to the simulator over 48 steps" in out
        assert list((folder / f"weather-{form}").glob("weather.*"))
    assert (folder / "weather.png").read_bytes().startswith(b"\x89PNG")
    assert "Renewable Energy" in (folder / "weather-credit.txt").read_text()


@pytest.mark.parametrize("name", ["weather.csv", "weather.hdc"])
def test_demo_spares_a_users_file_of_the_same_name(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert name in refusal("demo", "-o", tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_run_as_written(page, demo, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "example"}
    for language, no_run, text in FENCE.findall(page.read_text()):
        if language == "python":
            code = compile(text, f"{page.name} example", "exec")
            if not no_run:
                exec(code, namespace)
            continue
        for line in commands_in(text):
            plain = re.split(r" (?:\||<|2?>|&&|;)", line)[0]
            _, name, *arguments = shlex.split(plain, comments=True)
            if no_run:
                cli.hdcast.commands[name].make_context(name, arguments)
            elif plain == line:
                succeed(name, *arguments)
            else:
                shell = subprocess.run(line, shell=True, capture_output=True, text=True)
                assert shell.returncode == 0, shell.stderr
                assert not re.search("hdcast: error|Traceback", shell.stderr)


def test_the_manual_names_every_command_and_option():
    manual = (ROOT / "docs" / "cli.md").read_text()
    for name, command in cli.hdcast.commands.items():
        assert f"hdcast {name}" in manual
        for option in command.params:
            for flag in (option.opts + option.secondary_opts)[-1:]:
                assert not flag.startswith("-") or re.search(rf"{flag}\b", manual), (name, flag)
