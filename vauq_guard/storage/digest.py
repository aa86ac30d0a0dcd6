"""Short, stable hashes of plain data. Stored files hold them, so the recipe must not change."""

import hashlib
import json


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
