"""File-level import graphs of Rust, Python and JavaScript sources, for check_imports.py."""
