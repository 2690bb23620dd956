"""The collectives on Paddle's tensors, in both orders of the imports, since it has its own glog and protobuf."""

import importlib
import sys

for name in ("paddle", "paddle_dp")[:: 1 if sys.argv[1] == "before" else -1]:
    importlib.import_module(name)
paddle, paddle_dp = sys.modules["paddle"], sys.modules["paddle_dp"]

world = paddle_dp.Communicator.from_environment()
for dtype in ("float32", "bfloat16", "int16"):
    world.all_reduce(values := paddle.full([2, 3], world.rank + 1, dtype))
    assert (values.astype("float32") == 3).all()
layer = paddle.nn.Linear(2, 2, bias_attr=paddle.nn.initializer.Constant(world.rank))
world.broadcast(layer.bias, 1)
assert layer.bias.tolist() == [1, 1]
world.all_gather(paddle.full([2], world.rank, "float32"), (whole := paddle.zeros([4, 2]))[:, 1])
assert whole.tolist() == [[0, 0], [0, 0], [0, 1], [0, 1]]
rows, sums = world.sparse_all_reduce(paddle.to_tensor([4, world.rank]), paddle.ones([2, 1]), 5)
assert rows.tolist() == [0, 1, 4] and (sums * 2).tolist() == [[2], [2], [4]]
print(f"passed: dense, strided and sparse, on Paddle {paddle.__version__}")
