"""Lists the Python packages' exported names, class members and keyword-only parameters."""

import dis
import importlib
import inspect

# Modules whose `__all__` is the list of their exports.
MODULES_WITH_ALL = [
    "chap_coordinator",
    "chap_coordinator.transports.wrap",
    "chap_coordinator.types",
    "chap_gate_langgraph",
    "chap_gate_pydantic_ai",
    "chap_llama_index",
    "chp_core",
    "chp_core.adapters",
]
# Documented import paths without an `__all__`. Most are also the reference coordinator's.
EXPORTS_BY_MODULE = {
    "chap_coordinator.canonical": ["ZERO_HASH", "canonicalize", "content_hash", "sha256_hex"],
    "chap_coordinator.coordinator": ["Coordinator", "CoordinatorOptions"],
    "chap_coordinator.crypto": ["Keyring", "public_jwk", "sign", "verify"],
    "chap_coordinator.ids": ["IdFactory"],
    "chap_coordinator.jsonrpc": ["E", "is_valid_envelope", "make_response", "rpc_error"],
    "chap_coordinator.patch": ["PatchError", "apply_json_patch", "diff_json"],
    "chap_coordinator.proof": ["Verdict", "verify"],
    "chap_coordinator.storage.postgres": ["PostgresStore"],
    "chap_coordinator.storage.sqlite": ["SqliteStore"],
    "chap_coordinator.storage.store": ["MemoryStore"],
}
PACKAGES = {name.partition(".")[0] for name in MODULES_WITH_ALL}


def list_keyword_parameters(label, function):
    if inspect.isfunction(function):
        for parameter in inspect.signature(function).parameters.values():
            if parameter.kind is parameter.KEYWORD_ONLY:
                yield f"{label}({parameter.name}=)"


def list_instance_attributes(class_):
    """The attributes that the class's own constructor assigns."""
    constructor = vars(class_).get("__init__")
    instructions = dis.get_instructions(constructor) if inspect.isfunction(constructor) else []
    return [step.argval for step in instructions if step.opname == "STORE_ATTR"]


def list_members(label, class_):
    """Members inherited from other packages are left out, since those vary with their versions."""
    for base in class_.__mro__:
        if base.__module__.partition(".")[0] not in PACKAGES:
            continue
        for name in [*vars(base), *inspect.get_annotations(base), *list_instance_attributes(base)]:
            if name == "__init__":
                yield from list_keyword_parameters(label, class_.__init__)
            elif not name.startswith("_"):
                yield f"{label}.{name}"
                yield from list_keyword_parameters(f"{label}.{name}", getattr(class_, name, None))


def collect_python_exports():
    visited_ids = set()
    for module_name in [*MODULES_WITH_ALL, *EXPORTS_BY_MODULE]:
        module = importlib.import_module(module_name)
        for name in EXPORTS_BY_MODULE.get(module_name) or module.__all__:
            label, value = f"{module_name}.{name}", getattr(module, name)
            yield label
            if id(value) not in visited_ids:
                visited_ids.add(id(value))
                list_details = list_members if inspect.isclass(value) else list_keyword_parameters
                yield from list_details(label, value)
