"""`c10::Scalar`."""

import struct

from dap_proxy.errors import UserError
from dap_proxy.values.view import Shown, Subject, number

_FORMS = {"HAS_d": "<d", "HAS_i": "<q", "HAS_u": "<Q", "HAS_b": "<?", "HAS_z": "<dd"}
_SYMBOLIC = ("HAS_sd", "HAS_si", "HAS_sb")


async def show(subject: Subject) -> Shown | None:
    if not subject.is_a("c10::Scalar"):
        return None
    tag = (await subject.member("tag")).text.rpartition("::")[2]
    if tag in _SYMBOLIC:
        return Shown("<symbolic>")
    if tag not in _FORMS:
        raise UserError("Not a valid Scalar.")
    data = subject.context.memory.read((await subject.member("v")).address or 0, 16)
    parts = struct.unpack_from(_FORMS[tag], data)
    return number(complex(*parts) if len(parts) == 2 else parts[0])
