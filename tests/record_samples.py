"""Records what this release stores: `python tests/record_samples.py`, just before releasing.

Each model is trained on one made-up world, and then learns another, which goes on changing in the
rows that follow. So both what it has learned and how it learns show in its error on those rows.
It needs `cc`, unix MicroPython and sshd, and replaces the folder of the current format version.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from loopback_pi import loopback_pi
from stored_samples import DATA, INSTALLED, Sample
from unix_board import UnixBoard

import hdcast
import hdcast_boards
from hdcast.deploy.pico import board_files
from hdcast.model.modelfile import VERSION

TRAINING, LEARNING, FOLLOWING = 1344, 1008, 240  # rows of each series
STEPS = np.arange(TRAINING + LEARNING + FOLLOWING)
# 0 in training, 1 while the model learns, and rising to 1.5 in the rows that follow.
CHANGE = (STEPS >= TRAINING) + np.clip((STEPS - TRAINING - LEARNING) / FOLLOWING, 0, 1) / 2
HOURS = pd.Timestamp("2030-01-07") + pd.to_timedelta(STEPS, "h")


def ringing(rng, change=CHANGE):
    """A noisy oscillation, which quickens as the world changes."""
    values = rng.normal(0, 0.1, len(STEPS))
    for at in STEPS[2:]:
        values[at] += 1.96 * np.cos(0.4 + 0.8 * change[at]) * values[at - 1] - 0.96 * values[at - 2]
    return values


def rhythm(rng):
    daily = 4 * np.sin(STEPS * np.pi / 12 + 2 * np.minimum(CHANGE, 1))
    weekly = 3 * (HOURS.day_of_week >= 5) * (1 + np.cos(STEPS * np.pi / 12))
    return {"time": HOURS, "y": 15 + daily + weekly + rng.normal(0, 0.3, len(STEPS))}


def heated(rng):
    heater, window = rng.normal(size=len(STEPS)), rng.choice(["shut", "ajar", "open"], len(STEPS))
    effect = (1 - 1.5 * CHANGE) * heater - (1 + CHANGE) * (window == "open")
    y = 20 + np.roll(effect, 2) + np.roll(effect, 3) / 2 + rng.normal(0, 0.1, len(STEPS))
    return {"time": HOURS, "heater": heater, "window": window, "y": y}


def rooms(rng):
    y = np.column_stack([level + ringing(rng) for level in (5, 20, 60)]).ravel()
    return {
        "time": HOURS.repeat(3),
        "room": np.tile(["cellar", "hall", "sauna"], len(STEPS)),
        "y": y,
    }


def tone(rng):
    phase = np.cumsum(0.4 + 0.8 * CHANGE)
    return {"y": 10 + 3 * np.sin(phase) + rng.normal(0, 0.1, len(STEPS))}


def table(rng):
    a, b = rng.uniform(-1, 1, (2, len(STEPS)))
    y = (2 - 1.5 * CHANGE) * a + (2 + 2 * CHANGE) * np.abs(b) + rng.normal(0, 0.05, len(STEPS))
    return {"a": a, "b": b, "y": y}


def preset(name, dimensions, task="forecast", **options):
    window = {"window": 4} if task == "forecast" else {}
    return {"preset": name, "dimensions": dimensions, "task": task, "options": options, **window}


_BINARY = {"models": 2, "clustering": "hamming", "query": "binary", "model": "binary"}
RECIPES = {  # the world, and the keywords of `hdcast.train`
    "day": (rhythm, {"horizon": 24, "dimensions": 32, "window": 4}),
    "inputs": (heated, {"horizon": 2, "inputs": ["heater", "window"]}),
    "series": (rooms, {"horizon": 3, "series": "room"}),
    "regress": (table, {"task": "regress"}),
    "untrained": (tone, None),
    "reghd": (tone, preset("reghd", 128, form="published", models=2)),
    "reghd-binary": (table, preset("reghd", 256, "regress", **_BINARY)),
    "reghd-compact": (table, preset("reghd", 128, "regress")),
    "kalmanhd": (tone, preset("kalmanhd", 128, form="stable")),
    "kalmanhd-compact": (lambda rng: {"y": ringing(rng)}, preset("kalmanhd", 128)),
}


C_PROGRAM = """
#include <stdio.h>
#include "model.h"
static model_state state;
int main(void) {
    double seconds, heater, window, y;
    model_init(&state);
    while (scanf("%lf %lf %lf %lf", &seconds, &heater, &window, &y) == 4) {
        model_set_time(&state, (uint64_t)seconds * MODEL_TICKS_PER_SECOND);
        model_set_input(&state, 0, heater);
        model_set_input(&state, 1, window);
        model_step(&state, y);
    }
    return fwrite(&state, sizeof state, 1, stdout) != 1;
}
"""

WAKE = """
import json, sys
sys.path.append("lib")
import model as module
from hdcast_firmware.store import Store
model = module.Model()
store = Store(model, module.IDENTITY)
for seconds, heater, window, y in json.loads(sys.stdin.read()):
    store.changed()
    model.step(y, [heater, window], time=seconds)
assert store.save()
"""


def run(*command, **options):
    return subprocess.run(list(map(str, command)), check=True, stdout=subprocess.PIPE, **options)


def command(*arguments):
    run(sys.executable, "-m", "hdcast", *arguments)


def record_model(sample, world, keywords):
    """Returns the rows that it has learned."""
    decimals = dict.fromkeys(("y", "a", "b", "heater"), 2)
    rows = pd.DataFrame(world(np.random.default_rng(0))).round(decimals)
    each = len(rows) // len(STEPS)
    training, changed = each * TRAINING, each * (TRAINING + LEARNING)
    if keywords:
        model = hdcast.train(rows[:training], "y", **keywords)
    else:
        model = hdcast.untrained(0, 20, "y")
    forecaster = hdcast.Forecaster(model)
    for row in rows[training:changed].to_dict("records"):
        inputs = {each.name: row[each.name] for each in model.inputs}
        forecaster.learn_one(row["y"], inputs, time=row.get("time"), series=row.get("room"))
    sample.folder.mkdir(parents=True)
    hdcast.save(model, sample.trained)
    hdcast.save(forecaster.model, sample.learned)
    rows[changed:].to_csv(sample.folder / "following.csv", index=False)
    rmse = {"learned": sample.rmse(sample.learned), "trained": sample.rmse(sample.trained)}
    (sample.folder / "rmse.json").write_text(json.dumps(rmse) + "\n")
    return rows[training:changed]


def record_state(sample, scratch):
    """Through the store of an exported module."""
    hdcast.export(sample.trained, scratch, board="pi")
    (scratch / "words").write_bytes(hdcast.load(sample.learned).state.tobytes())
    program = (
        "import sys, array, model as module; from hdcast_firmware.store import Store;"
        "model = module.Model(); store = Store(model, module.IDENTITY, sys.argv[1]);"
        "model.load(array.array('i', open('words', 'rb').read())); store.changed(); store.save()"
    )
    run(sys.executable, "-E", "-c", program, sample.folder, cwd=scratch)


def pack(sample, kind, folder):
    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return None if "__pycache__" in member.name else member

    with tarfile.open(sample.folder / f"{kind}.tar.gz", "w:gz") as archive:
        for path in sorted(folder.iterdir()):
            archive.add(path, path.name, filter=anonymous)


def record_installs(sample, rows, scratch):
    model, micropython = hdcast.load(sample.trained), shutil.which("micropython")
    rows.to_csv(scratch / "rows.csv", index=False)
    plain = [[int(time.timestamp()), *rest] for time, *rest in rows.itertuples(index=False)]
    for kind in ("c", "server", "library", "pico", "pi"):
        (scratch / kind).mkdir()

    hdcast.export(model, scratch / "c", "c")
    run("cc", "-xc", "-", "-o", "learn", input=C_PROGRAM.encode(), cwd=scratch / "c")
    place = model.inputs[1].categories.index
    text = "".join(f"{at} {heater} {place(window)} {y}\n" for at, heater, window, y in plain)
    struct = run(scratch / "c/learn", input=text.encode()).stdout
    (sample.folder / "struct.bin").write_bytes(struct)

    with UnixBoard(micropython, scratch / "server") as board:
        command("deploy", sample.trained, "--port", board.port)
        command("predict", sample.trained, scratch / "rows.csv", "--on", board.port)
    pack(sample, "server", board.folder)

    with UnixBoard(micropython, scratch / "library") as board:
        command("deploy", sample.trained, "--port", board.port, "--library", "--with-store")
    for wake in (plain[:-3], *([row] for row in plain[-3:])):
        run(micropython, "-c", WAKE, input=json.dumps(wake).encode(), cwd=board.folder)
    pack(sample, "library", board.folder)

    for path, data in board_files(model, "model", hdcast_boards.load("pico"), "native").items():
        (scratch / "pico" / path).parent.mkdir(parents=True, exist_ok=True)
        (scratch / "pico" / path).write_bytes(data)
    shutil.copy(sample.state, scratch / "pico/hdcast")
    pack(sample, "pico", scratch / "pico")

    with loopback_pi(scratch / "pi") as pi:
        login = ["--host", pi.host, "--ssh-config", pi.config]
        command("deploy", sample.trained, *login, "--serial-port", os.devnull)
    shutil.copy(sample.state, pi.home / ".local/share/hdcast/model/current/state")
    (pi.home / "calls").unlink()
    pack(sample, "pi", pi.home)


def main():
    folder = DATA.resolve() / f"v{VERSION}"
    shutil.rmtree(folder, ignore_errors=True)
    for name, (world, keywords) in RECIPES.items():
        sample = Sample(folder / name)
        rows = record_model(sample, world, keywords)
        with tempfile.TemporaryDirectory() as scratch:
            record_state(sample, Path(scratch, "export"))
            if name == INSTALLED:
                record_installs(sample, rows, Path(scratch))
        print(sample, sample.recorded)


if __name__ == "__main__":
    main()
