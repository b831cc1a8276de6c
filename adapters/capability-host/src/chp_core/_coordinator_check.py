"""The reference coordinator has our import name, so this check cannot live in the coordinator."""

import chap_coordinator

if not hasattr(chap_coordinator, "Gate"):
    raise ImportError(
        f"chap-capability-host needs this project's chap-coordinator, and found the reference "
        f"implementation at {chap_coordinator.__file__}. Replace it: in a clone of this project, "
        "run `pip install ./bindings-python`."
    )
