schema: 1
title: Quantised products and fused attention
defects:
  - name: int-mm-leaves-its-result-unwritten
    reason: _int_mm returns uninitialised memory if an operand's rows overlap, as when it is expanded.
    seen: the CPU with AVX-512 VNNI, with 2.11 and 2.13
    notes: >-
      oneDNN rejects the stride, and PyTorch ignores its status. A single row with the strides
      (1, 1) is rejected too. 2.16 warns, and takes another kernel.
    scope:
      op: _int_mm
      if: any([0 in geometry(each).stride() for each in args]) or x.shape[1] == 1
    witness: |
      a = torch.ones(1, 32, dtype=torch.int8).expand(24, 32)
      b = torch.ones(8, 32, dtype=torch.int8).t()
      answer = torch._int_mm(a, b, out=torch.full((24, 8), 7, dtype=torch.int32))[0, 0]
    right: 32
    wrong: 7

  - name: int8-weights-load-whole-vectors
    reason: In bfloat16, _weight_int8pack_mm crashes or reads beyond a row that is not aligned.
    seen: the CPU with AVX-512, with 2.11 to 2.16
    notes: It loads aligned vectors of 16 terms, and checks neither the rows' length nor their start.
    scope:
      - op: _weight_int8pack_mm
        check: [integer_products.ragged_shapes, integer_products.layouts]
        dtype: bfloat16
        shows: crash
      - {op: _weight_int8pack_mm, dtype: bfloat16, if: "x.shape[1] % 16 != 0"}
    witness: |
      x, scales = torch.ones(4, 24, dtype=torch.bfloat16), torch.full((4,), 2.0).bfloat16()
      answer = torch._weight_int8pack_mm(x, torch.ones(4, 24, dtype=torch.int8), scales)[3, 3]
    right: 48.0

  - name: int8-weights-ignore-the-scales-stride
    reason: _weight_int8pack_mm reads its scales as if they were contiguous.
    seen: the CPU
    notes: By its source, CUDA's kernel does so too in float32.
    scope: {op: _weight_int8pack_mm, if: "strided(args[2])"}
    witness: |
      x, weights = torch.ones(1, 32), torch.ones(32, 32, dtype=torch.int8)
      answer = torch._weight_int8pack_mm(x, weights, torch.arange(64.0)[::2])[0, 1]
    right: 64.0
    wrong: 32.0

  - name: int8-weights-ignore-the-inputs-strides
    reason: _weight_int8pack_mm reads its input as if it were contiguous.
    seen: CUDA, with 2.11
    scope: {op: _weight_int8pack_mm, if: "strided(args[0])"}
    witness: |
      x, weights = torch.arange(64.0).view(32, 2).t(), torch.ones(32, 32, dtype=torch.int8)
      answer = torch._weight_int8pack_mm(x, weights, torch.ones(32))[0, 0]
    right: 992.0
    wrong: 496.0

  - name: int8-weights-launch-an-empty-grid
    reason: After _weight_int8pack_mm with an empty result, the next kernel of any operator raises.
    seen: CUDA, with 2.11
    notes: It launches a kernel of no blocks, and does not check the launch.
    scope: {check: integer_products.empty_result, op: _weight_int8pack_mm, shows: exception}
    witness: |
      weights = torch.ones(32, 32, dtype=torch.int8)
      torch._weight_int8pack_mm(torch.ones(0, 32), weights, torch.ones(32))
      answer = -torch.ones(1)
    right: -1.0
    raises: "(Accelerator|Runtime)Error: invalid (configuration )?argument"

  - name: scale-result-divides
    reason: _scaled_mm divides an 8-bit result by scale_result, where cuBLASLt multiplies.
    issue: https://github.com/pytorch/pytorch/issues/190449
    seen: the CPU
    scope:
      op: _scaled_mm
      if: kwargs["out_dtype"].itemsize == 1
      where: near(got, right / kwargs["scale_result"].values ** 2, 0)
    witness: |
      a, one = torch.ones(16, 16).to(torch.float8_e4m3fn), torch.tensor(1.0)
      answer = torch._scaled_mm(a, a.t(), one, one, None, 2 * one, a.dtype).float()[0, 0]
    right: 32.0
    wrong: 8.0

  - name: scale-result-is-ignored
    reason: _scaled_mm ignores scale_result.
    issue: https://github.com/pytorch/pytorch/issues/190979
    seen: CUDA, with 2.11
    scope: &unscaled-result
      op: _scaled_mm
      if: kwargs["out_dtype"].itemsize == 1
      where: near(got, right / kwargs["scale_result"].values, 0)
    witness: |
      a, one = torch.ones(16, 16).to(torch.float8_e4m3fn), torch.tensor(1.0)
      answer = torch._scaled_mm(a, a.t(), one, one, None, 2 * one, a.dtype).float()[0, 0]
    right: 32.0
    wrong: 16.0

  - name: scale-result-needs-out-dtype
    reason: _scaled_mm ignores scale_result if out_dtype is left out, though the result has 8 bits.
    seen: the CPU
    scope: {<<: *unscaled-result, if: '"out_dtype" not in kwargs'}
    witness: |
      a, one = torch.ones(16, 16).to(torch.float8_e4m3fn), torch.tensor(1.0)
      answer = torch._scaled_mm(a, a.t(), one, one, None, 2 * one).float()[0, 0]
    right: 32.0
    wrong: 16.0

  - name: scale-result-is-ignored-for-fnuz
    reason: _scaled_mm ignores scale_result if the result is of a fnuz format.
    seen: the CPU
    scope: {<<: *unscaled-result, dtype: "*fnuz"}
    witness: |
      a, one = torch.ones(16, 16).to(torch.float8_e4m3fnuz), torch.tensor(1.0)
      answer = torch._scaled_mm(a, a.t(), one, one, None, 2 * one, a.dtype).float()[0, 0]
    right: 32.0
    wrong: 16.0

  - name: compiled-scale-result-is-ignored
    reason: Inductor's lowering of _scaled_mm drops scale_result.
    issue: https://github.com/pytorch/pytorch/issues/154807
    seen: the CPU
    scope: {<<: *unscaled-result, mode: compiled}
    witness: |
      a, one = torch.ones(16, 16).to(torch.float8_e4m3fn), torch.tensor(1.0)
      multiply = torch.compile(lambda *args: torch._scaled_mm(*args, out_dtype=a.dtype))
      answer = multiply(a, a.t(), one, one, None, 2 * one).float()[0, 0]
    right: 32.0
    wrong: 16.0

  - name: compiled-flex-attention-misreads-a-shared-mask
    reason: >-
      If a block mask that the heads share is made in the same graph, compiled flex_attention gives
      zeros beyond the first entry of the batch.
    seen: CUDA, with 2.11
    notes: >-
      The Triton kernel steps through the batch by the stride of the mask's head axis, which is
      arbitrary where that axis has the length 1. So it takes the indices of blocks from beyond the
      mask's tensors, and may then read anywhere. On an H200, the witness leaves the device
      unusable.
    scope:
      check: flex.shared_masks
      op: nn.attention.flex_attention
      mode: compiled
      where: indices(got.shape)[0] > 0
    witness: |
      from torch.nn.attention.flex_attention import create_block_mask, flex_attention


      def attend(x, allowed):
          mask = create_block_mask(lambda b, h, q, k: allowed[b, q, k], 3, None, 300, 300, x.device)
          return flex_attention(x, x, x, block_mask=mask)


      allowed = torch.ones(3, 300, 300, dtype=torch.bool).tril()
      answer = torch.compile(attend)(torch.ones(3, 4, 300, 64), allowed)[2].mean()
    right: 1.0
    rtol: 1e-5
