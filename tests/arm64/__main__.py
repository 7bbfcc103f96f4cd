"""Boots the guest, runs one command in it, and compiles for it meanwhile."""

import argparse
import json
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from tests.arm64 import root
from tests.arm64.root import SYSTEM, VENV, WORK
from tests.harness.toolchain import ROOT, run, tool

_COMPILERS = ("g++", "gcc", "clang++")
_INIT = """#!/bin/busybox sh
/bin/busybox --install -s /bin
depmod 2>/dev/null
for module in virtio_pci virtio_mmio virtio_console 9pnet_virtio 9p; do modprobe $module 2>/dev/null; done
share() {{ mkdir -p "$2" && mount -t 9p -o trans=virtio,cache=loose,msize=524288 "$1" "$2"; }}
share system /guest
mount -t tmpfs tmp /guest/tmp
share project /guest{project}
share work /guest{work}
mount -t proc proc /guest/proc && mount -t sysfs sys /guest/sys && mount -t devtmpfs dev /guest/dev
mkdir /guest/dev/pts /guest/dev/shm && ln -s /proc/self/fd /guest/dev/fd && ln -s fd/0 /guest/dev/stdin
mount -t devpts pts /guest/dev/pts && mount -t tmpfs shm /guest/dev/shm
cp -r /shims /guest/tmp/.shims
ln -s "$(basename /guest/dev/vport*)" /guest/dev/compiler
ip link set lo up
exec switch_root /guest /bin/sh -c {command}
"""
# Only the build cache is on both machines.
_SHIM = """#!/bin/sh
case $PWD in {work}/cache/*) ;; *) exec /usr/bin/{real} "$@" ;; esac
exec flock /tmp/.shims/lock /usr/bin/python3 -IS {client} {name} "$@"
"""


def _cross_compile(folder: str, name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    """The result names the guest's headers, as if it had been compiled there."""
    compiler = (
        [tool(name), "--target=aarch64-linux-gnu"] if "clang" in name else [f"aarch64-linux-gnu-{name}"]
    )
    own = [
        f"-idirafter{SYSTEM}/usr/include",
        "-L/usr/aarch64-linux-gnu/lib",
        f"-L{SYSTEM}/usr/lib/aarch64-linux-gnu",
    ]
    own += [f"-ffile-prefix-map={SYSTEM}=", "-ffile-prefix-map=/usr/aarch64-linux-gnu=/usr"]
    given = [it for it in arguments if it != "-march=native"]
    moved = [it.replace("/usr/", f"{SYSTEM}/usr/") if it[2:].startswith("/usr/") else it for it in given]
    return subprocess.run([*compiler, *own, *moved], cwd=folder, capture_output=True, text=True)


def _serve_compilers(connection: socket.socket) -> None:
    for line in connection.makefile():
        done = _cross_compile(*json.loads(line))
        connection.sendall(json.dumps([done.returncode, done.stdout, done.stderr]).encode() + b"\n")


def _initial_ramdisk(folder: Path, kernel: Path, command: list[str]) -> Path:
    files = folder / "files"
    for each in (files / "bin", files / "shims"):
        each.mkdir(parents=True)
    shutil.copy(SYSTEM / "bin/busybox", files / "bin")
    for modules in kernel.glob("**/lib/modules/*"):
        (kept := files / "lib/modules" / modules.name).mkdir(parents=True)
        for pattern in ("virtio*", "9p*", "netfs*", "fscache*"):
            for module in modules.rglob(f"{pattern}.ko*"):
                shutil.copy(module, kept)
    variables = {"PATH": "/tmp/.shims:/usr/bin:/usr/sbin", "HOME": "/tmp", "LANG": "C.UTF-8", "TERM": "dumb"}
    variables |= {"DAP_TEST_BUILD": str(WORK)}
    inner = shlex.join(["env", "-i", "-C", str(ROOT), *map("=".join, variables.items()), *command])
    outer = f"{inner} 2>&1 | cat; /bin/busybox sync; /bin/busybox poweroff -f"
    project, work, client = (shlex.quote(str(it)) for it in (ROOT, WORK, ROOT / "tests/arm64/compiler.py"))
    scripts = {"init": _INIT.format(project=project, work=work, command=shlex.quote(outer))}
    for name in _COMPILERS:
        real = "clang++-19" if "clang" in name else name
        scripts[f"shims/{name}"] = _SHIM.format(work=work, client=client, name=name, real=real)
    for name, text in scripts.items():
        (files / name).write_text(text)
        (files / name).chmod(0o755)
    run("sh", "-c", "find . | cpio --quiet -o -H newc >../initial.cpio", cwd=files)
    return folder / "initial.cpio"


def main() -> int:
    parser = argparse.ArgumentParser("scripts/test-arm64", allow_abbrev=False, epilog="The rest is pytest's.")
    parser.add_argument("--model", default="neoverse-n1", help="QEMU's -cpu, such as max,pauth-impdef=on")
    parser.add_argument("--kernel", default="arm64", help="the end of its package's name, or 64k")
    parser.add_argument("--shell", metavar="COMMAND", help="run this in place of pytest, such as `sh`")
    options, rest = parser.parse_known_args()
    root.prepare(with_frameworks="--frameworks" in rest)
    kernel = root.kernel(options.kernel)
    pytest = (
        shlex.join([str(VENV / "bin/python"), "-m", "pytest", "--timeout=600", "--ignore=tests/arm64", *rest])
        + " </dev/null"
    )
    ours, theirs = socket.socketpair()
    threading.Thread(target=_serve_compilers, args=[ours], daemon=True).start()
    with tempfile.TemporaryDirectory(dir=WORK) as name:
        status = Path(name, "status")
        script = f"({options.shell or pytest}); echo $? >{shlex.quote(str(status))}"
        machine = ["-machine", "virt", "-accel", "tcg", "-cpu", options.model]
        machine += ["-m", "4096", "-nic", "none", "-nodefaults", "-display", "none", "-serial", "stdio"]
        # The guest's clock counts instructions, so timeouts mean there what they mean on a real machine.
        machine += ["-icount", "shift=0"]
        machine += ["-no-reboot", "-kernel", str(next(kernel.glob("boot/vmlinuz-*")))]
        machine += ["-initrd", str(_initial_ramdisk(Path(name), kernel, ["sh", "-c", script]))]
        machine += ["-append", "console=ttyAMA0 quiet loglevel=0 panic=-1 mitigations=off"]
        machine += ["-chardev", f"socket,id=compiler,fd={theirs.fileno()}", "-device", "virtio-serial-pci"]
        machine += ["-device", "virtserialport,chardev=compiler"]
        for tag, path in {"system": SYSTEM, "project": ROOT, "work": WORK}.items():
            machine += ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,multidevs=remap"]
        subprocess.run(
            ["qemu-system-aarch64", *machine],
            stdin=None if options.shell else subprocess.DEVNULL,
            pass_fds=[theirs.fileno()],
        )
        return int(status.read_text()) if status.exists() else 1


sys.exit(main())
