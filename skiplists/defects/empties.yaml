schema: 1
title: Empty tensors
defects:
  - name: margin-loss-of-no-rows-is-unwritten
    reason: For an empty batch, the reduced multi-class margin losses return uninitialised memory.
    seen: the CPU
    notes: The witness turns on deterministic algorithms, which fill new memory with NaN.
    spoils_reference: true
    scope:
      op: [nn.functional.multi_margin_loss, nn.functional.multilabel_margin_loss]
      if: x.size == 0 and kwargs.get("reduction") != "none"
    witness: |
      was_on = torch.are_deterministic_algorithms_enabled()
      torch.use_deterministic_algorithms(True)
      try:
          answer = F.multi_margin_loss(torch.ones(0, 5), torch.arange(0), reduction="sum")
      finally:
          torch.use_deterministic_algorithms(was_on)
    right: 0.0
    wrong: nan

  - name: pdist-gradient-of-no-rows-crashes
    reason: The gradient of pdist ends the process if the input has no rows.
    seen: the CPU
    notes: The CPU is the reference, so no device gets this call.
    scope: {check: empties.backward, op: nn.functional.pdist, shows: crash}
    witness: |
      x = torch.ones(0, 4, requires_grad=True)
      answer = torch.autograd.grad(F.pdist(x).sum(), x)[0].numel()
    right: 0

  - name: attention-with-no-heads-crashes
    reason: scaled_dot_product_attention divides by the number of heads, even if that is 0.
    seen: the CPU, with 2.8 to 2.11
    notes: The CPU is the reference, so before 2.13 no device gets these calls.
    scope: {check: empties.*, op: nn.functional.scaled_dot_product_attention, shows: crash}
    witness: |
      query, key = torch.ones(2, 2, 3, 8), torch.ones(2, 0, 6, 8)
      answer = F.scaled_dot_product_attention(query, key, key, enable_gqa=True).sum()
    right: 0.0

  - name: antialiasing-refuses-an-empty-batch
    reason: With antialias, interpolate launches a kernel of no blocks for an empty batch, and raises.
    seen: CUDA
    notes: Without antialias it accepts the batch, as the CPU does with it.
    scope:
      - {op: "_upsample_*_aa", if: x.size == 0, shows: exception}
      - op: nn.functional.interpolate
        if: x.size == 0 and kwargs.get("antialias")
        shows: exception
    witness: |
      answer = F.interpolate(torch.ones(0, 2, 7, 7), (3, 4), mode="bilinear", antialias=True).numel()
    right: 0
    raises: "AcceleratorError|RuntimeError: invalid (configuration )?argument"

  - name: pixel-unshuffle-keeps-an-empty-shape
    reason: pixel_unshuffle returns an empty input with its shape unchanged.
    seen: the CPU
    spoils_reference: true
    scope:
      op: nn.functional.pixel_unshuffle
      if: x.size == 0 and kwargs.get("downscale_factor", y) != 1
      shows: form
    witness: |
      answer = [*F.pixel_unshuffle(torch.ones(0, 1, 6, 6), 3).shape]
    right: [0, 9, 2, 2]
    wrong: [0, 1, 6, 6]

  - name: multilabel-margin-loss-of-no-rows-is-not-reduced
    reason: For an empty batch, multilabel_margin_loss ignores its reduction and returns no element.
    seen: CUDA
    scope:
      op: nn.functional.multilabel_margin_loss
      if: x.size == 0 and kwargs.get("reduction") != "none"
      shows: [form, exception]
      detail: has the shape \[0\]
      raises: "RuntimeError: Mismatch in shape"
    witness: |
      x = torch.ones(0, 5)
      answer = F.multilabel_margin_loss(x, x.long(), reduction="sum").ndim
    right: 0
    wrong: 1

  - name: embedding-renorm-refuses-no-indices
    reason: With max_norm and no indices, an embedding launches a kernel of no blocks, and raises.
    seen: CUDA
    scope:
      op: &embeddings [nn.functional.embedding, nn.functional.embedding_bag]
      if: y.size == 0 and kwargs.get("max_norm")
      shows: exception
    witness: |
      answer = F.embedding(torch.arange(0), torch.ones(5, 5), max_norm=1.0).numel()
    right: 0
    raises: "AcceleratorError|RuntimeError: invalid (configuration )?argument"

  - name: embedding-renorm-reads-empty-rows
    reason: With max_norm, an embedding reads rows of no elements, and leaves the device unusable.
    seen: CUDA
    scope:
      op: *embeddings
      if: x.shape[1] == 0 and kwargs.get("max_norm")
      shows: exception
    witness: |
      answer = F.embedding(torch.arange(2), torch.ones(5, 0), max_norm=1.0).sum().item()
    right: 0.0
    raises: &illegal_access "AcceleratorError|RuntimeError: illegal memory access"

  - name: embedding-gradient-writes-empty-rows
    reason: The gradient of embedding writes rows of no elements, and leaves the device unusable.
    seen: CUDA
    scope: {op: nn.functional.embedding, calls: gradient, if: "x.shape[1] == 0", shows: exception}
    witness: |
      weight = torch.ones(10, 0, requires_grad=True)
      rows = F.embedding(torch.arange(5), weight)
      answer = torch.autograd.grad(rows, weight, torch.ones(5, 0))[0].sum().item()
    right: 0.0
    raises: *illegal_access
