# Known defects hold wherever their witness gives the same wrong answer; see defects/. These files
# list only those with no repeatable answer, which go by device and version.
# This one is for every device.
schema: 1
defects:
  - {name: compiled-indexed-write-to-a-view-overruns, skip: true, when: {backend: inductor}}
  - {name: huge-uncoalesced-mul-crashes, when: {torch: "<2.16"}}
