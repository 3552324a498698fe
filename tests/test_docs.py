"""The demo, and every example in the README and docs, run as written.

A page's `python` fences, and the `hdcast` lines of its `sh` fences, run in order in a copy of the
demo's folder. A fence opened with `no-run` needs hardware or other data, and one with `firmware`
has a test of its own, which needs MicroPython's image; here their commands are only parsed.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from commands import refusal, succeed
from conformance_targets import STRICT, run_c
from emulating import emulate, shown

import hdcast
import hdcast_boards
from hdcast import cli
from hdcast.run.emulator.firmware import Pico
from trials import sleeping

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^ *```(\w+) ?([\w-]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)")


def commands_in(text):
    lines = (line.strip() for line in text.replace("\\\n", " ").splitlines())
    return [line for line in lines if line.startswith("hdcast ")]


def fences(page, *kind):
    found = FENCE.findall((ROOT / "docs" / page).read_text())
    return [text for *opening, text in found if tuple(opening) == kind]


def arguments_in(texts):
    return [shlex.split(line, comments=True)[1:] for line in commands_in("".join(texts))]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("demo")
    return folder, succeed("demo", "-o", folder).out


@pytest.fixture
def in_demo(demo, tmp_path, monkeypatch):
    shutil.copytree(demo[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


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
def test_examples_run_as_written(page, in_demo, monkeypatch):
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    namespace = {"__name__": "example"}
    for language, no_run, text in FENCE.findall(page.read_text()):
        if language == "python":
            code = compile(text, f"{page.name} example", "exec")
            if not no_run:
                exec(code, namespace)
            continue
        for line in commands_in(text) if language == "sh" else ():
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


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in LINK.findall(FENCE.sub("", page.read_text())):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", target.read_text()), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, (path, anchor)


def test_the_readme_links_to_every_page():
    linked = {ROOT / path for path, _ in LINK.findall(PAGES[0].read_text())}
    assert set(PAGES[1:]) <= linked


def test_the_c_recipe_forecasts_like_the_host(in_demo):
    succeed(*arguments_in(fences("recipes.md", "sh", ""))[-1])
    (program,) = fences("recipes.md", "c", "")
    source = program.replace('#include "weather.h"', Path("weather.h").read_text())
    weather = pd.read_csv("weather.csv", index_col="time", parse_dates=True).tail(200)
    lines = (f"{time.timestamp():.0f} {value}\n" for time, value in weather["temperature"].items())
    printed = run_c(source, STRICT, "".join(lines).encode()).split()
    expected = hdcast.predict("weather.hdc", weather, below=0, within=15)
    for column, words in (("forecast_1", printed[1::4]), ("chance", printed[3::4])):
        assert list(map(float, words)) == pytest.approx(list(expected[column]), abs=0.00051)


@pytest.mark.firmware
def test_the_sleeping_recipe_keeps_every_reading(firmware_image, in_demo):
    succeed(*arguments_in(fences("recipes.md", "sh", ""))[0])
    model, wakes = hdcast.load("blank.hdc"), 3
    (program,) = fences("recipes.md", "python", "firmware")
    files = sleeping.library_files({"temperature": model}, hdcast_boards.load("pico"), "native")
    files["wake.py"] = program.replace("3_600_000", "1").encode()
    with Pico(firmware_image, files, 1000) as pico:
        pico.chip.rp2040.adc.channel_values[4] = 876  # 0.706 V
        files = sleeping.run_wakes(pico, wakes, lambda number: None)
    learned = sleeping.stored(model, files)
    assert f"{wakes} readings taken" in str(learned)
    assert hdcast.Forecaster(learned).forecast(1) == pytest.approx([27], abs=0.5)


@pytest.mark.firmware
def test_the_tutorial_reaches_a_board_and_back(firmware_image, in_demo):
    succeed(*arguments_in(fences("tutorial.md", "sh", ""))[0])
    start, deploy, pull, info = arguments_in(fences("tutorial.md", "sh", "firmware"))
    assert start[:3] == ["emulate", "--firmware", "RPI_PICO.uf2"]
    with emulate(firmware_image, *start[3:]) as (process, port):
        deploy, pull = ([port if "/dev/" in word else word for word in c] for c in (deploy, pull))
        succeed(*deploy)
        process.stdin.write(*fences("tutorial.md", "text", "typed"))
        assert shown(process, "forecast=").count(",") == 3 * 23
        assert 0.3 < float(shown(process, "chance=").partition("=")[2]) < 1
        shown(process, "ok saved")
        process.stdin.write("~reset\n")
        shown(process, "hdcast is ready")
        succeed(*pull)
    assert "3 readings taken" in succeed(*info).out
