"""Runs in the guest, and has the host's cross compiler do a compiler's work."""

import json
import os
import sys

with open("/dev/compiler", "r+b", buffering=0) as port:
    request = json.dumps([os.getcwd(), *sys.argv[1:]]).encode() + b"\n"
    while request:
        request = request[port.write(request) :]
    status, output, errors = json.loads(port.readline())
sys.stdout.write(output)
sys.stderr.write(errors)
sys.exit(status)
