"""Calls our ops on PyTorch's tensors, through the program run_ops. Its source describes the messages."""

import json
import subprocess

import torch

TYPES = {
    name: getattr(torch, name) for name in ("float16", "bfloat16", "float32", "float64", "uint8", "int32", "int64")
}


class Refused(Exception):
    """The library rejected the arguments, or has no way to take them."""


class Crashed(Exception):
    """The program ended during a call. The next call starts it again."""


def type_name(dtype):
    return str(dtype).removeprefix("torch.")


class Runner:
    def __init__(self):
        self.process = None

    def run(self, op, arguments, layouts=None, differentiated=()):
        """`arguments` are tensors, numbers, lists of numbers or words, by name. Returns the reply's tensors by name."""
        request, payload = {"op": op, "tensors": [], "numbers": {}, "words": {}}, []
        for name, value in arguments.items():
            if isinstance(value, torch.Tensor):
                value = value.detach().to(torch.uint8 if value.dtype == torch.bool else value.dtype)
                description = {"name": name, "dtype": type_name(value.dtype), "shape": list(value.shape)}
                description |= {"layout": (layouts or {}).get(name, {}), "needs_gradient": name in differentiated}
                request["tensors"].append(description)
                payload.append(torch.empty(value.numel(), dtype=value.dtype).copy_(value.flatten()))
            elif isinstance(value, str):
                request["words"][name] = value
            elif value is not None:
                numbers = value if isinstance(value, list | tuple) else [value]
                request["numbers"][name] = [repr(n) if isinstance(n, float) else int(n) for n in numbers]
        if self.process is None:
            self.process = subprocess.Popen(["build/tests/bin/run_ops"], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.writelines(x.view(torch.uint8).numpy().tobytes() for x in payload if x.numel())
        self.process.stdin.flush()
        return self._reply()

    def __call__(self, op, *inputs, **options):
        """The op's output, or a list if it has several."""
        reply = self.run(op, {str(i): x for i, x in enumerate(inputs)} | options)
        outputs = [reply[f"out.{i}"] for i in range(sum(name.startswith("out.") for name in reply))]
        return outputs[0] if len(outputs) == 1 else outputs

    def _reply(self):
        line = self.process.stdout.readline()
        if not line:
            status, self.process = self.process.wait(), None
            raise Crashed(f"run_ops ended with status {status}")
        reply = json.loads(line)
        if "error" in reply:
            raise Refused(reply["error"])
        tensors = {}
        for each in reply["tensors"]:
            tensor = tensors[each["name"]] = torch.empty(each["shape"], dtype=TYPES[each["dtype"]])
            if tensor.numel():
                self.process.stdout.readinto(tensor.view(-1).view(torch.uint8).numpy())
        return tensors


ours = Runner()
