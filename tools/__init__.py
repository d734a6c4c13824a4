"""Scripts for the kit's maintainers. The wheel does not include them."""
