#!/usr/bin/env python3
"""The smallest of CLI agents: Chat Completions, and one tool."""

import json
import os
import subprocess
import sys
import urllib.request

role = sys.argv[1] if sys.argv[1:] else "main"
messages = [{"role": "user", "content": sys.stdin.read()}]
while True:
    request = urllib.request.Request(
        f"{os.environ['OPENAI_BASE_URL']}/chat/completions",
        json.dumps({"model": os.environ["OPENAI_MODEL"], "messages": messages}).encode(),
        {"Authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "X-RLM-Role": role},
    )
    with urllib.request.urlopen(request) as response:
        reply = json.load(response)["choices"][0]["message"]
    messages.append(reply)
    if not reply.get("tool_calls"):
        print("Finished:", reply["content"])
        break
    for call in reply["tool_calls"]:
        command = json.loads(call["function"]["arguments"])["command"]
        ran = subprocess.run(
            f"exec 2>&1; {command}", shell=True, stdout=subprocess.PIPE, start_new_session=True
        )
        messages.append(
            {"role": "tool", "tool_call_id": call["id"], "content": ran.stdout.decode()}
        )
