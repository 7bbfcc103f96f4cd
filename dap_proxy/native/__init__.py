"""The native debugger, behind one interface that gdb and lldb both implement."""
