schema: 1
title: The compiler
defects:
  - name: clip-grad-norm-breaks-the-graph
    reason: Dynamo cannot trace clip_grad_norm_, so part of it runs eagerly.
    seen: the CPU, with 2.8 but not 2.11
    scope:
      op: nn.utils.clip_grad_norm_
      mode: &compiled [compiled, dynamic]
      shows: fallback
      detail: ^eager$
    witness: |
      p = torch.ones(4, requires_grad=True)
      p.grad = torch.ones(4)
      answer = torch.compile(lambda: torch.nn.utils.clip_grad_norm_([p], 1.0), fullgraph=True)()
    right: 2.0
    raises: "Unsupported: ."

  - name: compiled-floor-of-rounded-quotient
    reason: Inductor floors the rounded quotient, so that 2 // 0.1 gives 20 and not 19.
    issue: https://github.com/pytorch/pytorch/issues/197895
    seen: the CPU and CUDA
    scope:
      op: &floored [div, floor_divide]
      dtype: "*float*"
      mode: *compiled
      if: kwargs.get("rounding_mode", "floor") == "floor"
      where: near(got, floor(divide(x, y, dtype=dtype.accumulator.host)), 0)
    witness: |
      answer = torch.compile(lambda x, y: x // y)(torch.tensor([2.0, 4.0]), torch.tensor([0.1, 0.1]))
    right: [19.0, 39.0]
    wrong: [20.0, 40.0]

  - name: compiled-floor-of-approximate-quotient
    reason: Inductor floors an approximate quotient, so that 49 // -7 gives -8.
    seen: CUDA
    notes: A negative quotient that is subnormal is flushed first, and so gives 0 and not -1.
    scope:
      op: *floored
      dtype: [float16, bfloat16, float32]
      mode: *compiled
      where: >-
        (abs((quotient := divide(x, y, dtype=float64)) - rint(quotient))
        <= 2.0**-21 * abs(quotient) + 2.0**-126)
        & (abs(got - right) <= 1 + 2.0**-21 * abs(quotient) + dtype.ulp(right))
    witness: |
      a = torch.arange(1.0, 100.0)
      quotients = torch.compile(lambda x, y: torch.div(x, y, rounding_mode="floor"))(a * 7, -a)
      answer = quotients.min(), quotients.max()
    right: [-7.0, -7.0]
    wrong: [-8.0, -7.0]

  - name: compiled-remainder-of-rounded-quotient
    reason: Inductor's remainder goes through the rounded quotient.
    issue: https://github.com/pytorch/pytorch/issues/198057
    seen: the CPU and CUDA
    scope:
      op: remainder
      dtype: "*float*"
      mode: *compiled
      where: >-
        isfinite(y) & where(abs(x) / dtype.accumulator.limits[1] > abs(y), ~isfinite(got),
        minimum(abs(got - right), abs(abs(got - right) - abs(y)))
        <= 4 * dtype.accumulator.eps * abs(x) + dtype.ulp(right))
    witness: |
      x, y = torch.full((32,), 2.0**100), torch.full((32,), 3 * 2.0**-100)
      answer = torch.compile(torch.remainder)(x, y)[0].isfinite()
    right: "True"
    wrong: "False"

  - name: compiled-remainder-of-infinite-divisor
    reason: Inductor's remainder multiplies an infinite divisor by a quotient of 0.
    issue: https://github.com/pytorch/pytorch/issues/194345
    seen: the CPU
    scope: {op: remainder, dtype: "*float*", mode: *compiled, where: isinf(y) & isnan(got)}
    witness: |
      x, y = torch.full((32,), 3.0), torch.full((32,), torch.inf)
      answer = torch.compile(torch.remainder)(x, y)[0]
    right: 3.0
    wrong: nan

  - name: compiled-remainder-of-infinities
    reason: Inductor's remainder of an infinity by itself is that infinity, and not NaN.
    seen: CUDA
    scope: {op: remainder, dtype: "*float*", mode: *compiled, where: isinf(x) & (x == y) & (got == x)}
    witness: |
      x, y = torch.full((32,), torch.inf), torch.full((32,), torch.inf)
      answer = torch.compile(torch.remainder)(x, y)[0]
    right: nan
    wrong: inf

  - name: compiled-erf-cancels
    reason: Inductor's vectorised erf has only an absolute accuracy.
    issue: https://github.com/pytorch/pytorch/issues/198183
    seen: the CPU
    scope: &cancels
      op: erf
      dtype: "*float*"
      mode: *compiled
      where: abs(got - right) <= 5 * dtype.accumulator.eps + dtype.ulp(right)
    witness: |
      answer = torch.compile(torch.erf)(torch.full((32,), 1e-10))[0]
    right: 1.1283792e-10
    wrong: 0.0
    rtol: 1e-5

  - name: compiled-expm1-cancels
    reason: Inductor's vectorised expm1 subtracts 1 from exp(x), which cancels near 0.
    issue: https://github.com/pytorch/pytorch/issues/198183
    seen: the CPU
    scope: {<<: *cancels, op: expm1}
    witness: |
      answer = torch.compile(torch.expm1)(torch.full((32,), 1e-10))[0]
    right: 1e-10
    wrong: 0.0
    rtol: 1e-5

  - name: compiled-atanh-cancels
    reason: Inductor's vectorised atanh takes the logarithm of a ratio, which cancels near 0.
    issue: https://github.com/pytorch/pytorch/issues/183768
    seen: the CPU
    scope: {<<: *cancels, op: atanh}
    witness: |
      answer = torch.compile(torch.atanh)(torch.full((32,), 1e-10))[0]
    right: 1e-10
    wrong: 0.0
    rtol: 1e-5

  - name: compiled-acosh-overflows
    reason: Inductor's vectorised acosh squares its input, which overflows.
    issue: https://github.com/pytorch/pytorch/issues/189803
    seen: the CPU
    scope: {<<: *cancels, op: acosh, where: (x > 0.99 * sqrt(largest)) & ~isfinite(got)}
    witness: |
      answer = torch.compile(torch.acosh)(torch.full((32,), 1e30))[0]
    right: 69.7707
    wrong: inf
    rtol: 1e-5

  - name: compiled-neg-of-zero
    reason: Triton negates by subtracting from 0, which loses the sign of a zero.
    issue: https://github.com/pytorch/pytorch/issues/185696
    seen: CUDA
    scope: {op: neg, dtype: "*float*", mode: *compiled, where: (x == 0) & (got == 0)}
    witness: |
      answer = torch.compile(torch.neg)(torch.zeros(8))[0].signbit()
    right: "True"
    wrong: "False"

  - name: compiled-frexp-of-zero
    reason: Inductor's frexp loses the sign of a zero.
    issue: https://github.com/pytorch/pytorch/pull/195041
    seen: CUDA
    scope: {op: frexp, mode: *compiled, where: (x == 0) & (got == 0)}
    witness: |
      answer = torch.compile(torch.frexp)(torch.full((8,), -0.0))[0][0].signbit()
    right: "True"
    wrong: "False"

  - name: compiled-logsigmoid-strides
    reason: Compiled, logsigmoid follows its input's strides, and eagerly it does not.
    seen: the CPU
    scope: {op: nn.functional.logsigmoid, mode: *compiled, calls: strided-input, shows: strides}
    witness: |
      x = torch.ones(3, 4).T
      answer = torch.compile(F.logsigmoid)(x).stride() == F.logsigmoid(x).stride()
    right: "True"
    wrong: "False"

  - name: compiled-padded-product-strides
    reason: Inductor pads the rows of a matrix product, and returns a slice of the padded result.
    issue: https://github.com/pytorch/pytorch/pull/177546
    seen: CUDA with torch 2.11
    notes: >-
      Inductor pads only where its own benchmark finds that faster, so a case fails in some runs
      and not in others. The witness forces the padding.
    scope:
      op: [mm, addmm, bmm, matmul, nn.functional.linear]
      check: [products.*, programs.*]
      mode: *compiled
      shows: strides
      detail: '(\b[48]|[13579][26]|[02468][048]), 1\)$'  # dense rows, a multiple of 4 apart
    witness: |
      import torch._inductor.config

      with torch._inductor.config.patch(force_shape_pad=True):
          answer = torch.compile(torch.mm)(torch.ones(3, 19), torch.ones(19, 3)).stride()
    right: [3, 1]
    wrong: [4, 1]

  - name: compiled-any-of-uint8
    reason: Inductor's any gives bool for uint8, where the documentation promises uint8.
    issue: https://github.com/pytorch/pytorch/issues/198081
    seen: the CPU and CUDA
    scope: {op: any, dtype: uint8, mode: *compiled, shows: form, detail: has the dtype bool}
    witness: |
      answer = torch.compile(lambda x: x.any(1))(torch.ones(2, 67, dtype=torch.uint8)).dtype
    right: torch.uint8
    wrong: torch.bool

  - name: compiled-index-in-narrow-dtype
    reason: Inductor casts the index of an extreme to the values' dtype, in which it may not fit.
    seen: CUDA
    notes: For bool, it becomes 0 or 1.
    scope:
      op: [argmax, argmin, max, min]
      dtype: [int8, uint8, int16, bool]
      mode: *compiled
      where: got == right.astype(x.dtype)
    witness: |
      x = torch.ones(255, dtype=torch.int8)
      x[254] = 2
      answer = torch.compile(torch.argmax, dynamic=True)(x)
    right: 254
    wrong: -2

  - name: compiled-extremes-read-unused-lanes
    reason: Inductor's vectorised 8-bit maximum and minimum read unused lanes, which hold 0 or 1.
    issue: https://github.com/pytorch/pytorch/issues/191499
    seen: the CPU
    notes: The index of such a lane is whatever was in memory.
    scope:
      op: [amax, amin, aminmax, argmax, argmin, max, min]
      dtype: [int8, uint8]
      mode: *compiled
      where: >-
        isin(got, (0, 1)) if dtype.itemsize == 1
        else (x.min(axis, keepdims=keepdim) >= 0) | (x.max(axis, keepdims=keepdim) <= 1)
    witness: |
      least = torch.compile(torch.amin)(torch.arange(70, 3, -1, dtype=torch.int8)).item()
      answer = "0 or 1" if least in (0, 1) else least
    right: 4
    wrong: 0 or 1

  - name: compiled-min-of-bools
    reason: Inductor gives the wrong index for the minimum of a row of bools.
    issue: https://github.com/pytorch/pytorch/issues/184893
    seen: the CPU, before 2.14
    scope:
      op: min
      dtype: bool
      mode: *compiled
      where: (output == 1) & (got >= 0) & (got < max(x.shape))
    witness: |
      answer = torch.compile(lambda x: x.min(1).indices)(torch.arange(67).ne(40).repeat(2, 1))
    right: [40, 40]
    wrong: [0, 0]

  - name: compiled-index-after-reduction
    reason: After a reduction of a channels-last tensor, Inductor counts an index in the order of memory.
    issue: https://github.com/pytorch/pytorch/issues/193751
    seen: the CPU and CUDA
    scope:
      check: programs.neighbours
      op: [argmax, argmin]
      if: args[0].layout.name == "channels-last"
      where: abs(got) <= 3 * x.size
    witness: |
      x = torch.zeros(2, 3, 5, 8).to(memory_format=torch.channels_last)
      x[0, 2, 1] = 1
      answer = torch.compile(lambda x: x.sum(-1).argmax())(x)
    right: 11
    wrong: 5

  - name: compiled-index-in-memory-order
    reason: Inductor counts the index of an extreme in the order of memory.
    seen: the CPU, before 2.13
    scope:
      op: [argmax, argmin]
      mode: *compiled
      calls: strided-input
      if: axis is None
      where: (got >= 0) & (got < x.size)
    witness: |
      x = torch.zeros(67, 15)
      x[1, 0] = 1
      answer = torch.compile(torch.argmax)(x.T)
    right: 1
    wrong: 15

  - name: compiled-argmax-beyond-31-bits
    reason: Inductor's argmax gives the largest int64 for a position just beyond 2**31.
    seen: CUDA
    scope: {op: argmax, mode: *compiled, calls: huge, where: got == 2**63 - 1}
    witness: |
      x = torch.zeros(2**31 + 7046, dtype=torch.float16)
      x[-2] = 1
      answer = torch.compile(lambda x: x.argmax())(x)
    right: 2147490692
    wrong: 9223372036854775807

  - name: compiled-int32-extremes-of-columns
    reason: Inductor's C++ for the int32 extremes of columns does not compile.
    seen: the CPU, with 2.8 but not 2.11
    scope:
      op: [max, min, amax, amin]
      dtype: int32
      mode: *compiled
      if: x.ndim > 1 and axis == 0
      shows: exception
    witness: |
      answer = torch.compile(lambda x: x.amax(0))(torch.ones(67, 19, dtype=torch.int32)).sum()
    right: 19
    raises: "InductorError: CppCompileError"

  - name: compiled-8-bit-division-crashes
    reason: Inductor's 8-bit floor division divides by the zeros in unused lanes.
    seen: the CPU, with 2.8 but not 2.11
    scope:
      check: arithmetic.rounding_modes
      op: div
      dtype: [int8, uint8]
      mode: compiled
      shows: crash
    witness: |
      x = torch.ones(67, dtype=torch.int8)
      answer = torch.compile(lambda x, y: x // y)(x, x.clone()).sum()
    right: 67

  - name: compiled-cummax-of-8-bits
    reason: Inductor's kernel for a running extreme does not compile for 8-bit values once it loops.
    seen: CUDA
    notes: >-
      [pytorch#175430](https://github.com/pytorch/pytorch/pull/175430), which torch 2.13 has, mends
      what is very likely its cause.
    scope: {op: [cummax, cummin], dtype: [int8, bool], mode: *compiled, shows: exception}
    witness: |
      x = torch.ones(67, 19, dtype=torch.int8)
      answer = torch.compile(lambda x: x.cummax(0), dynamic=False)(x).values.sum()
    right: 1273
    raises: "InductorError: CompilationError"

  - name: compiled-cumsum-of-huge-length
    reason: To find the shape of a cumsum, Dynamo makes a square of its length, whose size overflows.
    seen: the CPU and CUDA
    scope: {op: cumsum, mode: *compiled, calls: huge, shows: exception}
    witness: |
      x = torch.ones(1, dtype=torch.float16).expand(2**31 + 9)
      answer = torch.compile(lambda x: x.cumsum(0).shape[0])(x)
    right: 2147483657
    raises: "TorchRuntimeError: overflow"

  - name: compiled-addmm-reads-ignored-bias
    reason: Inductor's decomposition of a small addmm multiplies the bias by a beta of 0.0.
    issue: https://github.com/pytorch/pytorch/issues/196596
    seen: the CPU
    scope:
      op: addmm
      mode: *compiled
      if: kwargs.get("beta") == 0
      where: ~isfinite(x) & isnan(got)
    witness: |
      bias, a, b = torch.full((1, 3), torch.nan), torch.ones(1, 2), torch.ones(2, 3)
      answer = torch.compile(lambda *operands: torch.addmm(*operands, beta=0.0))(bias, a, b)[0, 0]
    right: 2.0
    wrong: nan

  - name: compiled-index-fill-of-strided
    reason: index_fill does not compile for an input that is not contiguous.
    issue: https://github.com/pytorch/pytorch/issues/178952
    seen: the CPU and CUDA, before 2.13
    scope:
      - {op: index_fill, mode: *compiled, calls: strided-input, shows: exception}
      - {check: "*lowerings.summed_gradients", op: index_fill, shows: exception}
      - check: ["*programs.inference", "*programs.training", "*programs.autocast*"]
        stage: the backend's compiler
        shows: exception
        if: has(r"\.index_fill\(")
    witness: |
      fill = torch.compile(lambda x, index: x.index_fill(1, index, 2))
      answer = fill(torch.ones(3, 8)[:, ::2], torch.tensor([0]))[0, 0]
    right: 2.0
    raises: "BackendCompilerFailed: AssertionError: n=copy_"

  - name: compiled-narrow-atomic-add
    reason: Inductor emits an atomic addition of 8 or 16 bits, which Triton does not have.
    seen: CUDA
    scope:
      - op: [index_add, index_put, index_reduce, put, scatter, scatter_*, _unsafe_masked_index_put*]
        dtype: [int8, uint8, int16]
        mode: *compiled
        shows: exception
      - check: ["*programs.inference", "*programs.training", "*programs.autocast*"]
        stage: the backend's compiler
        shows: exception
    witness: |
      x, index = torch.ones(3, 67, dtype=torch.int16), torch.zeros(67, dtype=torch.int64)
      answer = torch.compile(torch.index_add)(x, 1, index, x + 0)[0, 0]
    right: 68
    raises: "InductorError: atomic_add does not support"

  - name: compiled-shifted-copy
    reason: Inductor drops the clone between a tensor and a shifted copy into it.
    issue: https://github.com/pytorch/pytorch/issues/197829
    seen: the CPU and CUDA
    notes: Which elements come out wrong depends on the order of the threads, so the witness only counts.
    scope:
      check: programs.aliased_writes
      op: clone
      if: '"].clone())" in program'
      where: isin(got, x)
    witness: |
      def shift(x):
          x[1:].copy_(x[:-1].clone())


      rows = torch.arange(2048.0).unsqueeze(1)
      x = rows.repeat(1, 2048)
      torch.compile(shift)(x)
      answer = (x[1:] < rows[:-1]).any(), (x[1:] > rows[:-1]).any()
    right: ["False", "False"]
    wrong: ["True", "False"]

  - name: compiled-transposed-copy-races
    reason: Inductor writes a tensor in the kernel that reads its transpose.
    issue: https://github.com/pytorch/pytorch/issues/198280
    seen: CUDA
    notes: The report says that 2.9 is right.
    scope:
      check: programs.aliased_writes
      op: transpose
      where: got == x + 2
    witness: |
      x = torch.randn(2048, 2048)
      right = x.T + 1
      torch.compile(lambda x: x.copy_(x.transpose(0, 1) + 1))(x)
      answer = x.equal(right)
    right: "True"

  - name: compiled-stale-scalar
    reason: A float that is both a tensor's factor and an option keeps its first value as the option.
    issue: https://github.com/pytorch/pytorch/issues/197889
    seen: the CPU and CUDA
    notes: "`alpha`, the limits of `clamp` and the value of `full_like` go stale in this way."
    scope:
      - &stale
        check: programs.changing_scalars
        op: add
        if: y != 1.5
        where: got == x * y + 2.5 * x
      - {<<: *stale, op: full_like, where: got == x * y + 2.5}
      - {<<: *stale, op: clamp, where: "got == clip(x * y, -1.5, 2.5)"}
      - {<<: *stale, op: addmm, where: "got == 1.5 * y * x[:, :3] + 2.5 * y * x @ x.T"}
    witness: |
      scaled = torch.compile(lambda x, s: torch.add(x * s, x, alpha=s + 1.0), dynamic=True)
      answer = [scaled(torch.ones(4), s)[0] for s in (1.5, 2.5, 7.5, 20.5)]
    right: [4.0, 6.0, 16.0, 42.0]
    wrong: [4.0, 5.0, 10.0, 23.0]

  - name: compiled-stale-eps
    reason: A float that is both a tensor's factor and layer_norm's eps keeps its first value as eps.
    issue: https://github.com/pytorch/pytorch/issues/197889
    seen: the CPU and CUDA
    notes: torch 2.16 has mended `compiled-stale-scalar`, and still has this.
    scope:
      <<: *stale
      op: nn.functional.layer_norm
      where: >-
        isclose(got * sqrt(y * y * x.var(1, keepdims=True) + 2.5),
                y * (x - x.mean(1, keepdims=True)), 1e-4, 1e-4)
    witness: |
      normalised = torch.compile(lambda x, s: F.layer_norm(x * s, (2,), eps=s + 1.0), dynamic=True)
      x = torch.tensor([[-1.0, 1.0], [-1.0, 1.0]])
      answer = [normalised(x, s)[0, 1] for s in (1.5, 2.5, 7.5, 20.5)]
    right: [0.68824720, 0.80064077, 0.93205465, 0.97536144]
    wrong: [0.68824720, 0.84515425, 0.97849211, 0.99703879]
    rtol: 1e-5

  - name: compiled-arange-loses-its-cast
    reason: Inductor drops a cast to a narrower integer type from values that come from arange.
    seen: the CPU and CUDA
    scope:
      check: programs.constants
      op: to
      where: (got - right) % 256 == 0
    witness: |
      def narrowed(x):
          return (torch.arange(67, device=x.device) * 9).to(torch.int8) + x


      answer = torch.compile(narrowed)(torch.zeros(67))[-1]
    right: 82.0
    wrong: 594.0

  - name: compiled-fmod-of-arange
    reason: Inductor computes fmod of what comes from an arange as Python's remainder.
    seen: the CPU and CUDA
    scope:
      check: programs.constants
      op: fmod
      where: (arange(got.size) < 40) & (got == right + 8)
    witness: |
      def shifted(x):
          return torch.fmod(torch.arange(67, device=x.device) - 40, 8) + x


      answer = torch.compile(shifted)(torch.zeros(67, dtype=torch.int64))[1]
    right: -7
    wrong: 1

  - name: compiled-remainder-of-arange
    reason: Triton takes the remainders of a run of negative integers to be a run too.
    issue: https://github.com/triton-lang/triton/issues/7749
    seen: CUDA
    notes: It shows at symbolic lengths that are a multiple of 16.
    scope:
      check: programs.constants
      op: remainder
      where: (arange(got.size) < 40) & (got == right - 8)
    witness: |
      def wrapped(x):
          return (torch.arange(len(x), device=x.device) - 40) % 8 + x


      answer = torch.compile(wrapped, dynamic=True)(torch.zeros(64, dtype=torch.int64))[1]
    right: 1
    wrong: -7

  - name: compiled-arange-in-32-bits
    reason: Inductor computes what comes from an arange in its 32-bit index type.
    seen: CUDA
    scope:
      check: programs.large_integers
      op: arange
      shows: exception
    witness: |
      def spread(x):
          return torch.arange(len(x), device=x.device) * (2**31 + 5)


      answer = torch.compile(spread, dynamic=True)(torch.ones(8))[1]
    right: 2147483653
    raises: "InductorError: out of range for type int32"

  - name: compiled-read-overtakes-scatter
    reason: Inductor reads the buffer of a scatter before the scatter has run, and so loses a gradient.
    issue: https://github.com/pytorch/pytorch/issues/185509
    seen: the CPU
    notes: When it reorders a kernel's loops to fuse it, it forgets that the buffer is written in place.
    scope:
      check: networks.training
      op: unet
      dtype: bfloat16
      mode: compiled
      detail: the gradient of coarse.2.bias in step 1
    witness: |
      def merge(coarse, fine, first, second):
          enlarged = F.interpolate(F.conv2d(coarse, first, padding=1), scale_factor=2)
          return enlarged.float() + F.conv2d(fine, second, padding=1)


      coarse, fine = torch.ones(2, 16, 3, 5), torch.ones(2, 16, 6, 10)
      weights = [torch.ones(16, 16, 3, 3, requires_grad=True) for _ in range(2)]
      with torch.autocast(fine.device.type, torch.bfloat16):
          merged = torch.compile(merge)(coarse, fine, *weights)
      answer = torch.autograd.grad(merged, weights, torch.ones_like(merged))[0].max()
    right: 120.0
    wrong: 0.0
