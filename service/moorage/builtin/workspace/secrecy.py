"""Which files hold secrets, by name and by content."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from moorage.builtin.workspace.globs import compile_glob

# Lower-case names, each with the reason that a refusal gives. A folder's name covers everything in it.
_NAMES = {
    "Moorage's or the system's own state or configuration": r"\.moorage|moorage\.json[c5]?",
    "version control internals": r"\.git|\.hg|\.svn",
    "an environment file": r"\.env(?:rc)?(?:[._-].*)?|\.dev\.vars|\.flaskenv",
    "a private key": r"\.ssh|\.gnupg|id_(?:rsa|dsa|ecdsa|ed25519)(?:[_-][^.]*)?",
    "Terraform state or variables": r"\.terraform|\.terraformrc|tfplan",
    "a credentials file": r"\.aws|\.azure|\.kube|kubeconfig|[._]netrc|\.npmrc|\.pypirc|\.pgpass|\.htpasswd"
    r"|\.git-credentials|\.vault-token|\.?credentials\.(?:json|toml)|\.(?:bash|zsh)_history",
    "an MCP client's configuration": r"\.?mcp(?:[._-]?(?:config|settings|servers))?\.json[c5]?|\.claude\.json"
    r"|claude_desktop_config\.json|cline_mcp_settings\.json|opencode\.jsonc?",
}
_EXTENSIONS = {
    "an environment file": "env",
    "a private key": "pem|key|p8|p12|pfx|ppk|jks|keystore",
    "Terraform state or variables": r"tfstate(?:\..*)?|tfvars(?:\.json)?|tfplan",
}
# Names that are too common to mean anything outside these folders.
_IN_FOLDER = {
    (".claude", "settings.local.json"),
    (".codex", "auth.json"),
    (".codex", "config.toml"),
    (".continue", "config.json"),
    (".continue", "config.yaml"),
    (".docker", "config.json"),
    (".gemini", "settings.json"),
    (".zed", "settings.json"),
}
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_BACKUP = r"(?:~|\.(?:bak|backup|old|orig|save|swp|tmp))?"

_REASONS = [*_NAMES, *_EXTENSIONS]
_SECRET_NAME = re.compile(
    "(?:{}|.*\\.(?:{})){}".format(
        "|".join(f"({names})" for names in _NAMES.values()),
        "|".join(f"({extensions})" for extensions in _EXTENSIONS.values()),
        _BACKUP,
    ),
    re.DOTALL,
)

# A header alone is not a key: code that handles keys mentions it. The body must follow.
_KEY = re.compile(rb"PRIVATE KEY(?: BLOCK)?-----.{0,200}?[A-Za-z0-9+/]{40}", re.DOTALL)
_SERVER_SECRETS = re.compile(rb'"(?:env|headers)"\s*:')
_STATE = re.compile(rb'"terraform_version":\s*"[^"]{1,40}",\s*"serial":')


def secret_content(path: str, data: bytes) -> str | None:
    """Why these bytes are secret whatever their file is called, or None.

    Bytes, not text: a caller picks the encoding, and a key read in the wrong one is still the key.
    """
    data = data.replace(b"\0", b"")  # ASCII in UTF-16.
    if _KEY.search(data) or data.startswith(b"PuTTY-User-Key-File"):
        return "a private key"
    if _STATE.search(data, 0, 200):
        return "Terraform state"
    if path.endswith((".json", ".jsonc", ".json5")) and b'"mcpServers"' in data and _SERVER_SECRETS.search(data):
        return "an MCP client's configuration"
    return None


def _any_of(listed: str) -> re.Pattern[str] | None:
    """Globs separated by commas, with or without spaces."""
    globs = ",".join(glob.strip() for glob in listed.split(","))
    return compile_glob(f"{{{globs},}}") if globs else None


@dataclass(frozen=True)
class Secrets:
    """Paths are relative to the workspace."""

    own: frozenset[str]
    """Moorage's state and configuration, in lower case. No setting opens them."""
    allowed: re.Pattern[str] | None
    denied: re.Pattern[str] | None

    @classmethod
    def of(cls, own: Sequence[str], allow: str, deny: str) -> "Secrets":
        return cls(frozenset(path.lower() for path in own), _any_of(allow), _any_of(deny))

    def allows(self, path: str) -> bool:
        return bool(self.allowed and self.allowed.fullmatch(path))

    def of_entry(self, path: str) -> str | None:
        """Why the last name of `path` is secret, or None. The folders above it are not looked at."""
        lower = path.lower()  # Some file systems ignore case.
        folder, _, name = lower.rpartition("/")
        if lower in self.own or name == ".moorage":
            return _REASONS[0]
        if self.denied and self.denied.fullmatch(path):
            return "listed in WORK_DIR_DENY"
        if match := _SECRET_NAME.fullmatch(name):
            return None if name.endswith(_TEMPLATES) or self.allows(path) else _REASONS[(match.lastindex or 1) - 1]
        if (folder.rpartition("/")[2], name) in _IN_FOLDER and not self.allows(path):
            return "a tool's configuration, which holds tokens"
        return None

    def of_path(self, path: str) -> str | None:
        """Why `path`, or a folder above it, is secret; or None."""
        while path:
            if reason := self.of_entry(path):
                return reason
            path = path.rpartition("/")[0]
        return None
