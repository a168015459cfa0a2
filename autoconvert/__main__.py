import sys

from .debugging.dumping import main

sys.exit(main())
