"""Functions that run in a subprocess, on the interpreter of the implementation under test."""
