schema: 1
title: Sparse tensors
defects:
  - name: sparse-mul-does-not-broadcast
    reason: A COO tensor times a dense one is not broadcast along its own axes of length 1.
    issue: https://github.com/pytorch/pytorch/issues/158861
    seen: the CPU and CUDA
    scope:
      check: sparse.broadcasting
      op: mul
      if: >-
        any([layout_of(a) in ("coo", "uncoalesced") and layout_of(b) == "strided"
        and any([m == 1 < n for m, n in zip(shape_of(a)[::-1], shape_of(b)[::-1])])
        for a, b in (args, args[::-1])])
      where: output == 0 and got == 0
    witness: |
      x = torch.tensor([[1.0], [2.0]]).to_sparse()
      answer = (x * torch.tensor([[3.0, 4.0]])).to_dense()
    right: [3.0, 4.0, 6.0, 8.0]
    wrong: [3.0, 0.0, 6.0, 0.0]

  - name: compressed-add-scales-the-wrong-operand
    reason: add of a CSR or CSC tensor and a dense one applies alpha to the first, not the second.
    seen: the CPU and CUDA
    scope:
      - &alpha
        check: sparse.*
        op: add
        if: layout_of(x) in ("csr", "csc") and layout_of(args[1]) == "strided" and "alpha" in kwargs
        where: output == 0
      - {<<: *alpha, calls: gradient}
    witness: |
      x = torch.tensor([[1.0]]).to_sparse_csr()
      answer = torch.add(x, torch.tensor([[10.0]]), alpha=2)
    right: [21.0]
    wrong: [12.0]

  - name: csr-add-ignores-dense-dimensions
    reason: add takes the values of a hybrid CSR tensor for scalars, and so loses most of them.
    seen: the CPU
    notes: With a dense operand it ends the process, as does adding two batches of CSR matrices.
      No device gets these calls.
    scope:
      check: sparse.patterns
      op: add
      if: layout_of(x) == "csr" and x[-1].ndim > x[-2].ndim
    witness: |
      x = torch.ones(2, 2, 3).to_sparse_csr(dense_dim=1)
      answer = (x + x).values().numel()
    right: 12
    wrong: 4

  - name: compressed-product-is-unsorted
    reason: The product of two CSR or CSC tensors has unsorted indices, which the layouts forbid.
    seen: the CPU
    scope:
      check: sparse.*
      op: [mm, matmul, addmm, sparse.mm, sparse.addmm]
      if: layout_of(args[-1]) == layout_of(args[-2]) in ("csr", "csc")
      where: output == 1
    witness: |
      a, b = torch.ones(1, 2), torch.tensor([[0.0, 1.0], [1.0, 0.0]])
      answer = (a.to_sparse_csr() @ b.to_sparse_csr()).col_indices()
    right: [0, 1]
    wrong: [1, 0]

  - name: sparse-mm-of-csc-is-empty
    reason: torch.sparse.mm of two CSC tensors gives zeros.
    seen: the CPU and CUDA
    notes: addmm of three CSC tensors corrupts the heap, so no device gets that call.
    scope:
      check: sparse.*
      op: sparse.mm
      if: layout_of(x) == layout_of(args[1]) == "csc"
      where: output == 0 and got == 0
    witness: |
      x = torch.tensor([[1.0, 0.0], [2.0, 3.0]]).to_sparse_csc()
      answer = torch.sparse.mm(x, x).to_dense()
    right: [1.0, 0.0, 8.0, 9.0]
    wrong: [0.0, 0.0, 0.0, 0.0]

  - name: empty-coo-addmm-reads-its-input
    reason: With beta=0, addmm passes on the input's NaN if the COO factor stores nothing.
    seen: the CPU and CUDA
    scope:
      check: sparse.*
      op: [addmm, sparse.addmm]
      if: kwargs["beta"] == 0 and layout_of(y) in ("coo", "uncoalesced") and not y[-1].values.size
      where: output == 0 and isnan(got)
    witness: |
      empty = torch.zeros(1, 1).to_sparse()
      answer = torch.addmm(torch.full((1, 1), torch.nan), empty, torch.ones(1, 1), beta=0)
    right: [0.0]
    wrong: [nan]

  - name: empty-csr-sum-is-malformed
    reason: The sum over both axes of a CSR tensor that stores nothing has a value but no index.
    seen: the CPU and CUDA
    scope:
      check: sparse.*
      op: sum
      if: layout_of(x) == "csr" and not x[-1].values.size and keepdim
      where: output == 1
    witness: |
      total = torch.zeros(2, 2).to_sparse_csr().sum((0, 1), keepdim=True)
      answer = total.values().numel() - total.col_indices().numel()
    right: 0
    wrong: 1

  - name: uncoalesced-bools-are-counted
    reason: sum and mul turn the duplicates of a bool into integers before they combine them.
    seen: the CPU and CUDA
    scope:
      check: sparse.*
      op: [sum, mul]
      dtype: bool
      if: layout_of(x) == "uncoalesced"
      where: output == 0 and dtype.name == "int64" and got > right
    witness: |
      answer = torch.sparse_coo_tensor([[0, 0]], [True, True]).sum()
    right: 1
    wrong: 2

  - name: huge-uncoalesced-mul-crashes
    reason: mul of two uncoalesced tensors divides by zero if 2**32 divides their number of elements.
    seen: the CPU with 2.11 and 2.13, and CUDA with 2.11
    notes: The division is in host code that the devices share.
    scope: {check: sparse.huge_shapes, op: mul, shows: crash, detail: SIGFPE}
    witness: |
      x = torch.sparse_coo_tensor([[1, 1], [2, 2]], [1.0, 2.0], (2**16, 2**16))
      answer = (x * x.clone()).coalesce().values()
    right: 9.0

  - name: sparse-add-ignores-target-strides
    reason: Adding a COO tensor into a dense one in place takes the dense one for contiguous.
    seen: CUDA
    notes: mul_ does so too, since it adds its result into the cleared target.
    scope: &strided-target
      check: sparse.patterns
      op: [add, sub, mul]
      if: >-
        function.endswith("_") and layout_of(args[1]) in ("coo", "uncoalesced")
        and args[0].layout.name == "transposed"
      where: output == 0
    witness: |
      rows = torch.tensor([[1.0, 2.0], [0.0, 0.0]]).to_sparse(1)
      answer = torch.zeros(2, 2).t().add_(rows)
    right: [1.0, 2.0, 0.0, 0.0]
    wrong: [1.0, 0.0, 2.0, 0.0]

  - name: uncoalesced-add-refuses-target-strides
    reason: Adding an uncoalesced tensor into a transposed dense one in place raises an error.
    seen: CUDA
    scope: {<<: *strided-target, where: "", shows: exception}
    witness: |
      twice = torch.sparse_coo_tensor([[0, 0], [1, 1]], [1.0, 2.0], (2, 2))
      answer = torch.zeros(2, 2).t().add_(twice)
    right: [0.0, 3.0, 0.0, 0.0]
    raises: "RuntimeError: view size is not compatible"

  - name: csr-add-in-place-loses-its-values
    reason: add_ of two CSR tensors that store different elements loses the first one's values.
    seen: CUDA, with 2.11
    notes: >-
      With int32 indices, the result's column indices are wrong too. They differ from one call to
      the next and may be out of range, and the kernel may leave the device unusable.
    scope:
      - &two
        check: sparse.patterns
        op: add
        if: function == "add_" and layout_of(x) == layout_of(args[1]) == "csr"
        where: output == 0
      - <<: *two
        if: >-
          function == "add_" and layout_of(x) == layout_of(args[1]) == "csr"
          and args[0][2].dtype.name == "int32"
        where: output < 2
        shows: [value, exception]
        raises: "(Accelerator|Runtime)Error: illegal instruction"
    witness: |
      x = torch.tensor([[0.0, 0.0], [0.0, 2.0]]).to_sparse_csr()
      answer = x.add_(torch.ones(2, 2).to_sparse_csr()).to_dense()
    right: [1.0, 1.0, 1.0, 3.0]

  - name: csr-addmm-misplaces-its-input
    reason: addmm of three CSR tensors is wrong unless the input stores what the product stores.
    seen: CUDA
    scope:
      - &three
        check: sparse.*
        op: [addmm, sparse.addmm]
        if: '[*map(layout_of, args)] == ["csr"] * 3'
        where: output == 0
      - {<<: *three, calls: gradient}
    witness: |
      x = torch.tensor([[0.0, 5.0], [0.0, 0.0]]).to_sparse_csr()
      eye = torch.eye(2).to_sparse_csr()
      answer = torch.addmm(x, eye, eye).to_dense()
    right: [1.0, 5.0, 0.0, 1.0]
