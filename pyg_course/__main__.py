from pyg_course.cli import main

raise SystemExit(main())
