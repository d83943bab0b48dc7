"""Running the model's calls, and reviewing and writing what they change."""
