"""Reports the tests that unittest runs. Python loads this at start-up."""

import atexit
import importlib.machinery
import importlib.util
import json
import os
import sys
import unittest
from typing import Any

states: "dict[str, str]" = {}


def watch(method: str, state: str) -> None:
    original = getattr(unittest.TextTestResult, method)

    def wrapper(self: Any, test: Any, *args: Any) -> Any:
        if method != "addSubTest" or args[1] is not None:
            # A module that did not load, or a fixture that failed, is not a test.
            is_test = type(test).__name__ not in ("_FailedTest", "_ErrorHolder")
            states[test.id()] = state if is_test or state != "failed" else "broken"
        return original(self, test, *args)

    setattr(unittest.TextTestResult, method, wrapper)


@atexit.register
def report() -> None:
    if not states:
        return
    tests = [{"fullName": n, "status": s} for n, s in states.items() if s != "broken"]
    broken = [
        {"name": n, "status": "failed"} for n, s in states.items() if s == "broken"
    ]
    with open(f"/run/wave/reports/unittest.{os.getpid()}.json", "w") as file:
        json.dump({"testResults": [{"assertionResults": tests}, *broken]}, file)


os.environ["WAVE_PYTHON_PID"] = str(os.getpid())
watch("addSuccess", "passed")
for name in ("addFailure", "addError", "addSubTest", "addUnexpectedSuccess"):
    watch(name, "failed")
for name in ("addSkip", "addExpectedFailure"):
    watch(name, "skipped")

# This file hides any other of its name, which must still run.
others = [path for path in sys.path if path != os.path.dirname(__file__)]
spec = importlib.machinery.PathFinder.find_spec("sitecustomize", others)
if spec and spec.loader:
    spec.loader.exec_module(importlib.util.module_from_spec(spec))
