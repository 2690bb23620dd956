#include <fmt/format.h>
#include <paddle_dp/data_parallel.h>
#include <paddle_dp/optim.h>
#include <paddle_dp/programs/flags.h>

namespace paddle_dp::models {

void Flags::add_to(CommandLine& command_line) {
  command_line.add("--epochs", epochs, "Stop after this many passes over the data", 0);
  command_line.add("--steps", steps, "Stop after this many steps, skipped ones included; 0 only evaluates", 0);
  command_line.add("--batch", batch, "Samples in a step, on all ranks together");
  command_line.add("--accumulate", accumulate, "Split each batch into this many parts, to save memory");
  command_line.add("--seed", seed, "Fixes the initial weights and the order of the data", 0);
  command_line.add("--no-shuffle", no_shuffle, "Take the samples in the file's order");
  command_line.add("--reproducible", reproducible, "Give the same bits on any number of ranks");
  command_line
      .add("--shards", shards,
           "With --reproducible, the groups that a batch is split into, and so the most ranks that can work")
      .by_default(default_shards);

  command_line.add("--optimizer", optimizer, "The update rule",
                   {"sgd", "momentum", "adagrad", "decayed-adagrad", "adam", "lazy-adam", "adamw", "rmsprop", "lion",
                    "lamb", "lars"});
  command_line.add("--lr", learning_rate, "The learning rate");
  command_line.add("--weight-decay", weight_decay, "Decoupled for adamw, lion and lamb, and otherwise an L2 penalty");
  command_line.add("--adagrad-epsilon", adagrad_epsilon, "What adagrad adds to the root of its sum before it divides")
      .by_default(fmt::to_string(AdagradOptions{}.epsilon));
  command_line.add("--clip-norm", clip_norm, "Limit the gradients' global norm; 0 is no limit");
  command_line.add("--schedule", schedule, "How the learning rate falls to 0", {"constant", "linear", "cosine"});
  command_line.add("--warmup", warmup, "Steps over which the learning rate first rises", 0).by_default(0);

  command_line.add("--device", device, "auto takes a card if there is one", {"auto", "cpu", "gpu", "xpu"});
  command_line.add("--threads", threads, "CPU threads of each rank").by_default("the ranks divide the cores");
  command_line.add("--amp", amp,
                   "Mixed precision; auto is bf16 on GPUs from sm_80 on, else off; fp16 turns loss scaling on",
                   {"auto", "off", "fp16", "bf16"});
  command_line.add("--tf32", tf32, "Let such GPUs round float32 products and convolutions to TF32");
  command_line.add("--loss-scale", loss_scale, "Scale the loss dynamically, starting from this")
      .by_default(fmt::format("{} with --amp fp16, else no scaling", LossScalerOptions{}.initial_scale));

  command_line.add("--capture", capture, "Record each shape of step once, and replay it", {"on", "off"});
  command_line.add("--print-plan", print_plan,
                   "Show a rank's memory and how each parameter is kept in step, and in the end what was replayed");
  command_line.add(
      "--shard-parameters", shard_parameters,
      "Divide the weights, gradients and optimizer state among the ranks, for a model that does not fit one");
  command_line.add("--shard-within-hosts", shard_within_hosts,
                   "The same, but with a copy of the weights on each host, so that less crosses the network");
  command_line.add("--sharded-update", sharded_update,
                   "Shard the update also where that adds traffic, as under --compress");
  command_line.add("--no-sharded-update", no_sharded_update, "Update all the weights on every rank");
  command_line.add("--compress", compress, "For slow links: send gradients in 16 bits, or only their largest elements",
                   {"off", "fp16", "bf16", "dgc"});
  command_line.add("--dgc-sparsity", dgc_sparsity, "The fraction that DGC ends up holding back")
      .by_default(fmt::to_string(DgcOptions{}.sparsity.back()));
  command_line.add("--dgc-begin", dgc_begin, "Steps before DGC starts", 0).by_default(DgcOptions{}.begin_step);
  command_line.add("--dgc-ramp", dgc_ramp, "Steps over which DGC reaches its sparsity", 0)
      .by_default(DgcOptions{}.ramp_steps);

  command_line.add_input("--init", init, "Start from the weights in this safetensors file, model folder or checkpoint");
  command_line.add_output("--save", save, "Write the final weights to this safetensors file, or into this folder/");
  command_line.add_output("--export", export_to, "Write the final model to this ONNX file, for an inference engine");
  command_line.add_output("--report", report, "Write losses, metrics, speed, memory and counters to this JSON file");
  command_line.add_output("--trace", trace,
                          "Write a Chrome trace of all ranks to this file, and show where a step's time goes");
  command_line.add_input("--tensorboard", tensorboard, "Write curves for TensorBoard into this folder");
  command_line.add("--tensorboard-every", tensorboard_every, "Steps that make one point of a curve").by_default("1");

  command_line.add_input("--checkpoint-dir", checkpoint_dir,
                         "Save checkpoints in this folder, and resume from its newest");
  command_line
      .add("--checkpoint-every", checkpoint_every, "Steps between checkpoints; 0 saves only on a signal and at the end",
           0)
      .by_default(CheckpointOptions{}.every);
  command_line.add("--checkpoint-keep", checkpoint_keep, "Checkpoints to keep").by_default(CheckpointOptions{}.keep);
  command_line.add_input("--continue-from", continue_from,
                         "Start a new run with the weights and optimizer state of this checkpoint folder");
  command_line.add_input("--key-file", key_file,
                         "Encrypt --save and checkpoints with this key, and decrypt them and --init");

  for (const char* flag :
       {"--device", "--threads", "--print-plan", "--tensorboard", "--tensorboard-every", "--checkpoint-keep"})
    command_line.let_ranks_differ(flag);
}

}  // namespace paddle_dp::models
