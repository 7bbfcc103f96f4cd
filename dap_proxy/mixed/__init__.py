"""The rules of mixed-mode debugging, which need no process: user code, sources, stacks, breakpoints."""
