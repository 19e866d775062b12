"""Times streamed calls to a model. The same code runs as the agent and as the direct caller."""

import json
import os
import sys
import time
from contextlib import closing
from http.client import HTTPConnection
from itertools import islice
from urllib.parse import urlsplit

BODY = {
    "model": "claude-sonnet-4-5",
    "max_tokens": 1000,
    "stream": True,
    "messages": [{"role": "user", "content": "Split the bill evenly.\n" * 830}],  # About 20 KB.
}


def measure_first_byte(base_url, key):
    """For each call on one connection, the seconds until the first byte of the reply's body."""
    url, body = urlsplit(base_url), json.dumps(BODY).encode()
    headers = {"x-api-key": key, "content-type": "application/json"}
    with closing(HTTPConnection(url.netloc, timeout=60)) as connection:
        while True:
            start_time = time.perf_counter()
            connection.request("POST", f"{url.path}/v1/messages", body, headers)
            reply = connection.getresponse()
            first = reply.read(1)
            seconds = time.perf_counter() - start_time

            text = first + reply.read()
            if reply.status != 200 or reply.will_close or b"message_stop" not in text:
                sys.exit(f"Not a whole reply on a kept connection: {reply.status} {text[:500]}")
            yield seconds


if __name__ == "__main__":
    calls = measure_first_byte(os.environ["ANTHROPIC_BASE_URL"], os.environ["ANTHROPIC_API_KEY"])
    print("timings", json.dumps([round(latency, 5) for latency in islice(calls, int(sys.argv[1]))]))
