#!/usr/bin/env python
from kandev.cli import main

if __name__ == "__main__":
    main()
