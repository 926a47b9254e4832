"""How a recording comes in: as a file, in pieces or live."""
