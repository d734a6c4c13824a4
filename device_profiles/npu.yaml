# Read from source. This profile has not met real hardware.
schema: 1
name: npu
description: Huawei Ascend chips before A5, through torch-npu
device_type: npu
hardware: {except_chip: Ascend950*}
same_release_as_torch: torch-npu
imports: torch_npu

details:
  torch_npu: torch_npu.__version__
  runtime: torch_npu.npu.utils.get_cann_version(CANN)
  driver: torch_npu.npu.utils.get_cann_version(DRIVER)

switches:
  torch.npu.matmul.allow_hf32: false
  torch.npu.conv.allow_hf32: false

cpu_fallback: warns
environment:
  # Either of these would mute the warning of a fallback.
  TORCH_NPU_WARNING_DISABLE: "0"
  RANK: "0"

unsupported:
  - {dtype: [float64, complex128], reason: Ascend chips have no float64 arithmetic.}
  - {dtype: bfloat16, when: {lacks: bfloat16}, reason: This chip has no bfloat16 arithmetic.}

# Any operator without a kernel goes to the CPU too, but there is no fixed list of those.
fallbacks:
  - {to: cpu, op: logit, basis: source, reason: Its kernel hands its work to the CPU.}
  - to: cpu
    op: [unfold, unfold_copy]
    check: opinfo.gradients
    basis: source
    reason: The kernel of unfold_backward hands its work to the CPU.

conventions:
  renorm_epsilon:
    value: add-1e-7
    basis: assumed
    note: The formula is CANN's, whose documentation and tests disagree. The probe settles it.
  normalize_epsilon: {value: underflows, dtype: float16, basis: source}
  # Nothing is known of these two, so they are as on the CPU. An exact device passes either way.
  square_range: {value: unscaled, basis: assumed}
  centring: {value: scale-first, basis: assumed}
  lerp_form:
    - value: [one-sided-fused, one-sided-unfused]
      mode: eager
      basis: assumed
      note: As CANN's documentation has it.
    - value: [two-sided-fused, two-sided-unfused]
      op: lerp
      mode: [compiled, dynamic]
      when: {backend: inductor}
      basis: source
