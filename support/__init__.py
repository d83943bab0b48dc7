"""What the tests share: a scripted model server, a pseudo-terminal and a sample project."""
