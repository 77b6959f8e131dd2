"""Errors that a user can act on. Each says what is wrong, where, and what to do next."""


class AffineurError(Exception):
    """Base of every expected failure: the command line prints it, and the API maps it to a status."""


class InputError(AffineurError, ValueError):
    """A text, a file or an option cannot be used."""


class TooLargeError(InputError):
    """The input is past a stated limit."""


class ModelError(AffineurError):
    """A checkpoint or a bundle cannot be used."""


class DeviceError(AffineurError):
    """The requested device cannot run the model."""


class OverloadedError(AffineurError):
    """Too much work is waiting; the same request can succeed later."""


class InferenceError(AffineurError):
    """The model failed on a valid text."""


class NotFoundError(AffineurError):
    """An id or a name matches nothing."""


class ConflictError(AffineurError):
    """The request is well formed, but contradicts what is stored."""


class UnavailableError(AffineurError):
    """The queue's database cannot be used. Classification does not depend on it."""
