"""Sources of graphs: public data sets, users' tables and molecules."""
