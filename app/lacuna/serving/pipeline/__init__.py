"""How a list is made: sources → filter → rank → rules → page. `run.make_list` calls the stages in turn."""
