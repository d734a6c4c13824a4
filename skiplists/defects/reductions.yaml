schema: 1
title: Reductions, products and optimizers
defects:
  - name: nanmean-overflows
    reason: nanmean keeps its sum and its count in float16, where they overflow.
    seen: the CPU and CUDA
    scope:
      op: nanmean
      dtype: float16
      where: >-
        near(got, dtype.round(right * (count := (~isnan(x)).sum(axis, keepdims=keepdim)))
        / dtype.round(count), 4)
    witness: |
      answer = torch.full((33,), 4096.0).half().nanmean()
    right: 4096.0
    wrong: inf

  - name: ipex-mean-rounds-its-sum
    reason: IPEX's mean rounds the sum to 16 bits before it divides, so that it can overflow.
    seen: the CPU with IPEX 2.8
    notes: "`batch_norm` of a strided 16-bit input inherits the extra rounding."
    scope:
      - op: mean
        dtype: [float16, bfloat16]
        mode: eager
        where: near(got, right) | (isinf(got) & (abs(right) * (x.size / got.size) > largest))
      - op: nn.functional.batch_norm
        dtype: [float16, bfloat16]
        mode: eager
        where: abs(got - right) <= 4 * dtype.eps * maximum(abs(right), 1)
    witness: |
      answer = torch.full((3, 8), 2.0**15, dtype=torch.float16).mean(1)[0]
    right: 32768.0
    wrong: inf

  - name: vector-norm-gradient-overflows
    reason: The gradient of a norm of high order raises the norm to a power in float16.
    seen: the CPU and CUDA
    scope:
      op: linalg.vector_norm
      dtype: float16
      calls: gradient
      if: 4 <= abs(kwargs.get("ord", y) or 2) < inf
      where: (got == 0) | ~isfinite(got)
    witness: |
      x = torch.tensor([8.5, 8.5, 8.5], dtype=torch.float16, requires_grad=True)
      answer = torch.autograd.grad(torch.linalg.vector_norm(x, 6), x)[0][0]
    right: 0.4003
    wrong: 0.0
    rtol: 1e-2

  - name: renorm-gradient-misses-the-largest
    reason: renorm's gradient looks for the largest magnitude, and computes it in another way than the norm.
    seen: the CPU
    notes: The gradient of a complex row is then NaN, for `p=inf`.
    spoils_reference: true
    scope:
      op: renorm
      dtype: complex*
      calls: gradient
      if: y == inf
      where: isnan(got)
    witness: |
      parts = torch.arange(1.0, 5001.0).view(50, 50, 2) % 97 / 7
      x = torch.view_as_complex(parts).requires_grad_()
      (gradient,) = torch.autograd.grad(x.renorm(torch.inf, 0, 0.5).real.sum(), x)
      answer = gradient.cpu().isnan().any()
    right: "False"
    wrong: "True"

  - name: sort-orders-nan-by-sign
    reason: The radix sort orders a NaN by its sign bit.
    issue: https://github.com/pytorch/pytorch/issues/190781
    seen: CUDA
    notes: "[pytorch#117617](https://github.com/pytorch/pytorch/issues/117617) reports it too."
    scope:
      op: [sort, argsort, topk]
      dtype: "*float*"
      if: (isnan(x) & signbit(x)).any()
      where: >-
        (isnan(x) & signbit(x)).any(kwargs.get("dim", -1), keepdims=True)
        & (isin(got, x) | isnan(got) if dtype.is_float else (got >= 0) & (got < max(x.shape)))
    witness: |
      x = torch.arange(100.0)
      x[50] = -torch.nan
      answer = x.sort().values[[0, 1, -1]]
    right: [0.0, 1.0, nan]
    wrong: [nan, 0.0, 99.0]

  - name: bfloat16-product-makes-nan
    reason: With AVX-512, oneDNN's bfloat16 product turns an infinity at the end of an odd row into NaN.
    issue: https://github.com/pytorch/pytorch/issues/171034
    seen: CPUs with AVX-512
    scope:
      op: [addbmm, addmm, baddbmm, bmm, matmul, mm, nn.functional.linear]
      dtype: bfloat16
      if: any([isinf(each.values).any() for each in operands])
      where: isnan(got) & isinf(right)
    witness: |
      a, b = torch.ones(16, 17, dtype=torch.bfloat16), torch.ones(17, 16, dtype=torch.bfloat16)
      a[-1, -1] = torch.inf
      answer = (a @ b)[-1, 0]
    right: inf
    wrong: nan

  - name: matrix-exp-is-wrong-in-16-bits
    reason: In float16 and bfloat16, matrix_exp gives infinities, NaN or huge numbers for nearly any matrix.
    seen: the CPU with torch 2.8 to 2.16, and CUDA with 2.11
    scope: {op: matrix_exp, dtype: [float16, bfloat16]}
    witness: |
      x = torch.tensor([[1.0, 2.0], [3.0, 4.0]]).bfloat16()
      answer = torch.matrix_exp(x).isfinite().any()
    right: "True"
    wrong: "False"

  - name: addbmm-refuses-transposed-row
    reason: In place on a transposed row, the product passes cuBLASLt a leading dimension that it refuses.
    seen: CUDA
    scope:
      op: addbmm
      dtype: "*float*"
      if: 1 in (kwargs["out"].shape if "out" in kwargs else x.shape)
      shows: exception
    witness: |
      target = torch.ones(7, 1).T
      answer = target.addbmm_(torch.ones(2, 1, 19), torch.ones(2, 19, 7), beta=3)[0, 0]
    right: 41.0
    raises: "RuntimeError: CUBLAS_STATUS_INVALID_VALUE"

  - name: fused-sgd-skips-vectors
    reason: Fused SGD moves only the 16-bit parameters that lie after the last full vector.
    issue: https://github.com/pytorch/pytorch/issues/191763
    seen: the CPU, before 2.14
    notes: The momentum of the others is garbled.
    scope:
      op: optim.SGD
      dtype: [float16, bfloat16]
      mode: eager
      if: kwargs["fused"]
      where: (got.size >= 16) & (unchanged | (output >= len(args[0])))
    witness: |
      p = torch.ones(67, dtype=torch.bfloat16, requires_grad=True)
      p.grad = torch.ones_like(p)
      torch.optim.SGD([p], lr=0.5, fused=True).step()
      answer = p[0], p[63], p[66]
    right: [0.5, 0.5, 0.5]
    wrong: [1.0, 1.0, 0.5]
