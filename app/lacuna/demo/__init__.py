"""A simulated bookshop, for `lacuna serve --demo`. Nothing in it is real."""
