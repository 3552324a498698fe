"""Installed outside the checkout, from a wheel or a git URL, hdcast does its main job."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from commands import hourly

ROOT = Path(__file__).parent.parent
PACKAGES = ["hdcast", "hdcast_codegen", "hdcast_firmware", "hdcast_boards"]


def call(*arguments, folder):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("PYTHONPATH", "GIT_"))}
    done = subprocess.run(arguments, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def files_in(folder):
    return {p.relative_to(folder) for p in folder.rglob("*") if p.is_file() and p.suffix != ".pyc"}


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The work tree as it is now, committed to a repository of its own."""
    if not shutil.which("git"):
        pytest.skip("git is not on PATH")
    folder = tmp_path_factory.mktemp("repository")
    for name in ("host", "codegen", "firmware", "boards"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for path in ROOT.iterdir():
        if path.is_file() and path.name != ".git":
            shutil.copy(path, folder)
    call("git", "init", "-q", folder=folder)
    call("git", "add", ".", folder=folder)
    settings = ["user.name=test", "user.email=test@example.invalid", "commit.gpgsign=false"]
    options = [word for setting in settings for word in ("-c", setting)]
    call("git", *options, "commit", "-qm", "Test", folder=folder)
    return folder


@pytest.mark.parametrize("route", ["wheel", "git"])
def test_an_install_trains_exports_and_checks(route, repository, tmp_path):
    venv.create(tmp_path / "venv")
    python, hdcast = (tmp_path / "venv" / "bin" / name for name in ("python", "hdcast"))
    # The dependencies are borrowed. A .pth file's folders are not searched for further .pth
    # files, so the editable install of the checkout stays out of sight.
    site_packages = next((tmp_path / "venv" / "lib").glob("*/site-packages"))
    (site_packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))

    source = f"git+{repository.as_uri()}"
    if route == "wheel":
        build = "build", "--wheel", "--no-isolation", "--outdir", tmp_path
        call(sys.executable, "-m", *build, folder=repository)
        source = next(tmp_path.glob("*.whl"))
    flags = "--no-deps", "--no-build-isolation", "--no-index", "--ignore-installed", "--no-compile"
    call(python, "-m", "pip", "install", *flags, source, folder=tmp_path)

    where = f"import importlib\nfor n in {PACKAGES}: print(importlib.import_module(n).__file__)"
    paths = call(python, "-c", where, folder=tmp_path).splitlines()
    assert [Path(path).parent.parent for path in paths] == [site_packages] * len(PACKAGES)
    for package in PACKAGES:
        assert files_in(site_packages / package) == files_in(next(repository.glob(f"*/{package}")))

    hourly(300).to_csv(tmp_path / "log.csv", index=False)
    call(hdcast, "train", "log.csv", "--target", "level", "-o", "m.hdc", folder=tmp_path)
    assert call(hdcast, "predict", "m.hdc", "log.csv", folder=tmp_path).count("\n") == 301
    for form in ("viper", "c"):
        assert call(hdcast, "export", "m.hdc", "-o", form, "--format", form, folder=tmp_path)
        checked = call(hdcast, "check", "m.hdc", "log.csv", "--on", f"emu:{form}", folder=tmp_path)
        assert "identical to the simulator over 300 steps" in checked
