schema: 1
name: cuda
description: NVIDIA GPUs, and Inductor's Triton backend
device_type: cuda
hardware: {build: cuda}
cpu_fallback: never

details:
  runtime: torch.version.cuda
  driver: conformance.devices.adapter.nvidia_driver()
  compute_capability: conformance.devices.adapter.nvidia_compute_capability()
  cudnn: torch.backends.cudnn.version()
  triton: triton.__version__

switches:
  torch.backends.cuda.matmul.allow_tf32: false
  torch.backends.cuda.matmul.allow_fp16_accumulation: false
  torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction: false
  torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction: false
  torch.backends.cudnn.allow_tf32: false

unsupported:
  - {dtype: bfloat16, when: {lacks: bfloat16}, reason: This GPU has no bfloat16 arithmetic.}
  - dtype: [float8_e4m3fnuz, float8_e5m2fnuz]
    mode: [compiled, dynamic]
    when: {backend: inductor}
    reason: Triton has these formats only for AMD's GPUs.
  - dtype: float8_e4m3fn
    mode: [compiled, dynamic]
    when: {backend: inductor, versions: {compute_capability: "<8.9"}}
    reason: Triton has this format only from compute capability 8.9.

# Where several declarations select a case, the last one counts.
conventions:
  renorm_epsilon: {value: add-1e-7, basis: measured}
  normalize_epsilon: {value: underflows, dtype: float16, basis: measured}
  square_range: {value: unscaled, basis: measured}
  subnormals:
    - value: flushed
      check: [unary.every_value, binary.every_size, sweeps.every_float32]
      mode: [compiled, dynamic]
      when: {backend: inductor}
      basis: measured
      note: Triton calls the versions of CUDA's functions that flush to zero.
    - value: flushed
      op: [index_add, scatter_add]
      dtype: float32
      basis: measured
      note: PTX defines the atomic addition of float32 to flush.
  lerp_form:
    - {value: two-sided-fused, basis: measured}
    - value: one-sided-fused
      op: _foreach_lerp
      check: [arithmetic.form_with_scalar, arithmetic.end_points]
      mode: [compiled, dynamic]
      when: {backend: inductor, torch: "<2.14"}
      basis: measured
  welford_combine:
    value: guarded
    mode: compiled
    when: {backend: inductor, torch: ">=2.11"}
    basis: measured
  eager_parity:
    value: bitwise
    op: lerp
    when: {backend: inductor, torch: ">=2.11"}
    basis: measured
  float8_accumulator:
    value: 14-bits-in-blocks
    when: {versions: {compute_capability: "9.0"}}
    basis: measured
  dynamic_graphs: {value: one, when: {torch: "2.11"}, basis: measured}
