"""Work on texts themselves, before any model reads them."""
