def summary(value, _):
    return f"${value.GetChildMemberWithName('cents').GetValueAsSigned() / 100:.2f}"


def __lldb_init_module(debugger, _):
    debugger.HandleCommand(f"type summary add Money -F {__name__}.summary")
