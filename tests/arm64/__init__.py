"""An emulated arm64 machine for the test suite. `scripts/test-arm64` is the way in."""
