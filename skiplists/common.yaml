# Confirmed defects that every backend inherits from stock PyTorch.
schema: 1
entries:
  - check: arithmetic.nearly_whole_quotients
    mode: compiled
    when: {backend: [inductor, ipex], torch: ">=2.8"}
    xfail: fail
    reason: Inductor floors the rounded quotient, so that 2 // 0.1 gives 20 and not 19.
    issue: https://github.com/pytorch/pytorch/issues/197895

  - check: max_norm.clipping
    mode: [compiled, dynamic]
    when: {torch: "<2.11"}
    xfail: fail
    reason: Dynamo cannot trace clip_grad_norm_, so part of it runs eagerly.
