"""An MCP server on stdio with one tool, `pay`, which appends its arguments to $EXECUTION_LOG."""

import json
import os
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "payments", "version": "1"},
    },
    "ping": {},
    "tools/list": {"tools": [{"name": "pay", "inputSchema": {"type": "object"}}]},
    "tools/call": {"content": [{"type": "text", "text": "paid"}]},
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if request["method"] == "tools/call":
            with open(os.environ["EXECUTION_LOG"], "a") as log:
                print(json.dumps(request["params"]["arguments"]), file=log)
        if "id" in request:
            response = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}
            print(json.dumps(response), flush=True)
