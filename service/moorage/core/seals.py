"""Binds a `requestState` to its caller, its request and an expiry.

A hosted server cannot do that itself: it does not know our callers, and a relayed one sees us as a single client.
"""

import hashlib
import hmac
import time

from moorage.protocol import ids, wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, HostError
from moorage.protocol.wire import Json

LIFETIME_SECONDS = 24 * 3600  # An upper bound. Servers set their own, shorter one.
_PARTS = 5  # worker.expiry.caller's tag.request's tag.the server's own state


class Seals:
    def __init__(self, key: bytes) -> None:
        self._key = key

    def _tag(self, *values: object) -> str:
        return hashlib.blake2b(wire.encode(values), key=self._key, digest_size=16).hexdigest()

    def _request_tag(self, call: Call, *parts: str) -> str:
        return self._tag(call.server, call.method, call.param("name"), call.param("uri"), *parts)

    def seal(self, call: Call, result: Json) -> Json:
        if result.get("resultType") != "input_required" or not isinstance(state := result.get("requestState"), str):
            return result
        expiry = str(int(time.time()) + LIFETIME_SECONDS)
        head = ids.worker, expiry, self._tag(call.caller, expiry)
        return result | {"requestState": ".".join([*head, self._request_tag(call, *head, state), state])}

    def open(self, call: Call) -> None:
        """Leaves the server's own state in the call."""
        if not call.params or (sealed := call.params.get("requestState")) is None:
            return
        parts = sealed.split(".", _PARTS - 1) if isinstance(sealed, str) else []
        advice = "Call again without it."
        if len(parts) == _PARTS:
            worker, expiry, caller_tag, tag, state = parts
            expected = self._request_tag(call, worker, expiry, caller_tag, state)
            if hmac.compare_digest(tag.encode(), expected.encode()) and int(expiry) > time.time():
                if caller_tag != self._tag(call.caller, expiry):
                    raise HostError(404, f"The requestState is unknown. {advice}", code=INVALID_PARAMS)
                call.params["requestState"] = state
                return
        problem = f"The requestState is invalid or has expired. {advice}"
        raise HostError(200, problem, code=INVALID_PARAMS, data={"reason": "invalid_request_state"})
