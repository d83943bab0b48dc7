"""The turn loop, and the conversation that it adds to."""
