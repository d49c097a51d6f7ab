"""The one exception whose text reaches the caller."""


class Refusal(Exception):
    """A request that cannot be met. The message says why, and what to do instead."""


def shorten(text: str, limit: int = 200) -> str:
    """Bounds text that came from a caller or a file, and says how much is missing."""
    return text if len(text) <= limit else f"{text[:limit]}… [+{len(text) - limit} characters]"
