"""Fine-tunes distilgpt2 for some steps and generates from it, as a user of transformers would."""

import argparse
import time

import torch
from transformers import AutoModelForCausalLM, GPT2Config

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "autocast"])
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--tokens", type=int, default=0, help="how many to generate afterwards")
parser.add_argument("--weights", default="hub", choices=["hub", "random", "tiny"])
parser.add_argument("--no-dropout", action="store_true")
parser.add_argument("--compile", metavar="BACKEND")
options = parser.parse_args()

torch.manual_seed(0)
dropout = dict.fromkeys(["attn_pdrop", "embd_pdrop", "resid_pdrop"] * options.no_dropout, 0.0)
if options.weights == "hub":
    model = AutoModelForCausalLM.from_pretrained(
        "distilbert/distilgpt2", use_kernels=False, **dropout
    )
else:
    tiny = {"n_embd": 64, "n_head": 2, "n_layer": 2, "vocab_size": 1031, "n_positions": 128}
    sizes = tiny if options.weights == "tiny" else {"n_layer": 6}
    model = AutoModelForCausalLM.from_config(GPT2Config(**sizes, **dropout))
model.to(options.device, torch.bfloat16 if options.dtype == "bfloat16" else torch.float32).train()
forward = torch.compile(model, backend=options.compile) if options.compile else model
optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5)
autocast = torch.autocast(options.device, torch.bfloat16, enabled=options.dtype == "autocast")

start = time.perf_counter()
for _ in range(options.steps):
    tokens = torch.randint(model.config.vocab_size, (4, 64)).to(options.device)
    with autocast:
        loss = forward(input_ids=tokens, labels=tokens, use_cache=False).loss
    loss.backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item().hex())
print(f"seconds {time.perf_counter() - start:.2f}")

if options.tokens:
    prompts = torch.randint(1000, (2, 9)).to(options.device)
    mask = torch.tensor([[1] * 9, [0] * 3 + [1] * 6]).to(options.device)
    lengths = {"min_new_tokens": options.tokens, "max_new_tokens": options.tokens}
    with autocast, torch.inference_mode():
        text = model.eval().generate(
            prompts, attention_mask=mask, do_sample=True, top_p=0.9, pad_token_id=0, **lengths
        )
    print("tokens", text.tolist())
