"""An OpenSSH server on loopback that stands for a Pi, with its own keys, home and systemctl."""

import getpass
import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import pytest

_SYSTEMCTL = """\
#!/bin/sh
echo "$*" >> "$HOME/calls"
[ "$2" != is-active ] || [ ! -e "$HOME/service-fails" ]
"""


@dataclass
class LoopbackPi:
    home: Path
    config: Path
    host: str = "pi"

    def calls(self):
        """What systemctl and loginctl have been asked."""
        return (self.home / "calls").read_text().splitlines()


@contextmanager
def loopback_pi(folder):
    sshd = shutil.which("sshd", path=os.environ["PATH"] + ":/usr/sbin")
    if not (sshd and shutil.which("ssh")):
        pytest.skip("needs OpenSSH's server and client")
    if os.geteuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("sshd needs the empty folder /run/sshd when root runs it")
    home, programs = folder / "home", folder / "bin"
    home.mkdir()
    programs.mkdir()
    for name in ("systemctl", "loginctl"):
        (programs / name).write_text(_SYSTEMCTL)
        (programs / name).chmod(0o755)
    (programs / "python3").symlink_to(os.path.realpath(sys.executable))  # without hdcast
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (folder / "known").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\n"
        f"AuthorizedKeysFile {folder}/user.pub\nStrictModes no\nPermitUserRC no\n"
        f"AuthenticationMethods publickey\nSetEnv HOME={home} PATH={programs}\n"
    )
    pi = LoopbackPi(home, folder / "ssh_config")
    pi.config.write_text(
        f"HostName 127.0.0.1\nPort {port}\nUser {getpass.getuser()}\nBatchMode yes\n"
        f"IdentityFile {folder}/user\nIdentitiesOnly yes\nIdentityAgent none\n"
        f"UserKnownHostsFile {folder}/known\nStrictHostKeyChecking yes\n"
    )
    log = folder / "sshd.log"
    with subprocess.Popen([sshd, "-D", "-f", folder / "sshd_config", "-E", log]) as server:
        try:
            while not (log.exists() and "listening" in log.read_text()):
                assert server.poll() is None, log.read_text()
                time.sleep(0.02)
            # Go no further unless a login is kept away from the real home and the real systemd.
            ask = ["ssh", "-F", pi.config, pi.host, 'echo "$HOME"; command -v systemctl']
            seen = subprocess.check_output(ask, text=True).split()
            assert seen == [str(home), str(programs / "systemctl")]
            yield pi
        finally:
            server.terminate()
