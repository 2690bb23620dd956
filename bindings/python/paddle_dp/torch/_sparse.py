import math

import torch

import paddle_dp


def all_reduce_sparse(world: paddle_dp.Communicator, tensor: torch.Tensor, op: paddle_dp.ReduceOp) -> None:
    """Replaces a COO tensor's entries by the coalesced reduction. Its sparse axes together are the table's rows."""
    if op != "sum" and op != "mean":
        raise NotImplementedError(f"paddle_dp: all_reduce of a sparse tensor takes SUM or AVG, not {op}")
    indices, values, sizes = tensor._indices(), tensor._values(), tensor.shape[: tensor.sparse_dim()]
    rows = indices[0] if sizes else indices.new_zeros(len(values))
    for axis in range(1, len(sizes)):
        rows = rows * sizes[axis] + indices[axis]
    if values.is_floating_point() or values.is_complex():
        rows, values = world.sparse_all_reduce(rows, values, math.prod(sizes), op)
    else:  # The library's tables are floating, and would round large integers.
        rows, _ = world.sparse_all_reduce(own := rows, torch.zeros(len(rows), device=rows.device), math.prod(sizes))
        values = values.new_zeros(len(rows), *values.shape[1:]).index_add_(0, torch.searchsorted(rows, own), values)
        world.all_reduce(values, op)
    indices = torch.stack(torch.unravel_index(rows, sizes)) if len(sizes) > 1 else rows[None][: len(sizes)]
    tensor.data = torch.sparse_coo_tensor(indices, values, tensor.shape, is_coalesced=True, check_invariants=False)
