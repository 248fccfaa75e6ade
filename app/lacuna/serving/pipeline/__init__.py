"""How a list is made: sources → filter → rank → rules → page."""
