# Defects with no repeatable answer in the source that ROCm shares with CUDA.
# defects/ describes them.
schema: 1
defects:
  - {name: embedding-renorm-race}
  - {name: layer-norm-32-bit-offset}
  - {name: adaptive-avg-pool-32-bit-product}
  - {name: csr-add-in-place-loses-its-values}
  - {name: csr-addmm-misplaces-its-input}
  - name: compiled-transposed-copy-races
    when: {backend: inductor, torch: ">=2.10"}
  - {name: compiled-flex-attention-misreads-a-shared-mask, skip: true, when: {backend: inductor}}
