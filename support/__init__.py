"""What the tests, benchmarks and tour share: a scripted model server, a pseudo-terminal and a sample project."""
