"""Fixtures and rules for every test."""

import os
import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Parallel workers must name tests alike, and a gzip or zip file holds the time it was made."""
    return argname if isinstance(val, bytes) else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if not item.get_closest_marker("firmware") and not hasattr(report, "wasxfail"):
        fail_skip_in_ci(report)
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    report = yield
    fail_skip_in_ci(report)
    return report


def fail_skip_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI must run this test. {report.longrepr[2]}"


@pytest.fixture(scope="session")
def firmware_image():
    """The path of stock MicroPython for the Pico. Mark the test `firmware`."""
    if not os.environ.get("HDCAST_PICO_UF2"):
        pytest.skip("set HDCAST_PICO_UF2 to MicroPython's .uf2 for the Pico (micropython.org)")
    return Path(os.environ["HDCAST_PICO_UF2"])


@pytest.fixture
def boot_pico(firmware_image):
    """Starts emulated Picos, on stock MicroPython or on `image`, and stops them afterwards."""
    from hdcast.run.emulator.firmware import Pico

    with ExitStack() as boards:

        def boot(files=None, image=firmware_image, **options):
            return boards.enter_context(Pico(image, files, **options))

        yield boot


@pytest.fixture(scope="session")
def unix_micropython():
    """The path of MicroPython's unix port."""
    return shutil.which("micropython") or pytest.skip("micropython (the unix port) is not on PATH")


@pytest.fixture(params=["cpython", "micropython"])
def serve(request, tmp_path):
    """Installs a model, and returns a function that boots the server for one conversation."""
    from device_models import CPYTHON_SERVER, converse, install_for_cpython, install_for_micropython

    def install(model):
        if request.param == "cpython":
            install_for_cpython(model, tmp_path)
            return partial(converse, CPYTHON_SERVER, tmp_path)
        install_for_micropython(model, tmp_path)
        return partial(converse, [request.getfixturevalue("unix_micropython"), "main.py"], tmp_path)

    return install
