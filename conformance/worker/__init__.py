"""The process that opens the device and runs cases, and the protocol that it speaks."""
