"""Makes a case's calls on the device, eagerly or compiled, and hands them to the judge."""
