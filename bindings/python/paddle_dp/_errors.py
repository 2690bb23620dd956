class CommunicationError(RuntimeError):
    """A peer is dead, gone, stuck or disagrees. The communicator stays broken."""

    __module__ = "paddle_dp"

    def __init__(self, message: str, peer: int = -1) -> None:
        super().__init__(message)
        self.peer = peer
        """The rank that has caused the failure, by its number in the communicator. It may be this one."""


class DeviceError(RuntimeError):
    """A device is missing, out of memory or has failed."""

    __module__ = "paddle_dp"


def raise_status(status: int, message: bytes, peer: int) -> None:
    """For the extension module. `status` is a PaddleDpStatus."""
    text = message.decode(errors="replace")
    if status == 2:
        raise CommunicationError(text, peer)
    raise {1: ValueError, 3: DeviceError}.get(status, RuntimeError)(text)
