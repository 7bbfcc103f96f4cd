"""lldb, driven through its SB API by a script that lldb-dap hosts."""
