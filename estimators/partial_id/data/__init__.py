"""From users' tables to the contingency tables of a study."""
