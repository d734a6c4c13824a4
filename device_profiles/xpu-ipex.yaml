# Read from source. This profile has not met real hardware.
schema: 1
name: xpu-ipex
extends: xpu
description: Intel GPUs with Intel Extension for PyTorch
same_release_as_torch: intel-extension-for-pytorch
imports: intel_extension_for_pytorch
details: {ipex: intel_extension_for_pytorch.__version__}
