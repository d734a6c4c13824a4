schema: 1
name: vulkan
extends: cpu
description: torchvulkan, which needs only a software Vulkan driver
device_type: vulkan
imports: torchvulkan
compile: {backend: aot_eager}

unsupported_capabilities:
  pinned_memory: pin_memory gives an ordinary copy.

cpu_fallback: warns
fallbacks:
  - {to: cpu, dtype: bfloat16, basis: measured, reason: The backend has no bfloat16 kernels.}

conventions:
  lerp_form:
    - {value: two-sided-unfused, basis: measured}
    - {value: signed-unfused, check: arithmetic.form_with_scalar, basis: measured}
