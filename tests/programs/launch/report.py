import json  # @first
import os
import sys

facts = {
    "argv": sys.argv,
    "cwd": os.getcwd(),
    "name": __name__,
    "path": sys.path[0],
    "optimize": sys.flags.optimize,
    "env": {name: value for name, value in os.environ.items() if name.startswith("STORY_")},
}
print(json.dumps(facts))  # @print
os.write(2, '*stopped,reason="héllo"\n'.encode())
sys.exit(3)
