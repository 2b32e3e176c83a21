"""A stand-in for your sign-in: `python sign_in.py NAME [SCOPE ...]` prints a token for an hour."""

import os
import sys
import time

import jwt

name, *scopes = sys.argv[1:]
claims = {"sub": name, "scope": " ".join(scopes), "exp": int(time.time()) + 3600}
print(jwt.encode(claims, jwt.Key.load(os.environ["JWT_SECRET"], "HS256"), "HS256"))
