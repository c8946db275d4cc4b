"""Problems read from lines, files and models, and what is counted or measured about them, as reports."""
