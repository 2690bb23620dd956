"""Published models for the comparisons with peers."""

from huggingface_hub import snapshot_download

DISTILGPT2 = "distilbert/distilgpt2"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
RESNET18 = "timm/resnet18.a1_in1k"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"


def download(name: str, weights: bool = True) -> str:
    patterns = ["*.json", "model.safetensors"] if weights else ["tokenizer.json"]
    return str(snapshot_download(name, allow_patterns=patterns, ignore_patterns=["*/*"]))
