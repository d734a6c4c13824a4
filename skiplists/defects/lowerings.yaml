schema: 1
title: Single operators, compiled
defects:
  - name: compiled-batch-norm-of-one-value
    reason: Tracing a batch norm in training divides by zero if a channel has only one value.
    seen: the CPU and CUDA
    notes: Eagerly the result is the bias, and only the running variance is NaN.
    scope:
      op: [native_batch_norm, _native_batch_norm_legit, _batch_norm_with_update]
      mode: &compiled [compiled, dynamic]
      if: x.size == x.shape[1]
      shows: exception
    witness: |
      def normalised(x, mean, var):
          return torch.native_batch_norm(x, None, None, mean, var, True, 0.1, 1e-5)[0]


      answer = torch.compile(normalised)(torch.ones(1, 1), torch.zeros(1), torch.ones(1))
    right: 0.0
    raises: "TorchRuntimeError|BackendCompilerFailed: ZeroDivisionError"

  - name: compiled-avg-pool-gradient-in-ceil-mode
    reason: Inductor's gradient of an average pool divides a window that overhangs by its full size.
    issue: https://github.com/pytorch/pytorch/issues/198119
    seen: the CPU and CUDA
    scope:
      - &overhangs
        op: nn.functional.avg_pool1d
        mode: *compiled
        calls: gradient
        if: >-
          kwargs.get("ceil_mode", args[4:5] == (True,))
          and kwargs.get("count_include_pad", args[5:6] != (False,))
        where: indices(x.shape)[-1] >= x.shape[-1] - max(kwargs.get("kernel_size", y))
      - <<: *overhangs
        op: nn.functional.avg_pool2d
        where: >-
          (indices(x.shape)[-2:].T >= subtract(x.shape[-2:], kwargs.get("kernel_size", y))).T.any(0)
      - check: "*programs.*training"
        stage: the backend's compiler
        detail: ^the gradient
        if: has(r"avg_pool\dd\(.*ceil_mode=True")
    witness: |
      x = torch.ones(1, 5, requires_grad=True)
      pooled = torch.compile(lambda x: F.avg_pool1d(x, 3, 3, ceil_mode=True))(x)
      answer = torch.autograd.grad(pooled.sum(), x)[0][0, -1]
    right: 0.5
    wrong: 0.33333334
    rtol: 1e-6

  - name: compiled-antialiased-bicubic-gradient
    reason: The gradient of an antialiased bicubic interpolation has no fake kernel for symbolic sizes.
    seen: the CPU and CUDA
    scope:
      op: nn.functional.interpolate
      mode: dynamic
      calls: gradient
      if: kwargs.get("antialias") and kwargs.get("mode") == "bicubic"
      shows: exception
    witness: |
      def resized(x):
          return F.interpolate(x, (5, 6), mode="bicubic", antialias=True)


      x = torch.ones(2, 3, 4, 7, requires_grad=True)
      answer = torch.compile(resized, dynamic=True)(x).shape[-1]
    right: 6
    raises: "BackendCompilerFailed: isIntList"

  - name: compiled-inverse-fft-loses-its-conjugate
    reason: Inductor conjugates the inverse FFT of a real tensor that is permuted in memory.
    seen: the CPU
    scope:
      op: [fft.ifft*, fft.ihfft*]
      mode: *compiled
      calls: strided-input
      where: abs(got - conj(right)) <= 1e-5 * abs(right).max()
    witness: |
      x = torch.zeros(2, 3, 4).permute(2, 1, 0)
      x[:, 1] = 4
      answer = torch.compile(lambda x: torch.fft.ifft(x, n=4, dim=1))(x)[0, 1, 0].imag
    right: 1.0
    wrong: -1.0

  - name: compiled-nextafter-in-float32
    reason: Inductor takes a 16-bit nextafter in float32, and rounds it back to where it started.
    seen: the CPU and CUDA
    scope: {op: nextafter, dtype: [float16, bfloat16], mode: *compiled, where: got == x}
    witness: |
      x = torch.ones(8, dtype=torch.float16)
      answer = torch.compile(torch.nextafter)(x, x + 1)[0]
    right: 1.0009765625
    wrong: 1.0

  - name: compiled-cumsum-of-constant-dtype
    reason: Inductor's rewrite of the cumsum of a constant ignores the dtype argument.
    seen: the CPU and CUDA
    scope:
      op: cumsum
      mode: *compiled
      if: function == "on_constants" and "dtype" in kwargs
      shows: form
      detail: has the dtype
    witness: |
      def counted(x):
          return torch.full((9,), 2, dtype=x.dtype, device=x.device).cumsum(0, dtype=torch.int8)


      answer = torch.compile(counted)(torch.ones(1, dtype=torch.int8)).dtype
    right: torch.int8
    wrong: torch.int64

  - name: compiled-ldexp-dtype
    reason: Inductor's ldexp keeps its first operand's dtype, where the eager one promotes.
    issue: https://github.com/pytorch/pytorch/issues/197091
    seen: the CPU and CUDA
    scope: &mixed
      op: ldexp
      mode: *compiled
      if: len({each.dtype for each in operands}) > 1
      shows: form
      detail: has the dtype
    witness: |
      answer = torch.compile(torch.ldexp)(torch.ones(8, dtype=torch.float16), torch.ones(8)).dtype
    right: torch.float32
    wrong: torch.float16

  - name: compiled-huber-loss-dtype
    reason: Compiled, huber_loss promotes mixed dtypes, and eagerly it keeps that of its input.
    seen: the CPU and CUDA
    scope: {<<: *mixed, op: nn.functional.huber_loss}
    witness: |
      operands = torch.ones(8, dtype=torch.float16), torch.ones(8)
      answer = torch.compile(F.huber_loss)(*operands).dtype == F.huber_loss(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-normal-dtype
    reason: Compiled, normal promotes mixed dtypes, and eagerly it keeps that of its mean.
    seen: the CPU and CUDA
    scope: {<<: *mixed, op: normal}
    witness: |
      operands = torch.ones(8, dtype=torch.float16), torch.ones(8)
      answer = torch.compile(torch.normal)(*operands).dtype == torch.normal(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-binary-cross-entropy-dtype
    reason: Compiled, binary_cross_entropy promotes to its weight's dtype, and eagerly it does not.
    seen: the CPU and CUDA
    scope: {<<: *mixed, op: nn.functional.binary_cross_entropy}
    witness: |
      x = torch.full((8,), 0.5, dtype=torch.float16)
      loss, operands = F.binary_cross_entropy, (x, x, torch.ones(8))
      answer = torch.compile(loss)(*operands).dtype == loss(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-soft-margin-loss-dtype
    reason: Compiled, soft_margin_loss promotes mixed dtypes, and eagerly it keeps that of its input.
    seen: the CPU and CUDA
    scope: {<<: *mixed, op: nn.functional.soft_margin_loss}
    witness: |
      loss, operands = F.soft_margin_loss, (torch.ones(8, dtype=torch.float16), torch.ones(8))
      answer = torch.compile(loss)(*operands).dtype == loss(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-conv-transpose-dtype
    reason: Compiled, conv_transpose1d promotes to its bias's dtype, and eagerly it does not.
    seen: the CPU
    scope: {<<: *mixed, op: nn.functional.conv_transpose*}
    witness: |
      def convolved(x, bias):
          return F.conv_transpose1d(x, x, bias, 3, 1, 2, 2, 4)


      operands = torch.ones(2, 2, 4, dtype=torch.float16), torch.ones(4)
      answer = torch.compile(convolved)(*operands).dtype == convolved(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-view-copy-of-strided
    reason: Tracing view_copy takes a view first, and so refuses strides that the eager call accepts.
    seen: the CPU and CUDA
    scope:
      - {op: view_copy, mode: *compiled, calls: strided-input, shows: exception}
      - check: meta.*
        op: view_copy
        calls: strided-input
        shows: form
        detail: "raises (ValueError: Cannot view a tensor|RuntimeError: view size is not compatible)"
    witness: |
      answer = torch.compile(lambda x: torch.view_copy(x, (6,)))(torch.ones(3, 2).T).sum()
    right: 6.0
    raises: "BackendCompilerFailed|TorchRuntimeError: Cannot view a tensor"

  - name: compiled-integer-matrix-vector-dtype
    reason: Inductor turns a product with a vector into a sum, which widens narrow integers to int64.
    seen: the CPU
    scope:
      op: [matmul, __rmatmul__, mv]
      dtype: [int8, uint8]
      mode: *compiled
      if: min([each.ndim for each in operands]) == 1
      shows: form
      detail: has the dtype int64
    witness: |
      vector, matrices = torch.ones(4, dtype=torch.int8), torch.ones(3, 4, 2, dtype=torch.int8)
      answer = torch.compile(torch.matmul)(vector, matrices.permute(2, 1, 0)).dtype
    right: torch.int8
    wrong: torch.int64

  - name: compiled-put-strides
    reason: Compiled, put gives a contiguous result, and eagerly it follows its input's strides.
    seen: the CPU and CUDA
    scope: {op: put, mode: *compiled, calls: strided-input, shows: strides}
    witness: |
      operands = torch.ones(3, 2).T, torch.tensor([0]), torch.ones(1)
      answer = torch.compile(torch.put)(*operands).stride() == torch.put(*operands).stride()
    right: "True"
    wrong: "False"

  - name: compiled-rrelu-of-sliced
    reason: In training, Inductor expects rrelu's random slopes to have the gaps of a sliced input.
    seen: the CPU and CUDA
    scope: {op: nn.functional.rrelu, mode: *compiled, calls: strided-input, shows: exception}
    witness: |
      answer = torch.compile(lambda x: F.rrelu(x, training=True))(torch.ones(40)[::2]).sum()
    right: 20.0
    raises: "AssertionError: expected size .* stride"

  - name: compiled-adaptive-pool-of-symbolic-size
    reason: Inductor cannot lower an adaptive average pool that keeps a symbolic size.
    seen: the CPU and CUDA
    scope: {op: nn.functional.adaptive_avg_pool2d, mode: dynamic, shows: exception}
    witness: |
      pooled = torch.compile(lambda x: F.adaptive_avg_pool2d(x, (None, 7)), dynamic=True)
      answer = pooled(torch.ones(3, 8, 9)).sum()
    right: 168.0
    raises: "InductorError: cannot determine truth value of Relational"

  - name: compiled-cumsum-of-constant-overlaps
    reason: Inductor gives the cumsum of a constant as an expanded tensor, whose elements overlap.
    seen: the CPU and CUDA
    scope: {op: cumsum, mode: *compiled, if: function == "on_constants", shows: strides}
    witness: |
      counted = torch.compile(lambda x: torch.full((2, 2), 2.0, device=x.device).cumsum(0))
      answer = counted(torch.ones(1)).is_contiguous()
    right: "True"
    wrong: "False"

  - name: compiled-maximum-of-bool-constants
    reason: Inductor cannot fold the maximum or the minimum of two bool constants.
    seen: the CPU and CUDA
    scope:
      op: [max, min, _foreach_maximum, _foreach_minimum, _foreach_clamp_max, _foreach_clamp_min]
      dtype: bool
      mode: *compiled
      if: function == "on_constants"
      shows: exception
    witness: |
      largest = torch.compile(lambda x: torch.full((5, 5), True, device=x.device).max(1).values)
      answer = largest(torch.ones(1)).sum()
    right: 5
    raises: "InductorError: The argument '(True|False)' is not comparable"

  - name: compiled-bool-sum-with-alpha-overruns
    reason: Inductor's C++ kernel for a sum of bools with an integer alpha stores 8 bytes for each.
    seen: the CPU
    notes: The write goes beyond the result and corrupts the heap, so this case is skipped.
    scope: {check: lowerings.forward, op: _foreach_add, dtype: bool, shows: crash}
    witness: |
      x = torch.ones(16, dtype=torch.bool)
      answer = torch.compile(lambda x: torch.add(x, x, alpha=3))(x).sum()
    right: 16

  - name: compiled-fft-gradient-at-a-second-size
    reason: Inductor expects the strides of a padded gradient at a later size that needs no padding.
    seen: the CPU and CUDA
    scope: {op: [fft.hfft, fft.irfft], mode: dynamic, calls: gradient, shows: exception}
    witness: |
      transform = torch.compile(lambda x: torch.fft.hfft(x, n=10, dim=1), dynamic=True)
      for shape in (5, 6, 7), (4, 5, 6):
          x = torch.ones(shape, requires_grad=True)
          answer = torch.autograd.grad(transform(x).sum(), x)[0][0, 0, 0]
    right: 10.0
    raises: "AssertionError: expected size .* stride"

  - name: compiled-foreach-sub-drops-alpha
    reason: Inductor's _foreach_sub of two lists ignores alpha.
    seen: the CPU and CUDA, with 2.11
    scope:
      op: _foreach_sub
      mode: *compiled
      if: kwargs.get("alpha", 1) != 1
      where: near(got, x - y, 4)
    witness: |
      subtract = torch.compile(lambda x, y: torch._foreach_sub([x], [y], alpha=3))
      answer = subtract(torch.zeros(1), torch.ones(1))
    right: -3.0
    wrong: -1.0

  - name: compiled-foreach-pow-of-integers
    reason: Inductor leaves a power of integers to ATen, and then cannot schedule it in a list.
    seen: CUDA, with 2.11
    scope:
      op: _foreach_pow
      mode: *compiled
      if: any([not each.dtype.is_inexact for each in operands])
      shows: exception
    witness: |
      bases = [torch.full((n, n), 2) for n in (3, 2, 1)]
      answer = torch.compile(lambda x, y: torch._foreach_pow(x, y))(bases, [x + 1 for x in bases])[2]
    right: 8
    raises: "InductorError: 'ExternKernelSchedulerNode' object has no attribute 'group'"

  - name: compiled-frexp-of-subnormal
    reason: Inductor's frexp takes a subnormal for zero.
    seen: CUDA
    scope: {op: frexp, mode: *compiled, where: (x != 0) & (abs(x) < 2.0**-126)}
    witness: |
      answer = torch.compile(torch.frexp)(torch.full((8,), 2.0**-130))[1][0]
    right: -129
    wrong: -2147483647

  - name: compiled-nextafter-skips-subnormals
    reason: Inductor's nextafter takes a subnormal for zero, and steps from zero to a normal number.
    seen: CUDA
    scope:
      op: nextafter
      dtype: float32
      mode: *compiled
      where: abs(x) <= 2.0**-126
    witness: |
      answer = torch.compile(torch.nextafter)(torch.zeros(8), torch.ones(8))[0]
    right: 1.401298464324817e-45
    wrong: 1.1754943508222875e-38

  - name: compiled-scatter-into-expanded-gradient
    reason: Inductor writes the zeros of a scatter's gradient into the expanded gradient of a sum.
    issue: https://github.com/pytorch/pytorch/issues/182012
    seen: the CPU and CUDA, with 2.11
    scope:
      - check: "*lowerings.summed_gradients"
        op: [diagonal_scatter, select_scatter, slice_scatter]
        calls: gradient
        where: (output == 0) & ((got == 0) | (right == 0))
      - check: "*programs.*training"
        stage: the backend's compiler
        detail: ^the gradient
        if: has(r"(?s)_scatter\(.*\.(sum|mean)\(")
    witness: |
      x = torch.ones(3, 3, requires_grad=True)
      total = torch.compile(lambda x, s: x.diagonal_scatter(s).sum())(x, torch.ones(3))
      answer = torch.autograd.grad(total, x)[0][0, 1]
    right: 1.0
    wrong: 0.0

  - name: compiled-index-fill-gradient-of-value
    reason: Inductor expects one unique index in the gradient of the value that index_fill writes.
    seen: the CPU and CUDA, with 2.11
    scope: {op: index_fill, mode: *compiled, calls: gradient, shows: exception}
    witness: |
      x, value = torch.ones(5, 5, requires_grad=True), torch.ones((), requires_grad=True)
      filled = torch.compile(torch.index_fill)(x, 1, torch.tensor([0, 1, 4, 1, 0]), value)
      answer = torch.autograd.grad(filled, [x, value], torch.ones(5, 5))[1]
    right: 15.0
    raises: "AssertionError: expected size"

  - name: index-fill-gradient-breaks-the-graph
    reason: With symbolic sizes, the gradient of the value that index_fill writes is not traced.
    seen: the CPU and CUDA, with 2.11
    scope: {op: index_fill, mode: dynamic, shows: fallback, detail: ^eager$}
    witness: |
      x, value = torch.ones(5, 5, requires_grad=True), torch.ones((), requires_grad=True)
      fill = torch.compile(torch.index_fill, dynamic=True, fullgraph=True)
      answer = fill(x, 1, torch.tensor([0, 2, 0]), value).sum()
    right: 25.0
    raises: "Unsupported: aten._unique"

  - name: compiled-copy-of-complex
    reason: Inductor writes a Triton kernel to change a complex tensor's strides, and has no such type.
    seen: CUDA, with 2.11
    scope: {op: [cfloat, cdouble, chalf, fft.*], mode: *compiled, shows: exception}
    witness: |
      x = torch.ones(2, 3, 3, 2).permute(0, 3, 1, 2)
      answer = torch.compile(lambda x: x.cfloat(memory_format=torch.channels_last))(x).real.sum()
    right: 36.0
    raises: "InductorError: KeyError: 'complex\\d+'"

  - name: compiled-search-for-a-constant
    reason: Inductor's Triton kernel for searchsorted does not compile if the values are one constant.
    seen: CUDA
    scope:
      op: [searchsorted, bucketize]
      mode: *compiled
      if: function == "on_constants"
      shows: exception
    witness: |
      def place(rows):
          return torch.searchsorted(rows, torch.full((100, 10), 2.5, device=rows.device))


      answer = torch.compile(place)(torch.arange(10.0).repeat(100, 1))[0, 0]
    right: 3
    raises: "InductorError: CompilationError"

  - name: compiled-pixel-shuffle-strides
    reason: Compiled, pixel_shuffle by 1 keeps channels last, and eagerly it does not.
    seen: CUDA
    scope:
      op: nn.functional.pixel_*shuffle
      mode: *compiled
      calls: strided-input
      shows: strides
    witness: |
      x = torch.ones(1, 2, 2, 9).permute(0, 3, 1, 2)
      shuffled = torch.compile(lambda x: F.pixel_shuffle(x, 1))(x)
      answer = shuffled.stride() == F.pixel_shuffle(x, 1).stride()
    right: "True"
    wrong: "False"

  - name: compiled-upsampling-strides
    reason: Compiled, upsampling gives a contiguous result where the eager one has channels last.
    seen: CUDA, and the CPU with 2.11
    scope:
      op: [nn.functional.upsample_*, nn.functional.interpolate]
      mode: *compiled
      calls: strided-input
      shows: strides
    witness: |
      def resized(x):
          return F.interpolate(x, size=(3, 3, 3))


      x = torch.ones(2, 4, 4, 4, 3).permute(0, 4, 1, 2, 3)
      answer = torch.compile(resized)(x).stride() == resized(x).stride()
    right: "True"
    wrong: "False"

  - name: compiled-index-reduce-of-strided
    reason: The mean of index_reduce does not compile for an input that is not contiguous.
    seen: the CPU and CUDA, with 2.11
    scope: {op: index_reduce, mode: *compiled, calls: strided-input, shows: exception}
    witness: |
      def averaged(x, index, source):
          return x.index_reduce(1, index, source, "mean", include_self=False)


      operands = torch.ones(3, 2).T, torch.tensor([0, 0]), torch.full((2, 2), 3.0)
      answer = torch.compile(averaged)(*operands)[0, 0]
    right: 3.0
    raises: "BackendCompilerFailed: AssertionError: n=copy_"

  - name: compiled-addmv-dtype
    reason: Compiled, addmv promotes to the dtype of what it adds, and eagerly it does not.
    seen: the CPU and CUDA, with 2.11
    scope: {<<: *mixed, op: addmv}
    witness: |
      operands = torch.ones(2), torch.ones(2, 3).half(), torch.ones(3).half()
      answer = torch.compile(torch.addmv)(*operands).dtype == torch.addmv(*operands).dtype
    right: "True"
    wrong: "False"

  - name: compiled-loss-with-logits-dtype
    reason: Compiled, the loss of logits promotes mixed dtypes, and eagerly it keeps its target's.
    seen: the CPU and CUDA, with 2.11
    scope: {<<: *mixed, op: nn.functional.binary_cross_entropy_with_logits}
    witness: |
      loss, half = F.binary_cross_entropy_with_logits, torch.ones(8, dtype=torch.float16)
      operands, options = (torch.ones(8), half, half), {"reduction": "sum", "pos_weight": half}
      answer = torch.compile(loss)(*operands, **options).dtype == loss(*operands, **options).dtype
    right: "True"
    wrong: "False"

  - name: attention-misreads-wider-mask
    reason: Attention in 16 bits accepts a float32 mask, and misreads it.
    seen: CUDA, with 2.11
    notes: Eager mode does so too.
    scope:
      op: nn.functional.scaled_dot_product_attention
      dtype: [float16, bfloat16]
      if: kwargs["attn_mask"].dtype.name == "float32"
    witness: |
      q = torch.arange(768.0).view(4, 4, 6, 8).half() % 5
      mask = torch.arange(18.0).view(3, 6) % 7
      attend = torch.compile(F.scaled_dot_product_attention)
      inputs = q[:, :, :3].contiguous(), q % 2, q + 1
      answer = attend(*inputs, mask).allclose(attend(*inputs, mask.half()), 0.01)
    right: "True"
    wrong: "False"

  - name: compiled-search-reads-beyond-sorter
    reason: Inductor's searchsorted reads beyond the end of a sorter, and uses that as an index.
    seen: CUDA, with 2.11
    notes: Whether that ends in an illegal memory access depends on what lies behind the sorter.
    scope:
      op: searchsorted
      mode: *compiled
      if: x.ndim > 1 and kwargs.get("sorter") is not None
      shows: exception
    witness: |
      rows = (torch.arange(1000.0) // 100 + torch.arange(1000) % 100 % 7).view(10, 10, 10)
      sorter = torch.full((4000,), 2**40)[:1000].view(10, 10, 10).transpose(1, 2)
      sorter.copy_(torch.arange(10))
      search = torch.compile(lambda *args: torch.searchsorted(*args[:2], sorter=args[2]))
      answer = search(rows.transpose(0, 2), torch.full((10, 10, 10), 6.5), sorter).max().item() <= 10
    right: "True"
    raises: "AcceleratorError|RuntimeError: illegal memory access"
