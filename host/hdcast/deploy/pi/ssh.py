"""Running the installer on a Pi."""

import json
import os
import re
import shlex
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from importlib import resources
from typing import IO, Any

from hdcast.deploy.pi import installer
from hdcast.errors import HdcastError
from hdcast.files import PathLike

# The only text that the Pi's shell sees. All else is JSON on standard input, and a line
# that is cut short fails to parse before anything is changed.
_BOOTSTRAP = (
    "import json, sys; source, request = json.loads(sys.stdin.readline()); "
    'scope = {}; exec(source, scope); scope["answer"](request)'
)
_SSH_FAILED, _NO_SUCH_COMMAND = 255, 127
_DEFAULTS = ("ConnectTimeout=8", "ServerAliveInterval=5", "ServerAliveCountMax=3")


def ask(
    host: str,
    request: dict[str, Any],
    options: Sequence[str],
    config: PathLike | None,
    answer_question: Callable[[Any], Any] = lambda _: None,
) -> dict[str, Any]:
    if not re.fullmatch(r"\w[\w.@:%/\[\]-]*", host):
        raise HdcastError(f"{host!r} is not a host; set --host to one like pi@raspberrypi.local")
    command = ["ssh", "-T", *(["-F", os.fspath(config)] if config else [])]
    for option in (*options, *_DEFAULTS):  # ssh takes the first value of each
        command += ["-o", option]
    command += ["--", host, shlex.join(["python3", "-I", "-c", _BOOTSTRAP])]
    source = (resources.files(__package__) / "installer.py").read_text(encoding="utf-8")
    try:
        done = _converse(command, [source, request], answer_question)
    except FileNotFoundError as error:
        raise HdcastError("there is no ssh program; install OpenSSH's client") from error
    # Login scripts may print too.
    _, marked, reply = done.stdout.rpartition(installer.REPLY_MARK.encode())
    if marked and done.returncode == 0:
        answer: dict[str, Any] = json.loads(reply.splitlines()[0])
        if "refused" in answer:
            raise HdcastError(f"{host}: {answer['refused']}")
        return answer
    cause = (done.stderr.decode(errors="replace").strip().splitlines() or ["no answer"])[-1]
    if done.returncode == _SSH_FAILED:
        raise HdcastError(f"ssh failed ({cause}); check that `ssh {host}` logs in")
    if done.returncode == _NO_SUCH_COMMAND:
        raise HdcastError(f"{host} has no python3; install it there")
    raise HdcastError(f"the command on {host} was cut short ({cause}); run it again")


def _converse(
    command: list[str], message: Any, answer_question: Callable[[Any], Any]
) -> subprocess.CompletedProcess[bytes]:
    pipe = subprocess.PIPE
    with (
        tempfile.TemporaryFile() as errors,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=errors) as process,
    ):
        assert process.stdin and process.stdout

        def send(value: Any, stream: IO[bytes] = process.stdin) -> None:
            with suppress(OSError):  # ssh has ended, and its exit status will say why
                stream.write(json.dumps(value).encode() + b"\n")
                stream.flush()

        send(message)
        lines = []
        for line in process.stdout:
            _, marked, question = line.rpartition(installer.QUESTION_MARK.encode())
            if marked and line.endswith(b"\n"):
                send(answer_question(json.loads(question)))
            else:
                lines.append(line)
        with suppress(OSError):
            process.stdin.close()
        status = process.wait()
        errors.seek(0)
        return subprocess.CompletedProcess(command, status, b"".join(lines), errors.read())
