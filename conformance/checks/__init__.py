"""What is tested: a file for each family of checks."""
