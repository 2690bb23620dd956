"""paddle-dp's collectives on NumPy, PyTorch and Paddle arrays. `import paddle_dp.torch` adds a back end to PyTorch."""

from paddle_dp._communicator import Communicator, ReduceOp
from paddle_dp._errors import CommunicationError, DeviceError
from paddle_dp._work import Work

__all__ = ["CommunicationError", "Communicator", "DeviceError", "ReduceOp", "Work"]
