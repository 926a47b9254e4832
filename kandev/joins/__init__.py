"""What takes two parts of the product: a meeting's words as a prompt, and a prompt that is spoken."""
