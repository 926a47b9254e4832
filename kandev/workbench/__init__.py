"""The frame, and the pages that join several apps."""
