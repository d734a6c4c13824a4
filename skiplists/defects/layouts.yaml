schema: 1
title: Strides and `out=`
defects:
  - name: ihfftn-ignores-out
    reason: Over one dimension, ihfft2 and ihfftn return a new tensor and leave out= unwritten.
    seen: the CPU and CUDA
    scope: {op: [fft.ihfft2, fft.ihfftn], calls: out, where: unchanged}
    witness: |
      answer = torch.full((3, 1), 9, dtype=torch.complex64)
      torch.fft.ihfftn(torch.ones(4, 1), dim=0, out=answer)
    right: [1+0j, 0j, 0j]
    wrong: [9+0j, 9+0j, 9+0j]

  - name: narrow-copy-ignores-out-strides
    reason: narrow_copy's out= form ignores the strides.
    issue: https://github.com/pytorch/pytorch/issues/84577
    seen: the CPU
    scope: &dense-write
      op: narrow_copy
      calls: [out, strided-target]
      shows: [value, damage]
      where: unchanged | misplaced()
    witness: |
      answer = torch.zeros(2, 2).T
      torch.narrow_copy(torch.arange(6.0).view(2, 3), 1, 0, 2, out=answer)
    right: [0.0, 1.0, 3.0, 4.0]
    wrong: [0.0, 3.0, 1.0, 4.0]

  - name: narrow-copy-has-no-out
    reason: narrow_copy's out= form has a kernel for the CPU alone.
    issue: https://github.com/pytorch/pytorch/issues/84577
    seen: CUDA
    scope: {op: narrow_copy, calls: out, shows: exception}
    witness: |
      answer = torch.narrow_copy(torch.arange(3.0), 0, 1, 1, out=torch.zeros(1))
    right: 1.0
    raises: "NotImplementedError: aten::narrow_copy.out"

  - name: matmul-resizes-out
    reason: For a vector times a matrix, matmul resizes out= and so loses its strides.
    seen: the CPU and CUDA
    scope:
      <<: *dense-write
      op: [matmul, nn.functional.linear]
      if: x.ndim == 1
    witness: |
      answer = torch.zeros(4)
      torch.matmul(torch.ones(3), torch.ones(3, 2), out=answer[::2])
    right: [3.0, 0.0, 3.0, 0.0]
    wrong: [3.0, 3.0, 0.0, 0.0]

  - name: lu-solve-conjugates-out
    reason: With left=False, lu_solve flags out= as conjugated, which the tensor that it views never learns.
    seen: the CPU and CUDA
    scope:
      op: linalg.lu_solve
      dtype: complex*
      calls: out
      if: kwargs.get("left") is False
      where: abs(conj(got) - right) <= 1e-3 * abs(right).max()
    witness: |
      lu, pivots = torch.linalg.lu_factor(torch.tensor([[[2 + 0j]]] * 2))
      b, answer = torch.tensor([[[2j]]] * 2), torch.zeros(2, 1, 1, dtype=torch.complex64)
      torch.linalg.lu_solve(lu, pivots, b, left=False, adjoint=True, out=answer[:])
    right: [1j, 1j]
    wrong: [-1j, -1j]

  - name: avg-pool2d-ignores-out-strides
    reason: avg_pool2d ignores the strides of out=.
    issue: https://github.com/pytorch/pytorch/issues/84577
    seen: CUDA
    scope: {<<: *dense-write, op: nn.functional.avg_pool2d}
    witness: |
      answer = torch.zeros(1, 1, 2, 2).mT
      F.avg_pool2d(torch.arange(4.0).view(1, 1, 2, 2), 1, out=answer)
    right: [0.0, 1.0, 2.0, 3.0]
    wrong: [0.0, 2.0, 1.0, 3.0]

  - name: avg-pool3d-ignores-out-strides
    reason: avg_pool3d ignores the strides of out=.
    issue: https://github.com/pytorch/pytorch/issues/84577
    seen: the CPU
    scope: {<<: *dense-write, op: nn.functional.avg_pool3d}
    witness: &avg-pool3d |
      answer = torch.zeros(2, 2, 1, 1, 1).transpose(0, 1)
      F.avg_pool3d(torch.arange(4.0).view(2, 2, 1, 1, 1), 1, out=answer)
    right: [0.0, 1.0, 2.0, 3.0]
    wrong: [0.0, 2.0, 1.0, 3.0]

  - name: avg-pool3d-leaves-out-unwritten
    reason: avg_pool3d writes to a copy of an out= whose batch and channels it cannot view as one.
    issue: https://github.com/pytorch/pytorch/issues/84577
    seen: CUDA
    scope: {op: nn.functional.avg_pool3d, calls: [out, strided-target], where: unchanged}
    witness: *avg-pool3d
    right: [0.0, 1.0, 2.0, 3.0]
    wrong: [0.0, 0.0, 0.0, 0.0]

  - name: gelu-ignores-strided-out
    reason: Through oneDNN, gelu does not write an out= that is not contiguous.
    seen: the CPU in float32, and with AVX-512 in bfloat16 too
    scope:
      <<: *dense-write
      op: nn.functional.gelu
      dtype: [float16, bfloat16, float32]
    witness: |
      answer = torch.ones(2, 2).T
      F.gelu(torch.full((2, 2), 8.0), out=answer)
    right: [8.0, 8.0, 8.0, 8.0]
    wrong: [1.0, 1.0, 1.0, 1.0]
    rtol: 1e-6

  - name: tril-corrupts-the-heap
    reason: For a batch, tril and triu ignore the strides of out=, and corrupt the heap.
    seen: the CPU
    notes: The write can land anywhere, so these cases are skipped.
    scope: {check: opinfo.forms, op: [tril, triu], shows: crash}
    witness: |
      base = torch.zeros(4096)
      out = base[:27].view(3, 3, 3).unsqueeze(1).transpose(0, 3)
      torch.tril(torch.ones(out.shape), out=out)
      answer = out.sum(), base[27:].sum()
    right: [18.0, 0.0]

  - name: lu-unpack-corrupts-the-heap
    reason: lu_unpack writes its triangles with tril and triu, which corrupt the heap.
    seen: the CPU
    scope: {check: opinfo.forms, op: lu_unpack, shows: crash}
    witness: |
      lu, pivots = torch.linalg.lu_factor(torch.rand(3, 2, 4, 4))
      out = [torch.zeros(4, 2, 4, 3).transpose(0, 3) for _ in range(3)]
      torch.lu_unpack(lu, pivots, out=out)
      answer = all(map(torch.equal, out, torch.lu_unpack(lu, pivots)))
    right: "True"

  - name: fused-copies-ignore-out-strides
    reason: The fused copies take their out= tensors to be contiguous.
    seen: CUDA
    scope: {<<: *dense-write, op: [split_with_sizes_copy, _chunk_cat]}
    witness: |
      out = [torch.zeros(2, 2).T, torch.zeros(2, 2).T]
      torch.split_with_sizes_copy(torch.arange(8.0).view(2, 4), [2, 2], 1, out=out)
      answer = out[0]
    right: [0.0, 1.0, 4.0, 5.0]
    wrong: [0.0, 4.0, 1.0, 5.0]

  - name: multinomial-ignores-out-strides
    reason: With replacement, multinomial takes out= to be contiguous.
    seen: CUDA
    scope:
      op: multinomial
      calls: [out, strided-target]
      if: kwargs.get("replacement")
      shows: damage
      where: (got >= 0) & (got < x.shape[-1])
    witness: |
      answer = torch.full((4,), -1)
      torch.multinomial(torch.tensor([0.0, 1.0]), 2, replacement=True, out=answer[::2])
    right: [1, -1, 1, -1]
    wrong: [1, 1, -1, -1]

  - name: eig-overwrites-its-input
    reason: eig and eigvals work in place on an input that is already column-major.
    seen: CUDA
    scope:
      - &column-major
        op: [linalg.eig, linalg.eigvals]
        if: geometry(args[0]).mT.is_contiguous()
        shows: damage
        where: isfinite(got)
      # The fourth output that the kit judges is A + A V - V L, and so has the damaged input in it.
      - {<<: *column-major, op: linalg.eig, shows: value, where: isfinite(got) & (output == 3)}
    witness: |
      a = torch.tensor([[2.0, 1.0], [1.0, 2.0]]).T
      torch.linalg.eigvals(a)
      answer = a[1, 0]
    right: 1.0
    wrong: 0.0

  - name: channel-shuffle-refuses-strides
    reason: Outside the CPU, channel_shuffle takes a view that only some layouts allow.
    seen: CUDA
    scope: {op: nn.functional.channel_shuffle, shows: exception}
    witness: |
      answer = F.channel_shuffle(torch.ones(5, 8, 5, 2).transpose(0, 3), 4).sum()
    right: 400.0
    raises: "RuntimeError: view size is not compatible"

  - name: mkl-fft-refuses-expanded-input
    reason: With MKL, a Fourier transform raises if its batch has the stride 0.
    seen: the CPU, with 2.8
    scope:
      - {op: [fft.*, stft], calls: strided-grad-output, shows: exception}
      - {op: fft.*, calls: strided-input, shows: exception}
    witness: |
      answer = torch.fft.rfft(torch.ones(1, 4).expand(2, 4)).real.sum()
    right: 8.0
    raises: "RuntimeError: DFTI ERROR: Inconsistent configuration"
