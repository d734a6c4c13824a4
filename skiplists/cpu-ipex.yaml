schema: 1
entries: []
