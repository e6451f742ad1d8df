"""The regression labs of Andrew Ng's machine learning course, and experiments that go past it."""
