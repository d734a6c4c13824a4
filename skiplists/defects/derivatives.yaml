schema: 1
title: Derivatives
defects:
  - name: second-forward-derivative-through-lu
    reason: jvp of jvp takes the LU factors that det, slogdet and solve keep for constants.
    issue: https://github.com/pytorch/pytorch/issues/196696
    seen: the CPU
    scope:
      check: &second derivatives.second_gradients
      op: [linalg.det, linalg.slogdet, logdet, linalg.solve, linalg.solve_ex, linalg.tensorsolve]
      if: &twice-forward function == "jvp_of_jvp"
    witness: |
      one = torch.ones(())
      f = lambda t: torch.linalg.det(t * torch.eye(2) + torch.tensor([[1, 2], [0.5, 3]]))
      slope = lambda t: torch.func.jvp(f, (t,), (one,))[1]
      answer = torch.func.jvp(slope, (one,), (one,))[1]
    right: 2.0
    wrong: 5.142857
    rtol: 1e-4

  - name: second-forward-derivative-of-norms
    reason: jvp of jvp takes the mean and the variance of batch norm and layer norm for constants.
    seen: the CPU
    scope:
      check: *second
      op:
        - "*native_batch_norm*"
        - _batch_norm_with_update
        - native_layer_norm
        - nn.functional.batch_norm
        - nn.functional.instance_norm
        - nn.functional.layer_norm
      if: *twice-forward
    witness: |
      one = torch.ones(())
      f = lambda t: F.layer_norm(torch.stack([t, 0 * t, -one]), (3,), eps=0.0)[0]
      slope = lambda t: torch.func.jvp(f, (t,), (one,))[1]
      answer = torch.func.jvp(slope, (one,), (one,))[1]
    right: -0.306186
    wrong: -1.020621
    rtol: 1e-4

  - name: second-forward-derivative-of-cumprod
    reason: jvp of jvp of cumprod is wrong from a row's first zero on.
    seen: the CPU
    scope:
      check: *second
      op: cumprod
      if: *twice-forward
      where: cumsum(x == 0, axis) > 0
    witness: |
      x, v = torch.tensor([0.0, 0.0]), torch.ones(2)
      slope = lambda x: torch.func.jvp(lambda x: x.cumprod(0), (x,), (v,))[1]
      answer = torch.func.jvp(slope, (x,), (v,))[1][1]
    right: 2.0
    wrong: 1.0

  - name: second-forward-derivative-of-householder-product
    reason: jvp of jvp of householder_product is wrong.
    seen: the CPU
    scope: {check: *second, op: linalg.householder_product, if: *twice-forward}
    witness: |
      one = torch.ones(())
      reflectors = torch.tensor([[0.0, 0.0], [1.0, 0.0], [2.0, 1.0]])
      f = lambda t: torch.linalg.householder_product(t * reflectors, torch.tensor([0.5, 0.25]))[2, 1]
      slope = lambda t: torch.func.jvp(f, (t,), (one,))[1]
      answer = torch.func.jvp(slope, (one,), (one,))[1]
    right: 1.5
    wrong: 1.6640625
    rtol: 1e-4

  - name: triangular-solve-tangent-reads-both-triangles
    reason: The forward derivative of triangular_solve uses the part of A's tangent that it ignores in A.
    seen: the CPU
    scope: {check: derivatives.*, op: triangular_solve, if: '"jvp" in function'}
    witness: |
      f = lambda a: torch.triangular_solve(torch.ones(2, 1), a, upper=True)[0]
      answer = torch.func.jvp(f, (torch.eye(2),), (torch.tensor([[0.0, 0.0], [1.0, 0.0]]),))[1]
    right: [0.0, 0.0]
    wrong: [0.0, -1.0]

  - name: as-strided-scatter-gradient-is-inverted
    reason: The gradient for as_strided_scatter's input is kept where it is overwritten, and 0 elsewhere.
    seen: the CPU
    scope:
      check: derivatives.gradients
      op: as_strided_scatter
      calls: gradient
      where: output == 0
    witness: |
      x = torch.zeros(3, requires_grad=True)
      y = torch.as_strided_scatter(x, torch.ones(1), (1,), (1,), 1)
      answer = torch.autograd.grad(y.sum(), x)[0]
    right: [1.0, 0.0, 1.0]
    wrong: [0.0, 1.0, 0.0]

  - name: embedding-bag-divides-by-another-count
    reason: With scale_grad_by_freq, embedding_bag divides a row's gradient by another row's count.
    seen: the CPU
    spoils_reference: true
    scope:
      op: nn.functional.embedding_bag
      calls: gradient
      if: kwargs.get("scale_grad_by_freq")
      where: got * right > 0
    witness: |
      table = torch.ones(2, 1, requires_grad=True)
      bags = F.embedding_bag(torch.tensor([[0, 0, 1]]), table, scale_grad_by_freq=True, mode="sum")
      answer = torch.autograd.grad(bags.sum(), table)[0]
    right: [1.0, 1.0]
    wrong: [1.0, 0.5]
