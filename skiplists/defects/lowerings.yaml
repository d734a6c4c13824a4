schema: 1
title: Single operators, compiled
defects:
  - name: compiled-batch-norm-of-one-value
    reason: Tracing a batch norm in training divides by zero if a channel has only one value.
    seen: the CPU
    notes: Eagerly the result is the bias, and only the running variance is NaN.
    scope:
      op: [native_batch_norm, _native_batch_norm_legit, _batch_norm_with_update]
      mode: &compiled [compiled, dynamic]
      if: x.size == x.shape[1]
      shows: exception
    witness: |
      def normalised(x, mean, var):
          return torch.native_batch_norm(x, None, None, mean, var, True, 0.1, 1e-5)[0]


      answer = torch.compile(normalised)(torch.ones(1, 1), torch.zeros(1), torch.ones(1))
    right: 0.0
    raises: "TorchRuntimeError|BackendCompilerFailed: ZeroDivisionError"
