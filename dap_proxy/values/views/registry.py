"""Every view. The first that takes a value shows it."""

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.values import torch_tensor
from dap_proxy.values.view import Shown, Subject
from dap_proxy.values.views import (
    accessor,
    array_ref,
    dlpack,
    eigen,
    function,
    ivalue,
    memory_view,
    numbers,
    python_object,
    scalar,
    stream,
    sym_int,
    tvm,
)

_VIEWS = (
    python_object.show,
    torch_tensor.show,
    array_ref.show,
    scalar.show,
    ivalue.show,
    dlpack.show,
    tvm.show,
    function.show,
    accessor.show,
    sym_int.show,
    eigen.show,
    memory_view.show,
    stream.show,
    numbers.show,
)


async def show(subject: Subject) -> Shown | None:
    if not (subject.value.layout or subject.value.is_counted):
        return None
    try:
        for view in _VIEWS:
            is_null = subject.value.pointer == 0 and view is not python_object.show
            if not is_null and (shown := await view(subject)):
                return shown
    except Ended:
        raise
    except UserError as error:
        return Shown(f"<{str(error).removesuffix('.')}> {subject.value.text}")
    return None
