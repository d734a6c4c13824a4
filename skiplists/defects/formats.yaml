schema: 1
title: 8-bit floats
defects:
  - name: cat-lacks-strided-e8m0
    reason: cat has no kernel for float8_e8m0fnu tensors that are not contiguous.
    seen: CUDA
    scope: {op: cat, dtype: float8_e8m0fnu, calls: strided-input, shows: exception}
    witness: |
      x = torch.full((2, 3), 128, dtype=torch.uint8).view(torch.float8_e8m0fnu).T
      answer = torch.cat([x, x]).view(torch.uint8)[0, 0]
    right: 128
    raises: "NotImplementedError: .*not implemented for 'Float8_e8m0fnu'"
