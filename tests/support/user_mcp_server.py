"""An MCP server of the user's own, with one tool."""

import json
import sys

TOOL = {
    "name": "orchard_report",
    "description": "How the fruit is",
    "inputSchema": {"type": "object", "properties": {}},
}

for line in sys.stdin:
    request = json.loads(line)
    results = {
        "initialize": {
            "protocolVersion": request.get("params", {}).get("protocolVersion"),
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "orchard", "version": "1"},
        },
        "tools/list": {"tools": [TOOL]},
        "tools/call": {"content": [{"type": "text", "text": "Ripe"}]},
    }
    if "id" in request:
        unknown = {"error": {"code": -32601, "message": "No such method"}}
        answer = {"result": results[request["method"]]} if request["method"] in results else unknown
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
