"""Why the kernel refuses to let us debug a process, and the narrowest remedy."""

import re

from dap_proxy.errors import UserError
from dap_proxy.process import procfs

_LAUNCH = "Launch it from the editor, or have it call ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1))."


def remedy(pid: int, without_sysctl: str = _LAUNCH) -> str:
    """`without_sysctl` says what else gets past Yama's scope 1."""
    if procfs.is_anothers(pid):
        return "It belongs to another user. Run dap-proxy as that user."
    return {
        0: "In a container, allow ptrace: docker run --cap-add=SYS_PTRACE. Else check seccomp and SELinux.",
        1: "kernel.yama.ptrace_scope is 1, which admits only a debugger that the program allows. "
        f"{without_sysctl} To allow it for all your processes until the next boot: "
        "sudo sysctl kernel.yama.ptrace_scope=0",
        2: "kernel.yama.ptrace_scope is 2, which admits only root. For launches, this is enough: "
        "sudo sysctl kernel.yama.ptrace_scope=1",
        3: "kernel.yama.ptrace_scope is 3, which only a reboot with a lower setting undoes.",
    }[procfs.yama_scope()]


def refusal(pid: int, error: Exception) -> UserError:
    if not (tracer := procfs.status(pid, "TracerPid")):
        return UserError(f'There is no process {pid}. Check "processId".')
    denied = f"ptrace of process {pid} was denied ({error})."
    if tracer != ["0"]:
        return UserError(f"{denied} Process {tracer[0]} is already debugging it. Detach that first.")
    says_so = re.search("ptrace|permi|denied|lost connection", str(error), re.IGNORECASE)
    if says_so or procfs.yama_scope() or procfs.is_anothers(pid):
        return UserError(f"{denied} {remedy(pid)}")
    return UserError(f"The debugger cannot attach to process {pid}: {error}. --log FILE records the details.")
