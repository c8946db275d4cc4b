"""`python -m dispatch` is the `dispatch` command."""

from dispatch.cli.main import main

raise SystemExit(main())
