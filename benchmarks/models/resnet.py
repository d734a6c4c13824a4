"""Trains resnet18 for some steps on random images, as a user of timm would."""

import argparse
import time

import timm
import torch

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--device", default="cpu")
parser.add_argument("--dtype", default="float32", choices=["float32", "bfloat16", "autocast"])
parser.add_argument("--steps", type=int, default=20)
parser.add_argument("--weights", default="hub", choices=["hub", "random", "tiny"])
parser.add_argument("--compile", metavar="BACKEND")
options = parser.parse_args()

torch.manual_seed(0)
is_tiny = options.weights == "tiny"
sizes = {"channels": (8, 16, 32, 64), "num_classes": 50} if is_tiny else {}
model = timm.create_model("resnet18.a1_in1k", pretrained=options.weights == "hub", **sizes)
dtype = torch.bfloat16 if options.dtype == "bfloat16" else torch.float32
model.to(options.device, dtype).train()
forward = torch.compile(model, backend=options.compile) if options.compile else model
optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9, weight_decay=1e-4)
shape = (4, 3, 64, 64) if is_tiny else (8, 3, 224, 224)

start = time.perf_counter()
for _ in range(options.steps):
    images = torch.randn(shape).to(options.device, dtype)
    labels = torch.randint(model.num_classes, shape[:1]).to(options.device)
    with torch.autocast(options.device, torch.bfloat16, enabled=options.dtype == "autocast"):
        loss = torch.nn.functional.cross_entropy(forward(images), labels)
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    print("loss", loss.item().hex())
print(f"seconds {time.perf_counter() - start:.2f}")
