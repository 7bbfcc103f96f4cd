import steps

print(steps.library_calls(), steps.recover(), steps.recurse())
