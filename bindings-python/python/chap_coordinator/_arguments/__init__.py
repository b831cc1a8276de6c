"""Snapshots a caller's values, and applies a reviewer's edit to them."""
