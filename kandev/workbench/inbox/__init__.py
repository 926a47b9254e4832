"""Home: what needs a person, what is ready for one, and the answer that each takes."""
