"""Binds a `requestState` to its caller, its request and an expiry.

A hosted server cannot do that itself: it does not know our callers, and a relayed one sees us as a single client.
"""

import hashlib
import hmac
import secrets
import time
from collections import OrderedDict

from moorage.protocol import ids, wire
from moorage.protocol.call import Call
from moorage.protocol.errors import INVALID_PARAMS, HostError
from moorage.protocol.wire import Json

LIFETIME_SECONDS = 24 * 3600  # An upper bound. Servers set their own, shorter one.
MAX_AWAITED = 100_000
_PARTS = 5  # worker.expiry.caller's tag.request's tag.the server's own state


class Seals:
    def __init__(self, wait_seconds: float) -> None:
        self._wait_seconds = wait_seconds
        self._awaited: OrderedDict[str, tuple[float, str, str]] = OrderedDict()

    def awaited(self) -> set[tuple[str, str]]:
        """The server and caller of each call whose client is expected back with a person's answer."""
        self._give_up_waiting()
        return {(server, caller) for _, server, caller in self._awaited.values()}

    def _give_up_waiting(self) -> None:
        now = time.monotonic()
        while self._awaited and (len(self._awaited) > MAX_AWAITED or next(iter(self._awaited.values()))[0] < now):
            self._awaited.popitem(last=False)

    def _tag(self, *values: object) -> str:
        return hashlib.blake2b(wire.encode(values), key=ids.secret, digest_size=16).hexdigest()

    def _request_tag(self, call: Call, *parts: str) -> str:
        return self._tag(call.server, call.method, call.param("name"), call.param("uri"), *parts)

    def seal(self, call: Call, result: Json) -> Json:
        """Adds a state even where the server gave none, since it also leads the retry back to this worker."""
        if result.get("resultType") != "input_required":
            return result
        own = result.get("requestState")
        state = f"={own}" if isinstance(own, str) else ""
        expiry = f"{int(time.time()) + LIFETIME_SECONDS}-{secrets.token_hex(4)}"
        head = ids.worker, expiry, self._tag(call.caller, expiry)
        tag = self._request_tag(call, *head, state)
        self._awaited[tag] = time.monotonic() + self._wait_seconds, call.server, call.caller
        self._give_up_waiting()
        return result | {"requestState": ".".join([*head, tag, state])}

    def open(self, call: Call) -> None:
        """Leaves the server's own state in the call."""
        if not call.params or (sealed := call.params.get("requestState")) is None:
            return
        parts = sealed.split(".", _PARTS - 1) if isinstance(sealed, str) else []
        advice = "Call again without it."
        if len(parts) == _PARTS:
            worker, expiry, caller_tag, tag, state = parts
            expected = self._request_tag(call, worker, expiry, caller_tag, state)
            if hmac.compare_digest(tag.encode(), expected.encode()) and int(expiry.split("-")[0]) > time.time():
                if caller_tag != self._tag(call.caller, expiry):
                    raise HostError(404, f"The requestState is unknown. {advice}", code=INVALID_PARAMS)
                self._awaited.pop(tag, None)
                del call.params["requestState"]
                call.params |= {"requestState": state[1:]} if state else {}
                return
        problem = f"The requestState is invalid or has expired. {advice}"
        raise HostError(200, problem, code=INVALID_PARAMS, data={"reason": "invalid_request_state"})
