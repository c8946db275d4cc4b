"""The public functions: arguments in, problem out, run the plan."""
