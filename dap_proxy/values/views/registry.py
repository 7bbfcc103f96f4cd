"""Every view. The first that takes a value shows it."""

from dap_proxy.errors import UserError
from dap_proxy.native.debugger import Ended
from dap_proxy.values.views import (
    array_ref,
    dlpack,
    function,
    ivalue,
    python_object,
    scalar,
    torch_tensor,
    tvm,
)
from dap_proxy.values.views.view import Shown, Subject

_VIEWS = (
    python_object.show,
    torch_tensor.show,
    array_ref.show,
    scalar.show,
    ivalue.show,
    dlpack.show,
    tvm.show,
    function.show,
)


async def show(subject: Subject) -> Shown | None:
    if not subject.value.layout:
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
