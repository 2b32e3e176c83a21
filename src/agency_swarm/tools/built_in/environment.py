"""The environment of a tool's child process, whose output enters the history."""

import os
from collections.abc import Mapping

_ALLOWED_VARIABLES = frozenset(
    {
        *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LANGUAGE"),
        *("VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONHOME", "PYTHONPATH", "PYTHONUTF8"),
        *("LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH", "MNT_DIR"),
        *("SSL_CERT_FILE", "SSL_CERT_DIR", "REQUESTS_CA_BUNDLE", "NODE_EXTRA_CA_CERTS"),
        # Windows, where `os.environ` has upper-case keys.
        *("SYSTEMROOT", "SYSTEMDRIVE", "WINDIR", "COMSPEC", "PATHEXT", "PSMODULEPATH"),
        *("USERNAME", "USERPROFILE", "HOMEDRIVE", "HOMEPATH", "APPDATA", "LOCALAPPDATA"),
        *("PROGRAMDATA", "PROGRAMFILES", "PROCESSOR_ARCHITECTURE", "TEMP", "TMP"),
        # Not all of LC_*: SSH clients use that prefix to forward arbitrary values.
        *("LC_ALL", "LC_COLLATE", "LC_CTYPE", "LC_MESSAGES", "LC_MONETARY", "LC_NUMERIC"),
        "LC_TIME",
    }
)


def build_environment(extra_variables: Mapping[str, str] | None = None) -> dict[str, str]:
    """Return the allowlisted variables of this process, updated with `extra_variables`."""
    inherited = {name: value for name, value in os.environ.items() if name in _ALLOWED_VARIABLES}
    return {**inherited, **(extra_variables or {})}
