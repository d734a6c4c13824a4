schema: 1
title: Elementwise operators
defects:
  - name: softsign-wraps
    reason: softsign adds 1 to the magnitude in the integer type, which wraps round at its limits.
    seen: the CPU and CUDA
    spoils_reference: true
    scope:
      op: nn.functional.softsign
      dtype: [int*, uint8]
      where: (abs(x) + x.dtype.type(1) <= 0) & near(got, x / (abs(x) + x.dtype.type(1)))
    witness: |
      answer = F.softsign(torch.tensor([127], dtype=torch.int8))
    right: 0.9921875
    wrong: -0.9921875
    rtol: 1e-6

  - name: hardswish-overflows
    reason: hardswish multiplies by 6 before it divides, and so overflows.
    seen: the CPU and CUDA
    spoils_reference: true
    scope:
      op: nn.functional.hardswish
      dtype: [bfloat16, float32, float64]
      where: isfinite(x) & (x > largest / 6.001) & isposinf(got)
    witness: |
      answer = F.hardswish(torch.tensor([1e38]))
    right: 1e38
    wrong: inf
    rtol: 1e-6

  - name: hardsigmoid-float32-sixth
    reason: hardsigmoid and hardswish multiply by a 1/6 that is rounded to float32.
    seen: CUDA
    scope:
      op: [nn.functional.hardsigmoid, nn.functional.hardswish]
      dtype: float64
      where: abs(got - right) <= 3.1e-8 * abs(right) + 1e-15
    witness: |
      answer = F.hardsigmoid(torch.tensor([0.0], dtype=torch.float64))
    right: 0.5
    wrong: 0.5000000149011612
    rtol: 1e-14

  - name: bessel-overflows
    reason: The modified Bessel functions multiply by exp(x), which overflows before their result does.
    issue: https://github.com/pytorch/pytorch/issues/192293
    seen: the CPU and CUDA
    scope:
      op: [i0, special.i1, special.modified_bessel_i0, special.modified_bessel_i1]
      where: (abs(x * 1.0) > 88.7) & isinf(got) & (sign(got) == sign(right))
    witness: |
      answer = torch.special.i0(torch.tensor([90.0]))
    right: 5.1392e37
    wrong: inf
    rtol: 1e-4

  - name: sinh-overflows
    reason: Sleef's sinh and cosh overflow before their results do.
    issue: https://github.com/pytorch/pytorch/issues/48641
    seen: the CPU
    spoils_reference: true
    notes: torch 2.16 has mended it in float32, and not in bfloat16 or float64.
    scope: &sinh
      op: [sinh, cosh]
      dtype: [float32, int*, uint8]
      where: (abs(abs(x * 1.0) - log(largest)) < 1) & isinf(got) & (sign(got) == sign(right))
    witness: |
      x = torch.full((32,), 89.0)
      answer = x.sinh()[0], x.cosh()[0]
    right: [2.2448e38, 2.2448e38]
    wrong: [inf, inf]
    rtol: 1e-4

  - name: sinh-overflows-in-bfloat16
    reason: sinh and cosh overflow before their results do, in bfloat16.
    issue: https://github.com/pytorch/pytorch/issues/48641
    seen: the CPU
    spoils_reference: true
    scope: {<<: *sinh, dtype: bfloat16}
    witness: |
      x = torch.full((64,), 89.0, dtype=torch.bfloat16)
      answer = x.sinh()[0], x.cosh()[0]
    right: [2.2464e38, 2.2464e38]
    wrong: [inf, inf]
    rtol: 1e-4

  - name: sinh-overflows-in-float64
    reason: sinh and cosh overflow before their results do, in float64.
    issue: https://github.com/pytorch/pytorch/issues/48641
    seen: the CPU
    spoils_reference: true
    scope: {<<: *sinh, dtype: float64}
    witness: |
      x = torch.full((32,), 710.0, dtype=torch.float64)
      answer = x.sinh()[0], x.cosh()[0]
    right: [1.1170e308, 1.1170e308]
    wrong: [inf, inf]
    rtol: 1e-4

  - name: lgamma-overflows
    reason: Sleef's lgamma overflows before its result does.
    seen: the CPU
    scope:
      op: lgamma
      dtype: [bfloat16, float32]
      where: (right > 0.98 * largest) & isposinf(got)
    witness: |
      answer = torch.full((32,), 4.05e36).lgamma()[0]
    right: 3.3733e38
    wrong: inf
    rtol: 1e-4

  - name: erf-absolute-accuracy
    reason: The vectorised erf has only an absolute accuracy, and so is 0 near 0.
    issue: https://github.com/pytorch/pytorch/issues/198183
    seen: the CPU
    scope:
      op: [erf, _foreach_erf]
      dtype: [float16, bfloat16]
      where: abs(got - right) <= 5e-7 + dtype.ulp(right)
    witness: |
      answer = torch.full((32,), 1e-10, dtype=torch.bfloat16).erf()[0]
    right: 1.128e-10
    wrong: 0.0
    rtol: 1e-2

  - name: fmod-quotient-overflows
    reason: Sleef's fmod is NaN where the quotient overflows.
    issue: https://github.com/pytorch/pytorch/issues/193753
    seen: the CPU
    spoils_reference: true
    scope:
      op: [fmod, remainder]
      dtype: [bfloat16, float32, float64]
      where: isfinite(x) & (y != 0) & (abs(x) / largest > 0.99 * abs(y)) & isnan(got)
    witness: |
      x, y = torch.full((32,), 2.0**100), torch.full((32,), 3 * 2.0**-100)
      answer = torch.fmod(x, y)[0]
    right: 7.888609052210118e-31
    wrong: nan

  - name: floor-divide-in-16-bits
    reason: Floor division takes its steps in the 16-bit type, and so misses the floor.
    issue: https://github.com/pytorch/pytorch/issues/193754
    seen: the CPU
    scope:
      op: floor_divide
      dtype: [float16, bfloat16]
      mode: eager
      where: (abs(right) * dtype.eps >= 0.25) & (abs(got - right) <= maximum(1, 2 * dtype.ulp(right)))
    witness: |
      a, b = (torch.full((67,), x, dtype=torch.bfloat16) for x in (560, 3))
      answer = (a // b)[0]
    right: 186.0
    wrong: 187.0

  - name: gelu-overflows
    reason: With AVX-512, oneDNN's gelu overflows at the top of the range, and is NaN at infinity.
    issue: https://github.com/pytorch/pytorch/pull/192318
    seen: CPUs with AVX-512
    notes: "`ONEDNN_MAX_CPU_ISA=AVX2` avoids it. The report is about the infinity."
    scope:
      op: nn.functional.gelu
      dtype: [float16, bfloat16, float32]
      where: where(isposinf(x), isnan(got), (x > largest / 2.001) & isposinf(got))
    witness: |
      answer = F.gelu(torch.tensor([3e38, torch.inf]))
    right: [3e38, inf]
    wrong: [inf, nan]
    rtol: 1e-6

  - name: polygamma-underflows
    reason: polygamma's series underflows before its result does.
    seen: the CPU in bfloat16, and CUDA in float32 too
    scope:
      op: polygamma
      dtype: [bfloat16, float32]
      where: (abs(right) < 1e-25) & (abs(got - right) <= abs(right))
    witness: |
      answer = torch.polygamma(2, torch.tensor([1.6e15], dtype=torch.bfloat16))
    right: -3.9e-31
    wrong: 0.0
    rtol: 2e-2

  - name: sinc-overflows
    reason: sinc is NaN where the product with pi overflows.
    seen: the CPU and CUDA
    spoils_reference: true
    scope:
      op: sinc
      dtype: "*float*"
      where: isfinite(x) & (abs(x) > largest / 3.1416) & isnan(got)
    witness: |
      answer = torch.sinc(torch.tensor([2e38])).isnan()
    right: "False"
    wrong: "True"

  - name: airy-overflows
    reason: airy_ai is NaN far below 0, where its phase overflows.
    seen: the CPU and CUDA
    scope:
      op: special.airy_ai
      dtype: float32
      where: (x < -1e25) & isnan(got)
    witness: |
      answer = torch.special.airy_ai(torch.tensor([-1e26])).isnan()
    right: "False"
    wrong: "True"

  - name: complex-atan-cancels
    reason: Complex atan and atanh take the logarithm of a number that has rounded to 1.
    seen: CUDA
    scope:
      op: [atan, atanh]
      dtype: complex*
      where: (abs(x) < 0.5) & (abs(got - right) <= 4 * dtype.real.eps)
    witness: |
      z = torch.tensor([1e-8 + 1e-8j])
      answer = z.atan(), z.atanh()
    right: [1e-8+1e-8j, 1e-8+1e-8j]
    wrong: [1e-8+0j, 1e-8j]
    rtol: 1e-5

  - name: complex-modulus-overflows
    reason: Complex sqrt and log go through the modulus, which overflows where their results do not.
    seen: CUDA
    notes: >-
      NVIDIA's own library has mended the same: [cccl#5371](https://github.com/NVIDIA/cccl/pull/5371),
      [cccl#5185](https://github.com/NVIDIA/cccl/pull/5185).
    scope:
      op: [sqrt, log]
      dtype: complex*
      where: (abs(x / 2) > 0.499 * largest) & ~isfinite(got)
    witness: |
      z = torch.tensor([3e38 + 3e38j])
      answer = z.sqrt().isfinite(), z.log().isfinite()
    right: ["True", "True"]
    wrong: ["False", "False"]
