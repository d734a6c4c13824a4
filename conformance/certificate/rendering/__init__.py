"""Shows a certificate as a page, as Markdown and in a terminal. Nothing here decides a verdict."""
