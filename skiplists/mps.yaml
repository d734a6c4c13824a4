# A waiver needs a confirmed defect, and this profile has not met real hardware.
schema: 1
entries: []
