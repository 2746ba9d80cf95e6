"""`ql.run`. `plan` specifies the runs, `execute` plays them, and `store` keeps them."""
