"""The names of files that look like a secret or a dump."""

import re
from pathlib import PurePosixPath

SECRET = re.compile(
    r"\.env(\..+)?|.+\.env|\.envrc|\.netrc|\.pgpass|\.pypirc|\.git-credentials|\.htpasswd|id_(rsa|dsa|ecdsa|ed25519)(_sk)?"
    r"|credentials(\.json)?|.+\.(p12|pfx|jks|keystore|kdbx|ppk|tfstate)"
)
DUMP = re.compile(r"(vg)?core(\.\d+)?|.+\.(core|dump|dmp|hprof|heapsnapshot|stackdump|rdb|sqlite3?|sql\.gz)")
SAMPLE = re.compile(r"(^|[._-])(example|sample|template|dist|defaults?)($|[._-])")


def has_risky_name(path: str) -> bool:
    name = PurePosixPath(path).name.lower()
    return bool(SECRET.fullmatch(name) or DUMP.fullmatch(name)) and not SAMPLE.search(name)
