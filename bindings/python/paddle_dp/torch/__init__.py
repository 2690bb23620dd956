"""Importing this module registers the back end "paddle_dp" with torch.distributed."""

import torch.distributed

from paddle_dp.torch import _accelerate
from paddle_dp.torch._process_group import NAME, create_process_group

# Before, PyTorch's C++ code drops the Python half of a Work, and then waits for ever.
if torch.__version__ < "2.7.0.dev0":
    raise ImportError(f"paddle_dp.torch needs PyTorch 2.7 or later, not {torch.__version__}")

torch.distributed.Backend.register_backend(NAME, create_process_group, extended_api=True, devices=["cpu", "cuda"])
_accelerate.let_accelerate_take(NAME)
