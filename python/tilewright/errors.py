"""Everything that Tilewright raises. Each class is a `tw.Error`, and also the builtin that fits it."""

from collections.abc import Iterable


def suggestion(name: object, known: Iterable[str]) -> str:
    """For a message: " (did you mean 'x'?)" if one of `known` is near `name`, and otherwise nothing."""
    import difflib

    by_lower_case = {each.lower(): each for each in known}
    close = difflib.get_close_matches(str(name).lower()[:200], by_lower_case, n=1)
    return f" (did you mean {by_lower_case[close[0]]!r}?)" if close else ""


class Error(Exception):
    """The base of all of Tilewright's errors."""


class ArgumentError(Error, ValueError):
    """An argument, shape or type breaks a rule."""


class ModelError(Error, ValueError):
    """The source of a model is malformed, or is no model at all."""


class ScriptError(Error, ValueError):
    """A script cannot be read. `filename` and `lineno` say where, if the fault has a place."""

    filename: str | None = None
    lineno: int | None = None


class UnsupportedError(Error, NotImplementedError):
    """The request is valid, but Tilewright or the target cannot do it."""


class ScheduleError(Error, ValueError):
    """A schedule primitive refused, and left the schedule as it was."""


class FileError(Error, OSError):
    """A file could not be read or written."""


class ArtifactError(Error, ValueError):
    """A compiled file is damaged, has a later format, or needs another machine."""


class InputError(Error, ValueError):
    """An input of a model is missing or unknown, or has the wrong shape or dtype."""


class ExecutionError(Error, RuntimeError):
    """A program failed as it ran, or found no memory to run in."""


class InternalError(Error, RuntimeError):
    """A fault in Tilewright itself."""


class RecordWarning(UserWarning):
    """A tuning record is not used. The kernel gets the rules' own schedule instead."""


class RPCError(Error, RuntimeError):
    """A session with a remote device, or a connection to a tracker, has failed or ended."""


class RPCConnectionError(RPCError, ConnectionError):
    """The peer cannot be reached, or has gone."""


class RPCTimeoutError(RPCError, TimeoutError):
    """The peer went silent, or a call, a session or a wait in a queue took too long."""


class RPCAuthenticationError(RPCError):
    """The two ends do not share a key."""


class RPCProtocolError(RPCError):
    """The peer speaks another protocol or version, or sent what it must not."""


class RPCWorkerError(RPCError):
    """The process that ran the session's code has died, as when a kernel crashes."""


class RPCLeaseError(RPCError):
    """The device that a tracker granted was not claimed in time."""


class SessionClosedError(RPCError):
    """The session has ended, and with it its arrays and modules."""
