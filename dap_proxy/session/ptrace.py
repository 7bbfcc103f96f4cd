"""Why the kernel refuses to let us debug a process, and the narrowest remedy."""

import re
from pathlib import Path

from dap_proxy.errors import UserError


def yama_scope() -> int:
    try:
        return int(Path("/proc/sys/kernel/yama/ptrace_scope").read_text())
    except OSError:
        return 0


def refusal(pid: int, error: Exception) -> UserError:
    try:
        status = Path(f"/proc/{pid}/status").read_text(errors="replace")
    except OSError:
        return UserError(f'There is no process {pid}. Check "processId".')
    fields = dict(re.findall(r"^(\w+):\s*(\S*)", status, re.MULTILINE))
    scope = yama_scope()
    if fields["TracerPid"] != "0":
        remedy = f"Process {fields['TracerPid']} is already debugging it. Detach that first."
    elif fields["Uid"] != str(Path("/proc/self").stat().st_uid) and Path("/proc/self").stat().st_uid:
        remedy = "It belongs to another user. Run dap-proxy as that user."
    elif not scope and not re.search("ptrace|permi|denied|lost connection", str(error), re.IGNORECASE):
        return UserError(
            f"The debugger cannot attach to process {pid}: {error}. --log FILE records the details."
        )
    elif scope == 1:
        remedy = (
            "kernel.yama.ptrace_scope is 1, which admits only a debugger that the program allows. Launch it "
            "from the editor, or have it call ctypes.CDLL(None).prctl(0x59616D61, ctypes.c_long(-1)). "
            "To allow it for all your processes until the next boot: sudo sysctl kernel.yama.ptrace_scope=0"
        )
    elif scope == 2:
        remedy = (
            "kernel.yama.ptrace_scope is 2. For launches, this is enough: "
            "sudo sysctl kernel.yama.ptrace_scope=1"
        )
    elif scope:
        remedy = "kernel.yama.ptrace_scope is 3, which only a reboot with a lower setting undoes."
    else:
        remedy = (
            "In a container, allow ptrace: docker run --cap-add=SYS_PTRACE. Else check seccomp and SELinux."
        )
    return UserError(f"ptrace of process {pid} was denied ({error}). {remedy}")
