# Defects with no repeatable answer that XPU shares with CUDA, by its source.
# defects/ describes them.
schema: 1
defects:
  - {name: embedding-renorm-race}
  - name: compiled-transposed-copy-races
    when: {backend: inductor, torch: ">=2.10"}
  - {name: compiled-flex-attention-misreads-a-shared-mask, skip: true, when: {backend: inductor}}
