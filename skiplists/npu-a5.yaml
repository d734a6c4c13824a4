# No race or crash is known for this device alone. The defects in defects/ hold by their witnesses.
schema: 1
defects: []
