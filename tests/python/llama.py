"""A tiny Llama of transformers, whose operators launch PoCL kernels.

`train` is a Trainer's 8 steps of 2 batches, with an evaluation after each 4, and with `save` also a
checkpoint. `generate` is 3 requests of 5 tokens, and with `static` has a static cache.
"""

import sys
import tempfile

import torch
import torch_on_pocl
from transformers import LlamaConfig, LlamaForCausalLM


def train(model):
    from transformers import Trainer, TrainingArguments

    rows = [{"input_ids": ids, "labels": ids} for ids in torch.randint(5, 64, (32, 8))]
    with tempfile.TemporaryDirectory() as folder:
        options = TrainingArguments(
            folder,
            per_device_train_batch_size=2,
            gradient_accumulation_steps=2,
            max_steps=8,
            eval_strategy="steps",
            eval_steps=4,
            save_strategy="steps" if "save" in sys.argv else "no",
            save_steps=4,
            report_to=[],
            disable_tqdm=True,
            use_cpu=True,
        )
        trainer = Trainer(model=model, args=options, train_dataset=rows, eval_dataset=rows[:4])
        with torch_on_pocl.Operators():
            trainer.train()


def generate(model):
    options = {"max_new_tokens": 5, "min_new_tokens": 5, "do_sample": False, "pad_token_id": 0}
    if "static" in sys.argv:
        options["cache_implementation"] = "static"
    prompts = torch.randint(5, 64, (3, 1, 8))
    with torch_on_pocl.Operators():
        for ids in prompts:
            model.generate(ids, attention_mask=torch.ones_like(ids), **options)


torch.manual_seed(0)
torch.set_num_threads(1)
config = LlamaConfig(
    vocab_size=64, hidden_size=16, intermediate_size=32, num_hidden_layers=3, num_attention_heads=2
)
{"train": train, "generate": generate}[sys.argv[1]](LlamaForCausalLM(config))
