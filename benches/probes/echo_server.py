"""A minimal MCP server on stdio, so that the proxy's overhead dominates a call."""

import json
import sys

RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "ping": {},
    "tools/list": {
        "tools": [
            {
                "name": name,
                "inputSchema": {"type": "object", "properties": {"amount": {"type": "integer"}}},
            }
            for name in ("lookup", "pay")
        ]
    },
    "tools/call": {"content": [{"type": "text", "text": "done"}]},
}

if __name__ == "__main__":
    for request in map(json.loads, sys.stdin):
        if "id" in request:
            response = {"jsonrpc": "2.0", "id": request["id"], "result": RESULTS[request["method"]]}
            print(json.dumps(response), flush=True)
