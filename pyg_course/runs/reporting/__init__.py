"""report.html. Each question has a file that finds what to say, and `page` lays it out."""
