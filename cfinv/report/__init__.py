"""How a result is shown: in a terminal, in Jupyter, as JSON and as a plot."""
