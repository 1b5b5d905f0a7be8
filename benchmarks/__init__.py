"""Times Tilewire beside other libraries. `./dev bench --help` lists the options."""
