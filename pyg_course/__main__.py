from pyg_course.analysis.cli import main

raise SystemExit(main())
