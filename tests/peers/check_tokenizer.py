#!/usr/bin/env python3
"""Our tokenizer gives the ids and texts of Hugging Face's, with published files and with the stages that those lack.
Usage: check_tokenizer.py [TEXT]; the default text is the manual."""

import json
import random
import subprocess
import sys
import tempfile
import time
import unicodedata
from pathlib import Path

import numpy as np
from hub import DISTILGPT2, MINILM, SMOLLM2, download
from our_programs import BIN
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as splitters

PUBLISHED = [
    DISTILGPT2,
    "google-bert/bert-base-cased",
    "google-bert/bert-base-uncased",
    MINILM,
    "FacebookAI/roberta-base",
    "FacebookAI/xlm-roberta-base",
    SMOLLM2,
]
TEXT = (
    Path(sys.argv[1]).read_text() if sys.argv[1:] else "".join(map(Path.read_text, sorted(Path("docs").glob("*.md"))))
)
CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
ASSIGNED = [character for character in CHARACTERS if unicodedata.category(character) not in ("Cn", "Co")]
# Debian 12's ICU has Unicode 15.0, as Python 3.12 has. Hugging Face's library also knows later letters, so of the
# characters that are unassigned here, the texts have only those of the planes that are still empty or private.
KNOWN = ASSIGNED + CHARACTERS[0x40000::64]
SNIPPETS = [
    " ",
    "  ",
    "\n",
    "\r\n",
    "\t",
    "'s",
    "'T",
    " n't",
    "123",
    "4",
    ".",
    "é",
    "e\u0301",
    "ΑΣ",
    "İ",
    "▁",
    "##",
    "ﬁ",
]
SNIPPETS += ["[MASK]", "<mask>", "<|endoftext|>", "<s>", "<unk>", "Added", "word", "中文", "👩‍👩‍👧", "\u180e", "\ufffd"]


def random_text(rng):
    def piece():
        kind = rng.random()
        if kind < 0.3:
            return rng.choice(SNIPPETS)
        pool = TEXT if kind < 0.55 else KNOWN[:0x3100] if kind < 0.8 else ASSIGNED if kind < 0.98 else KNOWN
        start = rng.randrange(len(pool))
        return "".join(pool[start : start + rng.randint(1, 6)])

    return "".join(piece() for _ in range(rng.randint(0, 20)))


def run_ours(path, cases):
    lines = "".join(json.dumps(case) + "\n" for case in cases).encode()
    output = subprocess.run(["build/tests/bin/run_tokenizer", path], input=lines, stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in output.stdout.splitlines()]


def run_theirs(tokenizer, case):
    tokenizer.enable_truncation(case["max_tokens"]) if "max_tokens" in case else tokenizer.no_truncation()
    encoded = tokenizer.encode(case.get("text", ""), case.get("pair"))
    ids = case.get("ids", encoded.ids)
    with_special = tokenizer.decode(ids, skip_special_tokens=False)
    return {"ids": ids, "types": encoded.type_ids, "text": tokenizer.decode(ids), "with_special": with_special}


def tokens_of_file(path, folder):
    """The corpus is several times a piece of paddle-dp-tokenize."""
    Path(folder, "text").write_text(TEXT * (1 + 1_000_000 // len(TEXT)))
    command = [BIN / "paddle-dp-tokenize", "--model", path, f"{folder}/text", "--output", f"{folder}/ids"]
    subprocess.run(command, check=True, stderr=subprocess.DEVNULL)
    stored = Path(folder, "ids").read_bytes()
    return Path(folder, "text").read_text(), np.frombuffer(stored[24:-8], f"<u{stored[8]}").tolist()


def compare(name, tokenizer, path, folder, every_character):
    tokenizer.no_padding()
    rng = random.Random(0)
    cases = [{"text": TEXT}, {"text": "".join(filter(str.isalpha, TEXT))}, {"text": "a" * 9999}]
    cases += [{"text": random_text(rng)} for _ in range(3000)]
    cases += [
        {"text": random_text(rng), "pair": random_text(rng), "max_tokens": rng.randint(6, 60)} for _ in range(500)
    ]
    cases += [{"ids": rng.choices(range(tokenizer.get_vocab_size()), k=8)} for _ in range(500)]
    if every_character:
        cases += [{"text": "".join(f"a{one}b " for one in ASSIGNED[i : i + 8])} for i in range(0, len(ASSIGNED), 8)]
    answers = run_ours(path, cases)
    start = time.perf_counter()
    tokenizer.no_truncation()
    tokenizer.encode(TEXT)
    speed = (time.perf_counter() - start) / answers[0]["seconds"]
    wrong = [
        (case, ours, theirs)
        for case, ours in zip(cases, answers, strict=True)
        if not (theirs := run_theirs(tokenizer, case)).items() <= ours.items()
    ]
    print(f"{name}: {len(wrong)} of {len(cases)} cases differ; {speed:.1f} times as fast on the text")
    for case, ours, theirs in sorted(wrong, key=lambda each: len(str(each[0])))[:3]:
        print(f"  {case!a:.300}\n    ours   {ours['ids']!a:.200}\n    theirs {theirs['ids']!a:.200}")
    corpus, ids = tokens_of_file(path, folder)
    tokenizer.no_truncation()
    assert ids == tokenizer.encode(corpus, add_special_tokens=False).ids, f"{name}: the token file differs"
    return len(wrong)


def trained(model, trainer, **stages):
    tokenizer = Tokenizer(model)
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.train_from_iterator(TEXT[:50_000].splitlines(), trainer)
    tokenizer.add_tokens([AddedToken("Added", single_word=True, normalized=False), AddedToken("word", rstrip=True)])
    return tokenizer


def homemade_tokenizers():
    """With the stages of Llama 2, Mistral, Llama 3 and Qwen2, and all the remaining ones."""
    small = {"vocab_size": 900, "show_progress": False}
    special = ["<unk>", "<s>", "</s>"]
    with_bytes = trainers.BpeTrainer(special_tokens=special + [f"<0x{byte:02X}>" for byte in range(256)], **small)
    sentencepiece = {
        "decoder": decoders.Sequence(
            [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
        ),
        "post_processor": processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)]),
    }
    marks_spaces = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    for name, stage in {"normalizer": marks_spaces, "pre_tokenizer": splitters.Metaspace("▁", "first", False)}.items():
        model = models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True)
        yield f"SentencePiece by its {name}", trained(model, with_bytes, **sentencepiece, **{name: stage})

    words = r"(?i:'s|'t|'re)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    yield (
        "a pattern and bytes",
        trained(
            models.BPE(ignore_merges=True),
            trainers.BpeTrainer(special_tokens=special, initial_alphabet=splitters.ByteLevel.alphabet(), **small),
            normalizer=normalizers.NFC(),
            pre_tokenizer=splitters.Sequence(
                [splitters.Split(Regex(words), "isolated"), splitters.ByteLevel(True, use_regex=False)]
            ),
            post_processor=processors.Sequence(
                [processors.ByteLevel(), processors.BertProcessing(("</s>", 2), ("<s>", 1))]
            ),
            decoder=decoders.ByteLevel(),
        ),
    )
    yield (
        "BPE with affixes",
        trained(
            models.BPE(unk_token="<unk>", continuing_subword_prefix="##", end_of_word_suffix="</w>"),
            trainers.BpeTrainer(
                special_tokens=special, continuing_subword_prefix="##", end_of_word_suffix="</w>", **small
            ),
            normalizer=normalizers.Sequence([normalizers.NFKD(), normalizers.StripAccents(), normalizers.Strip()]),
            pre_tokenizer=splitters.Whitespace(),
        ),
    )
    for behavior in "removed", "merged_with_previous", "merged_with_next", "contiguous":
        steps = [splitters.Metaspace(), splitters.Punctuation(behavior), splitters.Digits()]
        yield (
            f"unigram, {behavior}",
            trained(
                models.Unigram(),
                trainers.UnigramTrainer(special_tokens=special, unk_token="<unk>", **small),
                normalizer=normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]),
                pre_tokenizer=splitters.Sequence(steps),
                decoder=decoders.Metaspace(),
            ),
        )


with tempfile.TemporaryDirectory() as scratch:
    paths = {name: f"{download(name, False)}/tokenizer.json" for name in PUBLISHED}
    differences = sum(compare(name, Tokenizer.from_file(path), path, scratch, True) for name, path in paths.items())
    # These are not read back: Hugging Face's parser misreads the last bit of some unigram scores, which then breaks
    # ties such as c + cc against cc + c otherwise than the tokenizer that was saved.
    for name, homemade in homemade_tokenizers():
        homemade.save(f"{scratch}/tokenizer.json")
        differences += compare(name, homemade, f"{scratch}/tokenizer.json", scratch, False)
assert differences == 0
