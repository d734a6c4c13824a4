"""The families that test what training needs beyond a first gradient."""
