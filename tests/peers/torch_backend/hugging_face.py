"""A Trainer script gives the same losses with ddp_backend="paddle_dp" as with "gloo"."""

import os

import paddle_dp.torch
import torch
import torch.distributed as dist

import transformers  # isort: skip


def losses_on(backend):
    torch.manual_seed(0)
    config = transformers.GPT2Config(vocab_size=99, n_positions=16, n_embd=32, n_layer=2, n_head=2)
    samples = [{"input_ids": ids, "labels": ids} for ids in torch.randint(99, (64, 16))]
    arguments = transformers.TrainingArguments(
        backend,
        ddp_backend=backend,
        use_cpu=backend == "gloo",
        logging_steps=1,
        save_steps=5,
        report_to=[],
        disable_tqdm=True,
    )
    model = transformers.GPT2LMHeadModel(config)
    trainer = transformers.Trainer(model, arguments, train_dataset=samples, eval_dataset=samples[:9])
    trainer.train()
    trainer.evaluate()
    assert dist.get_backend() == backend and isinstance(
        trainer.model_wrapped, torch.nn.parallel.DistributedDataParallel
    )
    dist.barrier()
    dist.destroy_process_group()
    return [entry.get("loss", entry.get("eval_loss", 0)) for entry in trainer.state.log_history]


ours = losses_on(paddle_dp.torch.NAME)
os.environ["MASTER_PORT"] = str(int(os.environ["MASTER_PORT"]) + 1)  # The first store may still be closing.
torch.testing.assert_close(ours, losses_on("gloo"))
print(f"passed: {len(ours) - 2} steps and an evaluation with Gloo's losses, on transformers {transformers.__version__}")
