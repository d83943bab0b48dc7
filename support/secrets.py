"""Made-up keys, built here so that no scanner takes the tests for a leak."""

import base64
import random
import textwrap


def pem(label, headers=""):
    body = textwrap.fill(base64.b64encode(random.Random(label).randbytes(400)).decode(), 64)
    return f"-----BEGIN {label}-----\n{headers}{body}\n-----END {label}-----\n"


PRIVATE_KEY = pem("OPENSSH PRIVATE KEY")
KEY_LINES = PRIVATE_KEY.splitlines()[1:-1]
CERTIFICATE = pem("CERTIFICATE")
GITHUB_TOKEN = "ghp_" + "Ab3dE6gH9jK2" * 3
