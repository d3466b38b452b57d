"""``python -m cfinv_cli``. A TPU launcher imports this module and calls ``main`` in each process itself."""

from cfinv_cli.main import main

if __name__ == "__main__":
    main()
