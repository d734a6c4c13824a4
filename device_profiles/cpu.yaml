schema: 1
name: cpu
description: PyTorch's own CPU kernels, and Inductor's C++ backend
device_type: cpu

# Where several declarations select a case, the last one counts.
conventions:
  renorm_epsilon: {value: add-1e-7, basis: measured}
  normalize_epsilon: {value: underflows, dtype: float16, basis: measured}
  square_range: {value: unscaled, basis: measured}
  centring: {value: scale-first, basis: measured}
  lerp_form:
    - value: [two-sided-fused, two-sided-unfused]
      note: Fusion is up to the vector unit and the compiler.
    - value: two-sided-fused
      mode: eager
      when: {cpu_capability: [AVX2, AVX512]}
      basis: measured
    - value: two-sided-unfused
      op: lerp
      mode: compiled
      when: {backend: [inductor, ipex], cpu_capability: [AVX2, AVX512]}
      basis: measured
    - value: [one-sided-fused, one-sided-unfused]
      op: _foreach_lerp
      check: [arithmetic.form_with_scalar, arithmetic.end_points]
      mode: [compiled, dynamic]
      when: {backend: [inductor, ipex], torch: "<2.14"}
      basis: measured
  welford_combine:
    value: guarded
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.13"}
    basis: measured
  float8_accumulator: {value: float32, basis: measured}
  dynamic_graphs:
    value: up-to-two
    basis: measured
    note: Inductor compiles a sum again once it is long enough to add up in blocks.
