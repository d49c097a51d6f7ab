"""The fixture under the SDK's own HTTP transport, with no Moorage.

Run as `python -m tests.conformance.reference PORT [TOOL...]`. The tools named are removed first.
"""

import sys

from mcp.server.streamable_http import EventMessage, EventStore

from tests.servers.conformance import server


class Events(EventStore):
    """The SDK resumes a stream only when it is given a store. An event's id is its place in the list."""

    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        last = int(last_event_id)
        resumed, _ = self.events[last]
        for place, (stream_id, message) in enumerate(self.events):
            if place > last and stream_id == resumed and message is not None:
                await send_callback(EventMessage(message, str(place)))
        return resumed


if __name__ == "__main__":
    port, *removed = sys.argv[1:]
    for name in removed:
        server.remove_tool(name)
    server.run("streamable-http", host="127.0.0.1", port=int(port), event_store=Events(), retry_interval=100)
