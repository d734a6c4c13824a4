# Read from source. This profile has not met real hardware.
schema: 1
name: rocm
description: AMD GPUs, which PyTorch presents as CUDA devices
device_type: cuda
hardware: {build: hip}
cpu_fallback: never

details:
  runtime: torch.version.hip
  driver: conformance.devices.adapter.amd_driver()
  architecture: properties.gcnArchName
  triton: triton.__version__

switches:
  torch.backends.cuda.matmul.allow_tf32: false
  torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction: false
  torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction: false
  torch.backends.cudnn.allow_tf32: false

unsupported:
  # By compiler.py in Triton's AMD backend, which emulates every format from 3.5.
  - dtype: [float8_e4m3fn, float8_e4m3fnuz, float8_e5m2fnuz]
    mode: [compiled, dynamic]
    when: {backend: inductor, versions: {triton: "<3.5"}}
    reason: This Triton has these formats only for some GPUs.

conventions:
  renorm_epsilon: {value: add-1e-7, basis: source}
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  square_range: {value: unscaled, basis: source}
  subnormals:
    value: flushed
    op: [exp2, rsqrt, sqrt]
    dtype: [float32, bfloat16]
    mode: [compiled, dynamic]
    when: {backend: inductor}
    basis: source
    note: Triton's AMD backend flushes in these three, whatever its options say.
  lerp_form:
    - {value: [two-sided-fused, two-sided-unfused], basis: source}
    - value: [one-sided-fused, one-sided-unfused]
      op: _foreach_lerp
      check: [arithmetic.form_with_scalar, arithmetic.end_points]
      mode: [compiled, dynamic]
      when: {backend: inductor, torch: "<2.14"}
      basis: source
