import sys

from jaxbiplot.cli import main

sys.exit(main())
