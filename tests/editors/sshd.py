"""A real sshd on a loopback port, with keys, settings and an account of its own."""

import contextlib
import os
import shlex
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

from tests.editors.conftest import installed
from tests.harness import toolchain


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def serve(folder: Path, environment: dict[str, str]) -> Iterator[None]:
    """Makes `ssh HOST` in this environment log in, with the same PATH and with `folder` as its home."""
    folder.mkdir()
    for key in ("host", "client"):
        toolchain.run(toolchain.tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
    port, uid = _free_port(), os.getuid() or 1000
    passed = " ".join(f'"{name}={value}"' for name, value in environment.items() if name != "HOME")
    files = {
        "passwd": [f"remote:x:{uid}:{os.getgid()}::{folder}:/bin/sh"],
        "known_hosts": [f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}"],
        "sshd_config": [
            f"ListenAddress 127.0.0.1:{port}",
            f"HostKey {folder}/host",
            f"AuthorizedKeysFile {folder}/client.pub",
            "AuthenticationMethods publickey",
            "DisableForwarding yes",
            "StrictModes no",
            "PidFile none",
            f"SetEnv {passed}",
            # From OpenSSH 9.8, sshd is several programs.
            *(
                f"Sshd{helper.name.removeprefix('sshd-')}Path {helper}"
                for helper in installed("openssh", "usr").glob("lib/openssh/sshd-*")
                if helper.name in ("sshd-session", "sshd-auth")
            ),
        ],
        "ssh_config": [
            "Host HOST",
            "HostName 127.0.0.1",
            f"Port {port}",
            "User remote",
            f"IdentityFile {folder}/client",
            f"UserKnownHostsFile {folder}/known_hosts",
            "BatchMode yes",
        ],
    }
    for name, lines in files.items():
        (folder / name).write_text("\n".join(lines) + "\n")
    # ssh looks for its settings in the account's home, whatever HOME says.
    client = Path(environment["HOME"], "bin/ssh")
    words = [toolchain.tool("ssh"), "-F", str(folder / "ssh_config")]
    client.write_text(f'#!/bin/sh\nexec {shlex.join(words)} "$@"\n')
    client.chmod(0o755)

    # An sshd that runs as root needs a system account and a folder in /run.
    command = [] if os.getuid() else ["unshare", f"--map-user={uid}", f"--map-group={os.getgid()}"]
    command += ["env", "LD_PRELOAD=libnss_wrapper.so", f"NSS_WRAPPER_PASSWD={folder}/passwd"]
    command += ["NSS_WRAPPER_GROUP=/etc/group", installed("openssh", "usr/sbin/sshd")]
    command += ["-D", "-e", "-f", folder / "sshd_config"]
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        try:
            said = server.stderr.readline()
            assert "Server listening" in said, said
            yield
        finally:
            server.terminate()
