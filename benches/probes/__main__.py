"""Reads a probe's name and arguments from stdin as JSON, and prints its result as JSON."""

import importlib
import json
import sys

module_name, function_name, args, kwargs = json.load(sys.stdin)
json.dump(getattr(importlib.import_module(module_name), function_name)(*args, **kwargs), sys.stdout)
