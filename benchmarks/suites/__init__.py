"""Each module here is one suite, named for its file, with a function `run(session)`."""
