# Defects of stock PyTorch on CUDA that race, or read undefined memory. defects/ describes them.
# Each was seen with torch 2.11, and no release is known to mend it.
schema: 1
defects:
  - {name: embedding-renorm-race}
  - {name: layer-norm-32-bit-offset}
  - {name: adaptive-avg-pool-32-bit-product}
  - {name: attention-reads-beside-rows}
  - {name: attention-gradient-strides}
  - {name: csr-add-in-place-loses-its-values}
  - {name: csr-addmm-misplaces-its-input}
  - name: compiled-transposed-copy-races
    when: {backend: inductor, torch: ">=2.10"}
  - {name: compiled-flex-attention-misreads-a-shared-mask, skip: true, when: {backend: inductor}}
