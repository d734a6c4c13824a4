schema: 1
name: cpu-ipex
extends: cpu
description: The CPU with Intel Extension for PyTorch, and its compile backend
same_release_as_torch: intel-extension-for-pytorch
imports: intel_extension_for_pytorch
details: {ipex: intel_extension_for_pytorch.__version__}
compile: {backend: ipex}
