"""Checks and unpacks rendered user data, with cloud-init's own code, in a container with no network."""

import base64
import gzip
import json
import subprocess

# `cloud-init schema` prints to stdout, which is kept for the parsed document.
CHECK = """cat >/tmp/user-data && cloud-init schema --config-file /tmp/user-data >&2 &&
python3 -c 'import json, yaml; print(json.dumps(yaml.safe_load(open("/tmp/user-data"))))'"""


def checked(tools_image, encoded):
    """The cloud-config in `encoded`, which must fit EC2's limit and cloud-init's schema."""
    packed = base64.b64decode(encoded)
    assert len(packed) <= 16384
    command = ["docker", "run", "--rm", "--interactive", "--network", "none", tools_image, "sh", "-c", CHECK]
    done = subprocess.run(command, input=gzip.decompress(packed), capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    assert b"Valid schema" in done.stderr and b"eprecat" not in done.stderr, done.stderr.decode()
    return json.loads(done.stdout)


def write_files(config, root):
    """Does what cloud-init's write_files does, below `root`. Returns the folder of Moorage's own files."""
    for entry in config["write_files"]:
        path = root / entry["path"].lstrip("/")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(entry["content"])
        path.chmod(int(entry["permissions"], 8))
    return root / "opt/moorage"
