"""The benchmark's tools, in a host without its limits. No setting turns those off, and their cost needs a baseline."""

from tools import server  # noqa: F401

from moorage.core.quotas import Quota, Rates
from moorage.protocol import wire

Rates.spend = Quota.take = Quota.give_back = lambda *_: None
wire.parse = lambda body, depth: wire.decode(body)
